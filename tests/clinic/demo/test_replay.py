import threading

from django.db import connection

from clinic.demo import replay as replaying
from clinic.demo.recordings import latest_sessions
from clinic.demo.replay import replay
from clinic.models import Patient, Reading, Token
from tests.clinic.live_ward import minutes_ago, open_session


def test_two_replays_side_by_side_both_feed(live_server, transactional_db, unit, patient, monkeypatch):
    other = Patient.objects.create(identifier="P2", unit=unit, birth_date=patient.birth_date)
    for each in (patient, other):
        open_session(each, 3000, ended_at=minutes_ago(2970))
        each.readings.create(measured_at=minutes_ago(2990), sbp=140)
    first, second = (
        latest_sessions(Patient.objects.filter(pk=each.pk), unit, 1, 45) for each in (patient, other)
    )

    # The first has its token, and has yet to send its reading, while the second runs from start to end.
    has_begun, may_go_on, stop = threading.Event(), threading.Event(), threading.Event()

    def store_slowly(sessions, unit):
        if threading.current_thread() is beside:
            has_begun.set()
            may_go_on.wait(30)
        store(sessions, unit)

    def play():
        replay(*first, unit, live_server.url, stop)
        connection.close()

    store, beside = replaying._store, threading.Thread(target=play)
    monkeypatch.setattr(replaying, "_store", store_slowly)
    monkeypatch.setattr(replaying, "TICK_SECONDS", 0)
    beside.start()
    assert has_begun.wait(30)
    replay(*second, unit, live_server.url)
    stop.set()
    may_go_on.set()
    beside.join()

    fed = Reading.objects.filter(measured_at__gt=minutes_ago(60))
    assert sorted(fed.values_list("patient__identifier", flat=True)) == ["P1", "P2"]
    assert not Token.objects.live().exists()
