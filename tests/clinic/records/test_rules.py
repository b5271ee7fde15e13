"""Each test starts from a valid row and spoils one thing."""

from datetime import date, timedelta

import polars as pl
import pytest
from django.utils import timezone

from clinic import records
from clinic.accounts.actors import SYSTEM
from clinic.models import Patient
from clinic.refusal import Refusal
from tests.clinic.writing import add, at, check, statuses, upload

VALID = {
    "patients": {"patient_id": "P2", "birth_date": date(1950, 1, 1)},
    "sessions": {"started_at": at(), "ended_at": at(240), "pre_sbp": 140, "pre_dbp": 80},
    "readings": {"measured_at": at(30), "sbp": 62, "dbp": 40, "blood_flow": 0, "arterial_pressure": -150},
    "labs": {"sampled_at": at(), "test": "potassium", "value": 6.8},
    "bcm": {"measured_at": at(), "oh_l": -0.4, "z_50_khz": 500.0},
    "dry_weights": {"set_on": date(2024, 3, 4), "dry_weight_kg": 70},
    "outcomes": {"date": date(2024, 3, 4), "outcome": "transfer"},
}
SPOILT = [
    ("patients", "birth_date", None, "required"),
    ("patients", "birth_date", date(2999, 1, 1), "future"),
    ("patients", "birth_date", date(195, 1, 1), "before 1890"),
    ("patients", "first_dialysis_date", date(1949, 12, 31), "before the date of birth"),
    ("patients", "patient_id", "  ", "required"),
    ("patients", "patient_id", "x" * 65, "over 64"),
    ("patients", "patient_id", "a\0b", "null character"),
    ("patients", "sex", "X", "one of: F, M"),
    ("patients", "unit", "dialysis-unit", "one of: Dialysis unit"),
    ("sessions", "pre_dbp", 140, "below systolic"),
    ("sessions", "ended_at", at(), "end after it starts"),
    ("sessions", "ended_at", at(days=30), "more than 24 hours"),
    ("sessions", "pre_weight_kg", 705, "between 2 and 300 kg"),
    ("sessions", "patient_id", "P01", "No patient"),
    ("readings", "sbp", float("nan"), "between 20 and 300"),
    ("readings", "sbp", float("inf"), "between 20 and 300"),
    ("readings", "dbp", 5, "between 20 and 300"),
    ("readings", "measured_at", at(days=-30_000), "before the patient was born"),
    ("readings", "measured_at", timezone.now() + timedelta(days=1), "future"),
    ("labs", "value", 68, "Potassium must be between 1 and 10 mmol/L"),
    ("labs", "value", None, "required"),
    ("labs", "test", "selenium", "one of"),
    ("bcm", "oh_l", None, "required"),
    ("bcm", "z_50_khz", float("nan"), "must hold numbers"),
    ("bcm", "birth_date", date(1956, 4, 14), "different date of birth"),
    ("dry_weights", "dry_weight_kg", 1.9, "between"),
    ("outcomes", "outcome", "left", "one of"),
]


@pytest.mark.parametrize("kind", VALID)
def test_a_valid_row_is_new_once(patient, kind):
    assert statuses(kind, VALID[kind], VALID[kind]) == ["new", "unchanged"]
    upload(kind, VALID[kind], VALID[kind])
    assert statuses(kind, VALID[kind]) == ["unchanged"]


@pytest.mark.parametrize(("kind", "column", "value", "cause"), SPOILT)
def test_a_batch_and_a_single_row_are_refused_alike(patient, kind, column, value, cause):
    row = VALID[kind] | {column: value}
    [(number, found, message)] = check(kind, row | {"row": 7}).problems.rows()
    assert (number, found) == (7, column)
    assert cause in message
    with pytest.raises(records.Invalid) as refusal:
        add(kind, **row)
    assert refusal.value.problems == [(column, message)]


def test_no_rows_are_no_trouble(unit):
    for kind in VALID:
        assert records.store(records.check(kind, pl.DataFrame(), SYSTEM, unit)) == records.Counts()


def test_a_failed_cuff_is_left_out_and_the_machine_values_are_kept(patient):
    failed = {"sbp": 0, "dbp": 0, "map": 0, "pulse": 0}
    checked = check(
        "readings", {"measured_at": at(), "uf_rate": 0, **failed}, {"measured_at": at(1), **failed}
    )
    assert records.store(checked) == records.Counts(new=1, skipped=1)
    assert checked.warnings["row"].to_list() == [1, 2]
    assert list(patient.readings.values_list("sbp", "dbp", "map", "pulse", "uf_rate")) == [(None,) * 4 + (0,)]


def test_leading_zeros_make_another_person(unit):
    upload("patients", *({"patient_id": name, "birth_date": date(1950, 1, 1)} for name in ("00123", "123")))
    assert Patient.objects.count() == 2


