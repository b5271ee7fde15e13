from contextlib import suppress
from datetime import date, timedelta

import polars as pl
import pytest
from django.db import connection
from django.utils import timezone

from clinic import records
from clinic.accounts.actors import SYSTEM
from clinic.models import AuditEntry, Correction, ModelVersion, Patient, Reading, Stale, Upload
from clinic.records import storing
from clinic.refusal import Refusal
from tests.clinic.writing import add, at, check, statuses, upload

OPENING = {"started_at": at(), "pre_weight_kg": 72.5, "modality": "HD"}
CLOSING = {"started_at": at(), "ended_at": at(240), "post_weight_kg": 70.1}


class Crash(Exception):
    pass


def crash_in_second_chunk():
    shares = []

    def progress(share):
        shares.append(share)
        if len(shares) == 2:
            raise Crash

    return progress


def test_bulk_rows_are_the_same_as_those_that_django_writes(patient):
    times = [at(), at(1) + timedelta(microseconds=1500)]
    upload(
        "sessions",
        {"started_at": times[0], "dialyser": 'a,"b"\n\\.'},
        {"started_at": times[1], "pre_sbp": 90},
    )
    found = [patient.sessions.get(started_at=time) for time in times]
    assert [(one.dialyser, one.pre_sbp) for one in found] == [('a,"b"\n\\.', None), ("", 90)]
    assert patient.sessions.filter(pre_sbp__isnull=True).count() == 1


def test_a_conflict_leaves_the_old_value_unless_replaced_and_then_keeps_it(patient, nurse):
    upload("sessions", OPENING)
    changed = {"started_at": at(), "pre_weight_kg": 73.0, "pre_sbp": 150}
    checked = check("sessions", changed, {"started_at": at(days=2)}, actor=nurse)
    assert checked.conflicts.rows() == [(1, "pre_weight_kg", "72.5", "73")]
    assert records.store(checked) == records.Counts(new=1, conflicting=1)
    session = patient.sessions.filter(started_at=at()).values_list("pre_weight_kg", "pre_sbp", "modality")
    assert session.get() == (72.5, None, "HD")

    records.store(checked, replace=True, reason="The scale was wrong")
    assert session.get() == (73, 150, "HD")
    correction = patient.corrections.get()
    assert correction.old == {"pre_weight_kg": 72.5, "pre_sbp": None}
    assert (correction.author, correction.reason) == (nurse, "The scale was wrong")


def test_a_row_that_fills_empty_cells_closes_the_session(patient):
    upload("sessions", OPENING)
    assert records.store(check("sessions", CLOSING)) == records.Counts(new=1, filled=1)
    assert patient.sessions.values_list("pre_weight_kg", "post_weight_kg", "ended_at").get() == (
        72.5,
        70.1,
        at(240),
    )
    assert statuses("sessions", OPENING) == ["unchanged"]


def test_a_spectrum_is_compared_by_frequency(patient):
    measurement = {"measured_at": at(), "oh_l": 1.0}
    upload("bcm", measurement | {"z_5_khz": 600.0, "phi_50_khz": None})
    second = upload("bcm", measurement | {"phi_50_khz": 4.9})
    assert patient.bcm.get().spectrum == {"z_5_khz": 600, "phi_50_khz": 4.9}
    assert statuses("bcm", measurement | {"z_5_khz": 601.0}) == ["conflicting"]
    records.undo(second, SYSTEM)
    assert patient.bcm.get().spectrum == {"z_5_khz": 600}


def test_what_was_charted_after_the_check_is_not_overwritten(patient):
    checked = check("readings", {"measured_at": at(), "sbp": 120}, {"measured_at": at(1), "sbp": 121})
    add("readings", measured_at=at(), sbp=85)
    assert records.store(checked, replace=True) == records.Counts(new=1, conflicting=1)
    assert patient.readings.get(measured_at=at()).sbp == 85


def test_an_upload_does_not_replace_what_was_corrected_after_it_began(patient, unit):
    first, _ = (add("readings", measured_at=at(minute), sbp=120) for minute in (0, 30))
    source = Upload.objects.create(unit=unit, began_at=timezone.now())
    checked = check("readings", *({"measured_at": at(minute), "sbp": 130} for minute in (0, 30)))

    records.correct(first, {"sbp": 85}, SYSTEM, "Misread")
    records.store(checked, source, replace=True)
    assert list(patient.readings.order_by("measured_at").values_list("sbp", flat=True)) == [85, 130]


def test_a_store_that_crashed_finishes_with_no_row_missing_or_doubled(patient, monkeypatch):
    monkeypatch.setattr(storing, "CHUNK_VALUES", 500)
    rows = [{"measured_at": at(minute), "sbp": 100 + minute} for minute in range(100)]
    with pytest.raises(Crash):
        records.store(check("readings", *rows), progress=crash_in_second_chunk())
    stored = Reading.objects.count()
    assert 0 < stored < 100
    assert records.store(check("readings", *rows)) == records.Counts(new=100 - stored, unchanged=stored)
    assert list(Reading.objects.order_by("measured_at").values_list("sbp", flat=True)) == list(
        range(100, 200)
    )


