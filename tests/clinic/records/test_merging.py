import random
from datetime import date

import pytest
from django.apps import apps
from django.db import models

from clinic import records
from clinic.accounts.actors import SYSTEM
from clinic.demo.simulation import TINY
from clinic.models import (
    AuditEntry,
    Correction,
    FluidReview,
    LabResult,
    ModelVersion,
    Patient,
    PatientMerge,
    Reading,
    Schedule,
    Session,
    User,
)
from clinic.records import merging
from clinic.records.merging import belongings
from clinic.refusal import Refusal
from clinic.worker import runner
from tests import furnished
from tests.clinic.writing import add, at, check, upload

POTASSIUM = {"sampled_at": at(), "test": "potassium"}


@pytest.fixture
def double(patient):
    """The same person, under another ID."""
    return Patient.objects.create(identifier="P2", unit=patient.unit, birth_date=patient.birth_date)


def merge(retired, survivor, actor=SYSTEM):
    return records.merge(retired, survivor, actor, "Registered twice").record


def contents():
    """Every row that is a patient's, but for the history, which rightly grows, and the workers' jobs."""
    tables = [each.table for each in belongings.belongings() if each.label not in ("Corrections", "Jobs")]
    rows = {table: list(table.objects.order_by("pk").values()) for table in (Patient, *tables)}
    for row in rows[apps.get_model("clinic.Prediction")]:
        del row["is_current"]
    return rows


def test_a_whole_record_moves_and_comes_back(db):
    with furnished.stopped_clock():
        retired = furnished.furnish(TINY)
        survivor = Patient.objects.filter(sessions__ended_at=None).exclude(pk=retired.pk).earliest("pk")
        doctor = User.objects.get(username="nephrologist")
        FluidReview.objects.create(patient=retired, author=doctor)
        personal = ModelVersion.objects.get(family="hydration", patient=None, status="approved")
        vars(personal).update(id=None, patient_id=retired.pk)
        personal.save()
        before = contents()

        alerts = retired.alerts.count()
        assert alerts > 0
        assert not survivor.alerts.exists()

        made = merge(retired, survivor, doctor)
        for table in apps.get_app_config("clinic").get_models():
            for field in table._meta.concrete_fields:
                if field.related_model is Patient and table not in belongings.LEFT_IN_PLACE:
                    assert not table.objects.filter(**{field.name: retired.pk}).exists(), table
        assert (survivor.alerts.count(), survivor.fluid_reviews.count()) == (alerts, 1)
        assert survivor.model_versions.get().status == "withdrawn"
        assert all(event.session.patient == survivor for event in survivor.events.all())
        assert survivor.events.count() == 1

        assert records.undo_merge(made, doctor).questions == []
        assert contents() == before
        runner.drain()
        assert Patient.objects.get(pk=retired.pk).summary.sessions > 0


def test_the_tables_are_found_from_the_models():
    naming_a_patient = {
        table
        for table in apps.get_models(include_auto_created=True)
        for field in table._meta.concrete_fields
        if isinstance(field, models.ForeignKey) and field.related_model is Patient
    }
    moving = {each.table for each in belongings.belongings()}
    assert naming_a_patient == moving | {*belongings.RECOMPUTED, *belongings.LEFT_IN_PLACE}


@pytest.mark.parametrize("seed", range(3))
def test_no_value_is_lost_whatever_collides(patient, double, seed):
    chance = random.Random(seed)
    for who in ("P1", "P2"):
        rows = [
            {"patient_id": who, "measured_at": at(30 * n), "sbp": chance.choice([None, 120.0, 60.0])}
            | {"dbp": None, "pulse": chance.choice([None, 70.0]), "tmp": 100.0 + n}
            for n in chance.sample(range(40), 25)
        ]
        upload("readings", *rows)
    before = contents()

    made = merge(double, patient)
    kept = {row["measured_at"]: row for row in patient.readings.values()}
    history = {each.record_id: each.old for each in patient.corrections.filter(action="removed")}
    assert history
    for row in before[Reading]:
        holder = history.get(row["id"], kept[row["measured_at"]])
        assert all(row[name] in (None, holder.get(name)) for name in ("sbp", "pulse", "tmp"))

    records.undo_merge(made, SYSTEM)
    assert contents() == before