def test_a_birth_year_is_the_same_person_and_a_full_date_refines_it(unit):
    year = {"birth_date": date(1946, 1, 1), "birth_date_precision": "year"}
    upload("patients", year)
    assert Patient.objects.get().birth_date == date(1946, 7, 1)
    assert statuses("patients", {"birth_date": date(1947, 7, 1)}) == ["conflicting"]
    upload("patients", {"birth_date": date(1946, 2, 3)})
    assert Patient.objects.values_list("birth_date", "birth_date_precision").get() == (
        date(1946, 2, 3),
        "day",
    )
    assert statuses("patients", year) == ["unchanged"]
    assert statuses("patients", {"birth_date": date(1946, 2, 4)}) == ["conflicting"]


def test_another_units_patient_looks_like_nobody(patient, outsider):
    upload("sessions", VALID["sessions"])
    row = VALID["sessions"] | {"pre_sbp": 150, "birth_date": date(1950, 1, 1)}
    theirs, nobody = (check("sessions", row | {"patient_id": name}, actor=outsider) for name in ("P1", "P9"))
    assert theirs.problems.equals(nobody.problems)
    assert theirs.counts == nobody.counts == records.Counts(rejected=1)
    assert theirs.conflicts.is_empty()
    # An ID cannot be given out twice, but its refusal must not confirm a guessed date of birth.
    right, wrong = (
        check("patients", {"birth_date": born}, actor=outsider)
        for born in (patient.birth_date, date(1950, 1, 1))
    )
    assert right.problems.height == 1
    assert right.problems.equals(wrong.problems)


def test_who_may_write(patient, nurse, admin, nephrologist):
    with pytest.raises(Refusal, match="nephrologist"):
        add("dry_weights", nurse, **VALID["dry_weights"])
    with pytest.raises(Refusal, match="cannot change"):
        add("patients", admin, **VALID["patients"])
    assert add("dry_weights", nephrologist, **VALID["dry_weights"]).author == nephrologist


def test_rows_of_one_key_merge_unless_they_disagree(patient):
    cuff, machine = {"measured_at": at(), "sbp": 120}, {"measured_at": at(), "uf_rate": 500}
    disputed = [{"measured_at": at(1), "sbp": sbp} for sbp in (110, 111)]
    checked = check("readings", machine, cuff, cuff, *disputed)
    assert records.store(checked) == records.Counts(new=1, unchanged=2, rejected=2)
    assert checked.problems.row(0) == (4, "sbp", "Row 5 is the same record, with another value.")
    assert list(patient.readings.values_list("sbp", "uf_rate")) == [(120, 500)]


def test_one_session_cannot_be_stored_under_two_start_times(patient):
    add("sessions", started_at=at(2))
    [message] = check("sessions", VALID["sessions"]).problems["message"]
    assert "overlaps the patient's session of 4 Mar 2024, 08:02" in message
    spans = [(0, 240), (240, 300), (1000, 1240), (1100, 1110), (1200, None)]
    rows = [{"started_at": at(start, 7), "ended_at": end and at(end, 7)} for start, end in spans]
    assert statuses("sessions", *rows) == ["new", "new", "rejected", "rejected", "rejected"]


def test_a_patient_dies_once(patient):
    add("outcomes", date=date(2024, 3, 4), outcome="death")
    assert statuses("outcomes", {"date": date(2024, 3, 4), "outcome": "death"}) == ["unchanged"]
    assert statuses("outcomes", {"date": date(2024, 3, 5), "outcome": "death"}) == ["rejected"]


def test_a_row_is_judged_with_the_values_that_it_would_join(patient):
    assert (
        statuses("readings", {"measured_at": at(), "sbp": 80}, {"measured_at": at(), "dbp": 90})[0]
        == "rejected"
    )
    add("readings", measured_at=at(), sbp=80)
    assert statuses("readings", {"measured_at": at(), "dbp": 90}) == ["rejected"]


@pytest.mark.parametrize(("precision", "warned"), [("day", 1), ("month", 0)])
def test_a_session_before_first_dialysis_is_stored_with_a_warning(patient, precision, warned):
    Patient.objects.update(first_dialysis_date=date(2024, 3, 15), first_dialysis_date_precision=precision)
    checked = check("sessions", VALID["sessions"])
    assert (checked.counts.new, checked.warnings.height) == (1, warned)


def test_lab_results_agree_across_units_but_not_across_signs(patient):
    def result(test, value, text, unit="mg/dL", qualifier=None):
        row = {"sampled_at": at(), "test": test, "value": value, "qualifier": qualifier}
        return row | {"original_text": text, "original_unit": unit}

    words = result("potassium", None, "haemolysed")
    upload("labs", result("creatinine", 9.1, "9.1"), result("crp", 5.0, "<5", "mg/L", "<"), words)
    assert statuses("labs", result("creatinine", 804 / 88.4, "804", "µmol/L"), words) == ["unchanged"] * 2
    others = (
        result("creatinine", 9.11, "9.11"),
        result("crp", 5.0, "5", "mg/L"),
        result("potassium", 5.0, "5"),
    )
    assert check("labs", *others).conflicts.select("stored", "incoming").rows() == [
        ("9.1", "9.11"),
        ("<5", "5"),
    ]
    assert statuses("labs", others[2], result("creatinine", None, "pending")) == ["filled", "unchanged"]
