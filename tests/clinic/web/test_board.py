from datetime import date

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from clinic.accounts.actors import SYSTEM
from clinic.modelling import approval
from clinic.models import Alert, AlertThreshold, AuditedPatient, Patient, Prediction, Reading, RiskCurve
from clinic.worker import runner
from tests.clinic.bedsides import seat, turn_on_warnings, warn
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
    assert "Low: under 90" in page
    assert 'class="predicted"' not in page


def test_a_session_that_has_ended_raises_no_alert(feed, unit, version, patient):
    turn_on(unit, version)
    patient.sessions.update(ended_at=minutes_ago(1))
    feed(2, sbp=132)
    assert Prediction.objects.get(family="idh-live").value > 0.1
    assert not Alert.objects.exists()


def test_a_scored_reading_shows_one_risk_and_a_silent_feed_says_so(feed, nurse, client_of):
    feed(13, sbp=152)
    feed(2, uf_rate=700)
    page = client_of(nurse).get("/board/").text
    assert page.count('class="predicted"') == 1
    assert "risk of under 90 at the next reading" in page

    Reading.objects.filter(sbp=None).update(measured_at=minutes_ago(12))
    assert "No reading for 12 min" in client_of(nurse).get("/board/").text


def test_the_forecast_shows_from_the_sessions_first_minutes(unit, patient, version, nurse, client_of):
    open_session(patient, minutes=5)
    score()
    assert "risk of under 90 at the next reading" in client_of(nurse).get("/board/").text


def test_a_model_with_no_forecast_shows_its_own_limit_and_not_the_units(feed, unit, nurse, client_of):
    unit.nadir_limit = 100
    unit.save()
    feed(2, sbp=152)
    assert "risk of under 100 at the next reading" in client_of(nurse).get("/board/").text

    prediction = Prediction.objects.get(family="idh-live")
    del prediction.details["forecast"]
    prediction.save()
    assert "risk of under 90 in 10 min" in client_of(nurse).get("/board/").text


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


def test_the_sickest_come_first_and_a_fall_of_20_colours_nothing(unit, nurse, client_of, monkeypatch):
    turn_on_warnings(unit)
    seat(unit, "Steady", sbp=140, risk=0.01)
    seat(unit, "Fallen", sbp=120, risk=0.04, fall=0.95)
    seat(unit, "Near", sbp=94)
    seat(unit, "Overdue", minutes=85, risk=0.01)
    seat(unit, "Raised", risk=0.25)
    warn(seat(unit, "Warned", risk=0.99))
    seat(unit, "Low", sbp=88)
    seat(unit, "Lowest", sbp=78)

    shown = [tile.bedside for tile in client_of(nurse).get("/board/").context["tiles"]]
    assert [(bedside.chair.patient.family_name, bedside.urgency.name) for bedside in shown] == [
        ("Lowest", "LOW"),
        ("Low", "LOW"),
        ("Warned", "ALERT"),
        ("Raised", "RAISED"),
        ("Overdue", "UNWATCHED"),
        ("Near", "STEADY"),
        ("Fallen", "STEADY"),
        ("Steady", "STEADY"),
    ]

    monkeypatch.setattr("clinic.web.board.views.PAGE_TILES", 6)
    last_page = client_of(nurse).get("/board/", {"page": 2}).text
    for words in ("1 alert waiting", "2 with a low systolic", "1 overdue", "8 on dialysis"):
        assert words in last_page


@pytest.fixture
def risks_before_and_after_a_fall(unit, version, patient, nurse, client_of):
    """A past session's risks by minute, scored on request, then again once a fall at minute 90 is added."""
    session = open_session(patient, 3000, ended_at=minutes_ago(2880))
    device(unit)([reading(2970, sbp=148), reading(2940, sbp=135)])
    client, url = client_of(nurse), reverse("session-replay", args=[patient.pk, session.pk])

    def risks():
        assert "Waiting to start" in client.get(url).text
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