def test_each_collision_is_settled_as_the_plan_says(patient, double):
    ours = add("sessions", started_at=at(), pre_weight_kg=72)
    theirs = add("sessions", patient_id="P2", started_at=at(2), ended_at=at(240), post_weight_kg=70)
    for session in (ours, theirs):
        records.note_event(session, at(60), "cramps", "", SYSTEM)
    records.note_event(theirs, at(90), "nausea", "", SYSTEM)
    add("readings", measured_at=at(30), sbp=80)
    add("readings", patient_id="P2", measured_at=at(30), dbp=95)
    add("sessions", patient_id="P2", started_at=at(days=2), ended_at=at(240, days=2))
    records.note_missed_session(patient, at(days=2).date(), "Not seen", SYSTEM)
    add("outcomes", date=date(2024, 4, 1), outcome="death")
    add("outcomes", patient_id="P2", date=date(2024, 4, 2), outcome="death")
    records.correct(double, {"height_cm": 165, "family_name": "Test-Alder Birch"}, SYSTEM)
    before = contents()

    found = merging.plan(double, patient, SYSTEM).collisions
    assert contents() == before
    assert {name for name, each in found.items() if each.differing.height} == {
        "patients", "sessions", "readings", "outcomes",
    }  # fmt: skip

    made = merge(double, patient)
    ours.refresh_from_db()
    patient.refresh_from_db()
    assert (ours.started_at, ours.ended_at, ours.pre_weight_kg, ours.post_weight_kg) == (
        at(),
        at(240),
        72,
        70,
    )
    assert sorted(ours.events.values_list("event", flat=True)) == ["cramps", "nausea"]
    assert list(patient.readings.values_list("sbp", "dbp")) == [(80, None)]
    assert not patient.missed_sessions.exists()
    assert (patient.left_on, patient.height_cm, patient.family_name) == (date(2024, 4, 1), 165, "Test-Alder")

    records.undo_merge(made, SYSTEM)
    assert contents() == before


def test_an_undo_keeps_later_work(patient, double):
    session = add("sessions", patient_id="P2", started_at=at())
    corrected = add("labs", patient_id="P2", value=5, **POTASSIUM)
    removed = add("bcm", patient_id="P2", measured_at=at(), oh_l=2)
    records.correct(double, {"height_cm": 165, "diabetes": True}, SYSTEM)
    made = merge(double, patient)

    records.correct(LabResult.objects.get(), {"value": 5.5}, SYSTEM, "A slip")
    records.remove(patient.bcm.get(), SYSTEM, "Wrong patient")
    records.correct(patient, {"height_cm": 170}, SYSTEM, "Measured")
    records.note_event(Session.objects.get(), at(60), "cramps", "", SYSTEM)
    add("readings", patient_id="P2", measured_at=at(61), sbp=85)
    add("readings", measured_at=at(days=2), sbp=140)

    (question,) = records.undo_merge(made, SYSTEM).questions
    assert "Readings: 1" in question
    assert (double.labs.get().value, double.readings.get().sbp, patient.readings.get().sbp) == (5.5, 85, 140)
    assert double.events.get().session == session
    assert {("labs", corrected.pk), ("bcm", removed.pk)} <= set(
        double.corrections.values_list("kind", "record_id")
    )
    assert list(Patient.objects.order_by("pk").values_list("height_cm", "diabetes")) == [
        (170, None),
        (165, True),
    ]


def test_an_undo_that_cannot_put_a_record_back_changes_nothing(patient, double):
    ours = add("labs", value=4, **POTASSIUM)
    add("labs", patient_id="P2", value=5, **POTASSIUM)
    other = add("labs", patient_id="P2", value=6, **POTASSIUM | {"sampled_at": at(5)})
    made = merge(double, patient)
    records.remove(ours, SYSTEM, "Wrong")
    records.correct(LabResult.objects.get(pk=other.pk), {"sampled_at": at()}, SYSTEM, "Wrong time")
    before = contents()

    with pytest.raises(Refusal, match="Correct that record first"):
        records.undo_merge(made, SYSTEM)
    assert contents() == before


