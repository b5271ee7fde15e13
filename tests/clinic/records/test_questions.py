from datetime import date, timedelta

import pytest

from clinic import records
from clinic.accounts.actors import SYSTEM
from clinic.models import Correction, Unit
from tests.clinic.api.client import api_of
from tests.clinic.writing import START, add, at, check, upload

pytestmark = pytest.mark.usefixtures("patient")


def asked(kind, **values):
    return records.add(kind, {"patient_id": "P1", **values}, SYSTEM, Unit.first()).questions


def asked_on_correcting(record, **changes):
    return records.correct(record, changes, SYSTEM, "A slip").questions


def weigh(kg, days=(-6, -4, -2)):
    upload(
        "sessions",
        *({"started_at": at(days=day), "pre_weight_kg": kg + 1, "post_weight_kg": kg - 1} for day in days),
    )


def test_a_session_on_a_missed_day_is_asked_about_and_takes_the_entrys_place(patient):
    for day in (START.date(), START.date() - timedelta(days=2)):
        records.note_missed_session(patient, day, "No transport", SYSTEM)

    [question] = asked("sessions", started_at=at())
    assert "4 Mar 2024" in question
    assert [missed.date for missed in patient.missed_sessions.all()] == [date(2024, 3, 2)]
    assert Correction.objects.get(kind="missed_sessions").old["reason"] == "No transport"

    assert len(asked_on_correcting(patient.sessions.get(), started_at=at(days=-2))) == 1
    assert [missed.date for missed in patient.missed_sessions.all()] == [START.date()]


def test_undoing_an_upload_brings_back_the_missed_day_that_it_replaced_once(patient):
    records.note_missed_session(patient, START.date(), "No transport", SYSTEM)
    source = upload("sessions", {"started_at": at()})
    assert not patient.missed_sessions.exists()

    records.undo(source, SYSTEM)
    assert patient.missed_sessions.get().reason == "No transport"

    records.remove(patient.missed_sessions.get(), SYSTEM, "Wrong patient")
    add("sessions", started_at=at(days=2))
    assert not patient.missed_sessions.exists()


@pytest.mark.parametrize(("outcome", "questions"), [("death", 1), ("transfer", 1), ("last_contact", 0)])
def test_leaving_before_the_last_session_is_asked_about(patient, outcome, questions):
    add("sessions", started_at=at())
    assert asked("outcomes", date=START.date(), outcome=outcome) == []
    assert len(asked_on_correcting(patient.outcomes.get(), date=date(2024, 3, 3))) == questions

    records.remove(patient.outcomes.get(), SYSTEM, "A slip")
    assert len(asked("outcomes", date=date(2024, 3, 3), outcome=outcome)) == questions


@pytest.mark.parametrize("outcome", ["death", "transplant"])
def test_a_session_after_leaving_is_asked_about(outcome):
    add("outcomes", date=START.date(), outcome=outcome)
    assert asked("sessions", started_at=at()) == []
    assert len(asked("sessions", started_at=at(days=2))) == 1


def test_a_death_that_is_moved_later_is_not_after_itself():
    death = add("outcomes", date=date(2024, 3, 1), outcome="death")
    assert asked_on_correcting(death, date=date(2024, 3, 2)) == []


@pytest.mark.parametrize("column", ["birth_date", "first_dialysis_date"])
def test_a_patients_date_moved_past_their_sessions_is_asked_about(patient, column):
    add("sessions", started_at=at())
    assert asked_on_correcting(patient, **{column: date(2020, 1, 1)}) == []
    assert len(asked_on_correcting(patient, **{column: date(2024, 4, 1)})) == 1


@pytest.mark.parametrize(
    ("kind", "column", "others"),
    [
        ("sessions", "pre_weight_kg", {"started_at": at()}),
        ("sessions", "post_weight_kg", {"started_at": at()}),
        ("bcm", "weight_kg", {"measured_at": at(), "oh_l": 1.0}),
        ("dry_weights", "dry_weight_kg", {"set_on": START.date()}),
    ],
)
def test_a_weight_far_from_the_patients_own_is_asked_about(kind, column, others):
    weigh(58)
    assert check(kind, others | {column: 61.5}).questions.is_empty()
    [(_, about, in_a_file)] = check(kind, others | {column: 85.3}).warnings.rows()
    assert (about, "85.3" in in_a_file, "58" in in_a_file) == (column, True, True)
    assert asked(kind, **others, **{column: 85.3}) == [in_a_file]


def test_a_correction_asks_only_about_what_it_changes():
    weigh(58)
    session = add("sessions", started_at=at(), pre_weight_kg=58.3)
    assert len(asked_on_correcting(session, pre_weight_kg=85.3)) == 1
    assert asked_on_correcting(session, pre_sbp=140) == []
    assert asked_on_correcting(session, pre_weight_kg=58.3) == []


def test_one_slip_in_a_file_is_named_and_does_not_cast_doubt_on_the_rows_after_it():
    weights = [58.0, 59.0, 58.5, 85.3, 58.4, 59.1]
    rows = [{"started_at": at(days=2 * n), "pre_weight_kg": kg} for n, kg in enumerate(weights)]
    assert check("sessions", *rows).warnings["row"].to_list() == [4]


def test_weights_of_long_ago_say_nothing():
    weigh(58, days=(-400, -398))
    assert asked("sessions", started_at=at(), pre_weight_kg=70) == []


def test_a_first_dry_weight_is_held_against_that_days_weights():
    weigh(74, days=[0])
    [question] = asked("dry_weights", set_on=START.date(), dry_weight_kg=7.2)
    assert "7.2" in question


@pytest.mark.parametrize("days_ago", [30, 0])
def test_a_days_small_steps_in_dry_weight_count_together(unit, days_ago):
    first = add("dry_weights", set_on=unit.today() - timedelta(days=days_ago), dry_weight_kg=70)
    if days_ago:
        assert asked("dry_weights", set_on=unit.today(), dry_weight_kg=69.5) == []
    else:
        assert asked_on_correcting(first, dry_weight_kg=69.5) == []

    todays = first.patient.dry_weights.get(set_on=unit.today())
    assert "1 kg lower" in asked_on_correcting(todays, dry_weight_kg=69)[0]
    assert "1.5 kg lower" in asked_on_correcting(todays, dry_weight_kg=68.5)[0]
    assert "1.5 kg higher" in asked_on_correcting(todays, dry_weight_kg=70)[0]
    assert asked_on_correcting(todays, dry_weight_kg=69.5) == []
    # It is 1.5 kg from the present weight, but the question names the whole day's step.
    assert "2 kg lower" in asked_on_correcting(todays, dry_weight_kg=68)[0]
    assert asked_on_correcting(todays, reason="Cramps") == []


def test_the_api_stores_what_a_form_would_ask_about_and_warns(nurse):
    weigh(58)
    sent = {"patient_id": "P1", "started_at": at().isoformat(), "pre_weight_kg": 85.3}
    response = api_of(nurse).post("/api/v1/sessions/", sent)
    assert (response.status_code, len(response.json()["warnings"])) == (201, 1)
