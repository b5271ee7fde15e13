from datetime import date, timedelta

import pytest
from django.db import connection
from django.db.models import F
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from clinic.accounts.actors import SYSTEM
from clinic.modelling import approval
from clinic.models import Alert, AlertThreshold, AuditedPatient, Patient, Prediction, Reading, RiskCurve
from clinic.worker import runner
from tests.clinic.live_ward import approve_model, device, minutes_ago, open_session, reading, score


@pytest.fixture
def version(unit):
    return approve_model()


@pytest.fixture
def feed(unit, patient, version):
    """Posts and scores one reading of a session that began at a systolic of 150."""
    open_session(patient)
    post = device(unit)

    def send(minutes, **values):
        post(reading(minutes, **values))
        score()

    return send


def turn_on(unit, version):
    AlertThreshold.objects.create(unit=unit, version=version, definition="fall20", risk=0.1)


def test_a_reading_that_is_already_low_raises_no_early_warning_and_shows_no_number(
    feed, unit, version, nurse, client_of
):
    turn_on(unit, version)
    feed(2, sbp=84)
    page = client_of(nurse).get("/board/").text
    assert Alert.objects.get().is_low
    assert "Under 90" in page
    assert 'class="predicted"' not in page


def test_a_session_that_has_ended_raises_no_alert(feed, unit, version, patient):
    turn_on(unit, version)
    patient.sessions.update(ended_at=minutes_ago(1))
    feed(2, sbp=132)
    assert Prediction.objects.get(family="idh-live").value > 0.1
    assert not Alert.objects.exists()


def test_a_silent_feed_reads_as_stale_and_shows_no_risk(feed, nurse, client_of):
    feed(3, sbp=152)
    feed(2, uf_rate=700)
    assert 'class="predicted"' in client_of(nurse).get("/board/").text
    Prediction.objects.update(at=F("at") - timedelta(minutes=10))
    assert "have not been scored" in client_of(nurse).get("/board/").text
    Reading.objects.update(measured_at=F("measured_at") - timedelta(minutes=10))
    page = client_of(nurse).get("/board/").text
    assert "No reading for 12 min" in page
    assert 'class="predicted"' not in page


@pytest.mark.parametrize(
    ("cuffs", "is_stale"), [((85, 55, 25), False), ((60,), False), ((75,), True), ((14, 13, 12), True)]
)
def test_cuffs_alone_are_stale_only_when_overdue_and_show_no_risk_meanwhile(
    feed, nurse, client_of, cuffs, is_stale
):
    for minutes in cuffs:
        feed(minutes, sbp=150)
    page = client_of(nurse).get("/board/").text
    assert ("Stale." in page, "1 stale" in page) == (is_stale, is_stale)
    assert ("Risk unknown until the next reading" in page) != is_stale
    assert 'class="predicted"' not in page


def test_the_board_says_when_the_units_limit_is_not_the_models(feed, unit, nurse, client_of):
    assert "not of this unit" not in client_of(nurse).get("/board/").text
    unit.nadir_limit = 100
    unit.save()
    assert "under 90, not of this unit’s 100" in client_of(nurse).get("/board/").text


def test_a_withdrawn_models_risks_leave_the_board(feed, version, nurse, client_of):
    feed(2, sbp=152)
    approval.withdraw(version, SYSTEM)
    assert "No prediction. No model is approved." in client_of(nurse).get("/board/").text


def test_another_unit_sees_neither_tile_nor_alert(feed, unit, version, patient, outsider, client_of):
    turn_on(unit, version)
    feed(2, sbp=132)
    client = client_of(outsider)
    assert patient.name not in client.get("/board/").text
    assert client.get(reverse("alert", args=[patient.pk, Alert.objects.get().pk])).status_code == 404
    assert (
        client.get(reverse("session-replay", args=[patient.pk, patient.sessions.get().pk])).status_code == 404
    )


def test_more_chairs_cost_no_more_queries_and_each_new_one_is_audited(feed, unit, nurse, client_of):
    feed(2, sbp=140)
    client = client_of(nurse)

    def poll():
        with CaptureQueriesContext(connection) as queries:
            page = client.get("/board/", headers={"HX-Request": "true", "X-Poll": "true"})
        return len(queries), page.text.count("<article")

    poll()
    few, _ = poll()
    for number in range(8):
        open_session(Patient.objects.create(identifier=f"Q{number}", unit=unit, birth_date=date(1960, 1, 1)))
    device(unit)([reading(1, f"Q{number}", sbp=140) for number in range(8)])
    score()
    poll()
    assert poll() == (few, 9)
    assert AuditedPatient.objects.filter(entry__subject="Live board").count() == 1 + 9


def test_nothing_urgent_hides_on_another_page(feed, unit, version, nurse, client_of, monkeypatch):
    monkeypatch.setattr("clinic.web.board.views.PAGE_TILES", 2)
    turn_on(unit, version)
    feed(2, sbp=132)
    this_year = date.today().year
    for identifier, age in [("A-silent", 60), ("B-child", 4), ("Z-low", 60)]:
        open_session(
            Patient.objects.create(identifier=identifier, unit=unit, birth_date=date(this_year - age, 1, 1))
        )
    device(unit)([reading(1, "B-child", sbp=85), reading(1, "Z-low", sbp=85)])
    first, second = (client_of(nurse).get("/board/", {"page": number}) for number in (1, 2))
    assert [tile.patient.identifier for tile in first.context["tiles"]] == ["Z-low", "P1"]
    assert "Alerts on other pages" not in first.text
    for words in ("Test-Alder at", "2 alerts waiting", "1 with a low systolic", "1 stale", "4 on dialysis"):
        assert words in second.text


@pytest.fixture
def risks_before_and_after_a_fall(unit, version, patient, nurse, client_of):
    """A past session's risks by minute, scored on request, then again once a fall at minute 90 is added."""
    session = open_session(patient, 3000, ended_at=minutes_ago(2880))
    device(unit)([reading(2970, sbp=148), reading(2940, sbp=135)])
    client, url = client_of(nurse), reverse("session-replay", args=[patient.pk, session.pk])

    def risks():
        assert "Waiting for a worker" in client.get(url).text
        runner.drain(kind="risk-curve")
        assert client.get(url).text.count('class="step"') == 121
        return [point["risks"].get("fall20") for point in RiskCurve.objects.get().points]

    before = risks()
    device(unit)(reading(2910, sbp=110))
    return before, risks()


def test_a_past_session_is_scored_on_request_and_again_after_a_change(risks_before_and_after_a_fall):
    before, after = risks_before_and_after_a_fall
    assert after[:90] == before[:90]
    assert after[95] != before[95]


def test_a_deeper_fall_raises_the_risk_of_a_past_session(risks_before_and_after_a_fall):
    before, after = risks_before_and_after_a_fall
    assert after[95] > before[95]