def test_merges_chain_and_are_undone_from_the_last(patient, double):
    third = Patient.objects.create(identifier="P3", unit=patient.unit, birth_date=patient.birth_date)
    Schedule.objects.create(patient=third, set_week="m-m-m--", chair="4")
    add("labs", patient_id="P3", value=5, **POTASSIUM)
    before = contents()
    first, second = merge(third, double), merge(double, patient)

    assert add("bcm", patient_id="P3", measured_at=at(), oh_l=2).patient == patient
    patient.bcm.all().delete()
    with pytest.raises(Refusal, match="P2 was merged afterwards"):
        records.undo_merge(first, SYSTEM)

    records.undo_merge(second, SYSTEM)
    records.undo_merge(first, SYSTEM)
    Schedule.objects.filter(set_week=None, chair="").delete()
    assert contents() == before
    with pytest.raises(Refusal, match="already been undone"):
        records.undo_merge(first, SYSTEM)


def test_a_retired_id_leads_to_the_survivor_and_is_never_given_out(patient, double, outsider):
    in_flight = check("labs", {"patient_id": "P2", "value": 5.0, **POTASSIUM})
    merge(double, patient)
    records.store(in_flight)
    assert patient.labs.get().value == 5

    both = [{"patient_id": who, "measured_at": at(), "oh_l": 2.0} for who in ("P1", "P2")]
    upload("bcm", *both)
    assert patient.bcm.count() == 1

    listed = {"patient_id": "P2", "birth_date": patient.birth_date}
    assert check("patients", listed).counts.unchanged == 1
    assert check("patients", listed, actor=outsider).counts.rejected == 1
    assert check("bcm", both[1], actor=outsider).counts.rejected == 1
    with pytest.raises(records.Invalid, match="not available"):
        records.correct(patient, {"patient_id": "P2"}, SYSTEM, "The other ID")


def test_an_upload_whose_rows_were_joined_waits_for_the_merge_to_be_undone(patient, double):
    joined = [upload("labs", {"patient_id": who, "value": 5.0, **POTASSIUM}) for who in ("P1", "P2")]
    only_moved = upload("bcm", {"patient_id": "P2", "measured_at": at(), "oh_l": 2.0})
    made = merge(double, patient)

    for each in joined:
        with pytest.raises(Refusal, match="merge"):
            records.undo(each, SYSTEM)
    records.undo(only_moved, SYSTEM)
    records.undo_merge(made, SYSTEM)
    records.undo(joined[1], SYSTEM)
    assert (patient.labs.count(), double.labs.count(), double.bcm.count()) == (1, 0, 0)


def test_only_a_nephrologist_of_both_units_may_merge_or_undo(patient, double, nurse, nephrologist, outsider):
    for actor in (nurse, outsider):
        with pytest.raises(Refusal):
            merge(double, patient, actor)
    with pytest.raises(Refusal, match="themselves"):
        merge(patient, patient)

    Patient.objects.filter(pk=double.pk).update(unit=outsider.units.get(), birth_date=date(1965, 3, 14))
    with pytest.raises(Refusal, match="your units"):
        merge(double, patient, nephrologist)
    assert not PatientMerge.objects.exists()
    assert not Correction.objects.exists()

    outsider.units.add(patient.unit)
    saved = records.merge(double, patient, outsider, "Registered twice")
    assert ["birth" in saved.questions[0], "Harbour" in saved.questions[1]] == [True, True]
    entry = AuditEntry.objects.get(subject="Patients: merged", user=outsider)
    assert set(entry.patients.values_list("patient", flat=True)) == {patient.pk, double.pk}

    for actor in (nurse, nephrologist):
        with pytest.raises(Refusal):
            records.undo_merge(saved.record, actor)