def test_many_patients_fit_the_databases_limits(unit):
    names = pl.DataFrame({"patient_id": [f"N{number}" for number in range(1200)]})
    tables = {
        "patients": names.with_columns(birth_date=date(1950, 1, 1)),
        "sessions": names.with_columns(started_at=at()),
    }
    for kind, rows in tables.items():
        assert records.store(records.check(kind, rows, SYSTEM, unit)).new == 1200
        assert records.check(kind, rows, SYSTEM, unit).counts.unchanged == 1200


def test_a_change_is_audited_and_marks_predictions_but_a_repeat_does_neither(patient, nurse):
    upload("sessions", OPENING, actor=nurse)
    entry = AuditEntry.objects.get()
    assert (entry.user, entry.action, entry.patients.get().patient_id) == (nurse, "change", patient.pk)
    assert Stale.objects.filter(patient=patient, topic="hydration").delete()[0] == 1
    upload("sessions", OPENING, actor=nurse)
    assert AuditEntry.objects.count() == 1
    assert not Stale.objects.filter(topic="hydration").exists()


def test_the_feed_marks_only_the_live_model_and_repeats_are_harmless(patient, nurse, unit):
    scores = {"beats_baseline": True, "held_out": {}, "baseline": {}, "seconds": 0}
    for family in ("idh-live", "idh-pre"):
        ModelVersion.objects.create(family=family, status="approved", **scores)

    def send(minute, sbp):
        return records.feed(
            pl.DataFrame({"patient_id": ["P1"], "measured_at": [at(minute)], "sbp": [sbp]}), nurse, unit
        )

    sent = [send(0, 120), send(0, 120), send(0, 121), send(1, 999), send(2, 118)]
    assert [one.statuses["status"].item() for one in sent] == [
        "new",
        "unchanged",
        "conflicting",
        "rejected",
        "new",
    ]
    assert sorted(patient.readings.values_list("sbp", flat=True)) == [118, 120]
    assert list(Stale.objects.values_list("topic", flat=True)) == ["idh-live"] * 2
    assert AuditEntry.objects.count() == 1


def test_departure_follows_outcomes_and_returns(patient):
    def departure():
        return Patient.objects.values_list("left_on", "left_because").get()

    add("outcomes", date=date(2024, 1, 1), outcome="last_contact")
    assert departure() == (None, "")
    add("outcomes", date=date(2024, 3, 4), outcome="transplant")
    add("sessions", started_at=at())
    assert departure() == (date(2024, 3, 4), "transplant")
    add("sessions", started_at=at(days=40))
    assert departure() == (None, "")
    death = upload(
        "outcomes", *({"date": date(2024, 4, 1), "outcome": name} for name in ("death", "withdrawal"))
    )
    assert departure() == (date(2024, 4, 1), "death")
    records.undo(death, SYSTEM)
    assert departure() == (None, "")


def test_undo_removes_what_was_added_and_restores_what_was_overwritten(patient):
    upload("sessions", OPENING)
    before = list(patient.sessions.values())
    mistake = upload("sessions", CLOSING | {"pre_weight_kg": 80}, {"started_at": at(days=2)}, replace=True)
    Stale.objects.all().delete()
    for _ in range(2):
        records.undo(mistake, SYSTEM)
        assert list(patient.sessions.values()) == before
    assert Stale.objects.filter(patient=patient).exists()
    assert patient.corrections.get(action=Correction.Action.RESTORED).old["pre_weight_kg"] == 80


def test_an_undo_that_crashed_finishes(unit):
    source = Upload.objects.create(unit=unit)
    records.store(check("patients", {"birth_date": date(1950, 1, 1)}), source)
    records.store(check("sessions", OPENING), source)
    with suppress(Crash):
        records.undo(source, SYSTEM, crash_in_second_chunk())
    assert Patient.objects.get().sessions.count() == 0
    records.undo(source, SYSTEM)
    assert not Patient.objects.exists()
    connection.check_constraints()


def test_uploads_that_build_on_each_other_are_undone_last_first(unit):
    steps = [
        upload("patients", {"birth_date": date(1950, 1, 1)}),
        upload("sessions", OPENING),
        upload("sessions", CLOSING),
        upload("sessions", CLOSING | {"post_weight_kg": 69}, replace=True),
    ]
    for source, cause in zip(
        steps, ["patients have gained sessions", *["changed afterwards"] * 2], strict=False
    ):
        with pytest.raises(Refusal, match=cause):
            records.undo(source, SYSTEM)
    assert Patient.objects.get().sessions.get().post_weight_kg == 69
    for source in reversed(steps):
        records.undo(source, SYSTEM)
    assert not Patient.objects.exists()


def test_undo_never_loses_what_staff_charted_or_reaches_another_unit(patient, nurse, outsider):
    source = upload("sessions", OPENING)
    with pytest.raises(Refusal, match="cannot change"):
        records.undo(source, outsider)
    records.note_event(patient.sessions.get(), at(30), "cramps", "", nurse)
    with pytest.raises(Refusal, match="of patient P1 now holds 1 symptom or action"):
        records.undo(source, nurse)
    assert patient.sessions.exists()
