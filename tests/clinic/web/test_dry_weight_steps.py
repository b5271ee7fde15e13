from datetime import date, timedelta

import pytest

from clinic import exporting
from clinic.accounts.actors import SYSTEM
from clinic.care import histories
from clinic.care.concerns.fluid import fluid_statuses
from clinic.models import Patient, Schedule
from tests.clinic.ward_records import NOW, at, person, text
from tests.clinic.ward_records import set_clock as set_clock
from tests.clinic.web.filling import confirm, opened, questions_on
from tests.clinic.writing import add, check

STEPS = {"target_kg": "68.8", "step_kg": "0.5", "first_on": "2026-01-15", "reason": "Overloaded by BCM"}


@pytest.fixture
def doctor(client_of, nephrologist, patient):
    add("dry_weights", set_on=date(2025, 12, 1), dry_weight_kg=70)
    Schedule.objects.create(patient=patient, set_week="mmmmmmm")
    return client_of(nephrologist)


def plan(doctor, patient, **typed):
    return opened(doctor, f"/patients/{patient.pk}/prescription/steps/").send(**STEPS | typed)


def stored(patient):
    return [(f"{row.set_on:%d %b}", row.dry_weight_kg) for row in patient.dry_weights.order_by("set_on")][1:]


def test_steps_are_shown_before_they_are_saved(doctor, patient):
    asked = plan(doctor, patient)
    assert "68.8 kg will come into force on 29 Jan 2026" in questions_on(asked)
    assert stored(patient) == []

    confirm(asked)
    assert stored(patient) == [("15 Jan", 69.5), ("22 Jan", 69), ("29 Jan", 68.8)]


@pytest.mark.parametrize(("days_later", "kg"), [(0, 70), (1, 69.5), (8, 69)])
def test_a_step_is_in_force_everywhere_from_its_day(
    doctor, patient, nurse, client_of, set_clock, days_later, kg
):
    confirm(plan(doctor, patient))
    set_clock(NOW + timedelta(days=days_later))
    everyone, unit = Patient.objects.all(), patient.unit

    assert fluid_statuses([patient], unit)[0].prescribed.dry_weight_kg == kg
    assert histories.load(everyone, ["dry_weights"], unit.time_zone).dry_weights["dry_weight_kg"][-1] == kg
    listed = check("patients", {"birth_date": patient.birth_date, "dry_weight_kg": kg})
    assert listed.counts.unchanged == 1
    assert "68.8" not in "".join(exporting.csv_chunks("patients", everyone, SYSTEM))

    client = client_of(nurse)
    for address in ("/today/", "/grid/?step=weigh-in", f"/patients/{patient.pk}/sessions/open/"):
        page = text(client.get(address))
        assert (f"{kg:.1f} kg" in page, "68.8" in page) == (True, False), address


def test_each_unit_takes_its_step_on_its_own_day(unit, other_unit, set_clock):
    set_clock(at(0, hour=2))
    for patient in (person(unit, "Here"), person(other_unit, "NewYork")):
        patient.dry_weights.create(set_on=NOW.date(), dry_weight_kg=70)

    history = histories.load(Patient.objects.all(), ["dry_weights"], unit.time_zone)
    assert history.dry_weights["patient_id"].to_list() == ["ID-Here"]


def test_cancelling_leaves_the_steps_already_taken(doctor, patient):
    confirm(plan(doctor, patient, first_on="2026-01-14"))
    opened(doctor, f"/patients/{patient.pk}/prescription/steps/cancel/").send(why="Cramps")

    assert stored(patient) == [("14 Jan", 69.5)]
    assert list(patient.corrections.values_list("action", "reason")) == [("removed", "Cramps")] * 2


def test_new_steps_replace_the_old(doctor, patient):
    confirm(plan(doctor, patient, first_on="2026-01-14"))
    asked = plan(doctor, patient, target_kg="70.2", first_on="2026-01-14")
    assert "These replace the steps" in questions_on(asked)

    confirm(asked)
    assert stored(patient) == [("14 Jan", 70), ("21 Jan", 70.2)]


def test_a_new_dry_weight_is_warned_of_the_step_that_would_undo_it(doctor, patient):
    confirm(plan(doctor, patient))
    warned = check("dry_weights", {"set_on": NOW.date(), "dry_weight_kg": 70.4}).questions["message"].item()
    assert "will replace this with 69.5 kg on 15 Jan 2026" in warned


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ({"target_kg": "70"}, "This is the present dry weight"),
        ({"target_kg": "6.88"}, "more than 12 steps"),
        ({"step_kg": "-0.5"}, "at least 0.05 kg"),
        ({"first_on": "2026-01-13"}, "cannot be in the past"),
        ({"first_on": "9999-12-31"}, "within 92 days"),
    ],
)
def test_a_slip_is_refused(doctor, patient, typed, message):
    assert message in text(plan(doctor, patient, **typed))
    assert stored(patient) == []
