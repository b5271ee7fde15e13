"""A measured low raises an alert with no model and no worker."""

from datetime import date

import polars as pl
import pytest
from django.utils import timezone

from clinic import records
from clinic.care.alerts import calls
from clinic.models import Alert, Patient, Upload
from clinic.records.alert_answers import Answer, acknowledge_alert
from tests.clinic.live_ward import device, minutes_ago, open_session, reading


@pytest.fixture
def chart(unit, patient, nurse):
    def add(minutes, sbp):
        values = {"patient_id": "P1", "measured_at": minutes_ago(minutes), "sbp": sbp, "dbp": 40}
        return records.add("readings", values, nurse, unit).record

    return add


def waiting():
    return [alert.sbp for alert in Alert.objects.waiting(timezone.now()).order_by("at")]


def call():
    return next(iter(calls(Patient.objects.all(), timezone.now())), None)


@pytest.mark.parametrize(
    ("age", "pre_sbp", "unit_limit", "limit"),
    [(60, 150, 90, 90), (60, 160, 90, 100), (60, 150, 110, 110), (4, 110, 90, 78)],
)
def test_typed_and_fed_lows_go_by_the_sessions_limit(unit, patient, chart, age, pre_sbp, unit_limit, limit):
    Patient.objects.update(birth_date=date(minutes_ago(200).year - age, 1, 1))
    unit.nadir_limit = unit_limit
    unit.save()
    open_session(patient, pre_sbp=pre_sbp)

    chart(30, limit)
    chart(20, limit - 1)
    fed = [reading(15, sbp=limit), reading(10, sbp=limit - 2)]
    device(unit)(fed)
    device(unit)(fed)

    assert waiting() == [limit - 1, limit - 2]
    assert {alert.low_limit for alert in Alert.objects.all()} == {limit}


def test_history_raises_none(unit, patient, nurse, chart):
    open_session(patient, 200, ended_at=minutes_ago(20))
    chart(30, 70)

    open_session(patient, 10)
    rows = pl.DataFrame({"patient_id": ["P1"], "measured_at": [minutes_ago(5)], "sbp": [70.0]})
    upload = Upload.objects.create(unit=unit, author=nurse, kind="readings")
    records.store(records.check("readings", rows, nurse, unit), upload)

    assert patient.readings.count() == 2
    assert not Alert.objects.exists()


def test_a_machines_low_calls_staff_before_anyone_opens_the_session(unit, patient, nurse):
    device(unit)([reading(300, sbp=70), reading(10, sbp=95), reading(2, sbp=75)])
    assert waiting() == [75]

    records.open_session(patient, {"started_at": minutes_ago(30), "pre_sbp": 170}, nurse)
    assert waiting() == [95, 75]


def test_a_low_pre_dialysis_pressure_raises_one_and_follows_its_corrections(patient, nurse):
    session = records.open_session(patient, {"started_at": minutes_ago(9), "pre_sbp": 82}, nurse).record
    assert call().is_recheck_overdue

    records.correct(session, {"started_at": minutes_ago(12)}, nurse, "Began earlier")
    assert [alert.at for alert in Alert.objects.all()] == [patient.sessions.get().started_at]

    records.correct(session, {"pre_sbp": 182}, nurse, "Mistyped")
    assert call() is None


def test_a_machines_low_that_is_copied_as_the_pre_dialysis_pressure_calls_once(unit, patient, nurse):
    device(unit)(reading(6, sbp=82))
    records.open_session(patient, {"started_at": minutes_ago(2), "pre_sbp": 82}, nurse)
    assert waiting() == [82]


def test_a_repeated_low_calls_again_and_a_good_recheck_ends_it(patient, nurse, chart):
    open_session(patient)
    chart(12, 85)
    chart(8, 80)
    seen = call().alert
    chart(4, 66)

    acknowledge_alert(seen, Answer(["fluid"], 200), nurse)
    assert waiting() == [66]
    assert [alert.fluid_ml for alert in Alert.objects.order_by("at")] == [None, 200, None]

    acknowledge_alert(call().alert, Answer(["doctor"]), nurse)
    assert (call().loudness, call().is_recheck_overdue) == (0, False)
    Alert.objects.update(raised_at=minutes_ago(6))
    assert (call().loudness, call().is_recheck_overdue) == (1, True)

    chart(1, 112)
    assert call() is None


def test_an_alert_follows_a_mistyped_low(patient, nurse, chart):
    open_session(patient)
    low = chart(3, 78)

    records.correct(low, {"sbp": 87, "measured_at": minutes_ago(4)}, nurse, "Mistyped")
    assert (waiting(), Alert.objects.count()) == ([87], 1)

    records.correct(low, {"sbp": 178}, nurse, "Mistyped")
    assert call() is None
    assert Alert.objects.get().withdrawn_at

    records.correct(low, {"sbp": 71}, nurse, "It was low after all")
    assert waiting() == [71]

    records.remove(low, nurse, "Wrong patient")
    assert call() is None


def test_a_corrected_start_moves_the_limit_both_ways(patient, nurse, chart):
    session = open_session(patient)
    chart(3, 95)

    records.correct(session, {"pre_sbp": 165}, nurse, "Mistyped")
    assert waiting() == [95]
    records.correct(session, {"pre_sbp": 156}, nurse, "Mistyped")
    assert waiting() == []


def test_closing_the_session_ends_the_call_and_a_low_after_it_starts_another(unit, patient, nurse, chart):
    session = open_session(patient)
    chart(10, 80)
    records.correct(session, {"ended_at": minutes_ago(5)}, nurse)
    assert call() is None

    device(unit)(reading(1, sbp=72))
    assert waiting() == [72]
