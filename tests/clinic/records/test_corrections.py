from datetime import date

import pytest

from clinic import records
from clinic.models import Patient
from tests.clinic.writing import add, at


@pytest.fixture
def session(patient):
    return add("sessions", started_at=at(), pre_weight_kg=72.5, pre_sbp=140, pre_dbp=80)


def test_overwriting_needs_a_reason_and_filling_does_not(session, nurse):
    with pytest.raises(records.Invalid, match="Give a reason"):
        records.correct(session, {"pre_weight_kg": 75.2}, nurse, " ")
    assert records.correct(session, {"pre_pulse": 70}, nurse).status == "filled"
    assert records.correct(session, {"pre_pulse": 70}, nurse).status == "unchanged"
    saved = records.correct(session, {"pre_weight_kg": None, "started_at": at(5)}, nurse, "Wrong chair")
    assert (saved.record.pre_weight_kg, saved.record.started_at, saved.record.pre_pulse) == (None, at(5), 70)
    correction = session.patient.corrections.get(action="corrected")
    assert correction.old == {"pre_weight_kg": 72.5, "started_at": at().isoformat()}
    assert (correction.author, correction.reason) == (nurse, "Wrong chair")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"pre_sbp": 70}, "below systolic"),
        ({"started_at": None}, "required"),
        ({"started_at": at(days=2)}, "Another record"),
        ({"started_at": at(-60, 2), "ended_at": at(60, 2)}, "overlaps"),
    ],
)
def test_a_correction_obeys_the_rules(session, nurse, changes, cause):
    add("sessions", started_at=at(days=2))
    with pytest.raises(records.Invalid, match=cause):
        records.correct(session, changes, nurse, "Typing slip")
    assert not session.patient.corrections.exists()


def test_the_second_of_two_editors_is_told(session, nurse, nephrologist):
    seen = records.fingerprint(session)
    records.correct(session, {"pre_sbp": 150}, nurse, "Misread", seen)
    with pytest.raises(records.StaleEdit):
        records.correct(session, {"pre_sbp": 160}, nephrologist, "Misread", seen)
    with pytest.raises(records.StaleEdit):
        records.remove(session, nephrologist, "Misread", seen)
    assert session.patient.sessions.get().pre_sbp == 150


def test_another_unit_can_neither_correct_nor_take_a_patient(session, outsider, nurse):
    with pytest.raises(records.StaleEdit):
        records.correct(session, {"pre_sbp": 150}, outsider, "Misread")
    with pytest.raises(records.Invalid, match="Unit must be one of"):
        records.correct(session.patient, {"unit": "Harbour"}, nurse, "Moved")


def test_a_patients_identity_can_be_corrected(patient, nurse):
    add("patients", patient_id="P2", birth_date=date(1950, 1, 1))
    Patient.objects.update(birth_date_precision="year")
    with pytest.raises(records.Invalid, match="not available"):
        records.correct(patient, {"patient_id": "P2"}, nurse, "Renumbered")
    found = records.correct(
        patient, {"patient_id": "P3", "birth_date": date(1965, 3, 14)}, nurse, "Slip"
    ).record
    assert (found.identifier, found.birth_date, found.birth_date_precision) == (
        "P3",
        date(1965, 3, 14),
        "day",
    )


def test_a_corrected_lab_result_loses_the_old_sign(patient, nurse):
    result = add("labs", sampled_at=at(), test="crp", value=5, qualifier="<", original_text="<5")
    found = records.correct(result, {"value": 50}, nurse, "Misread").record
    assert (found.value, found.qualifier, found.original_text) == (50, "", "")


def test_a_removed_record_stays_in_the_history(session, nurse):
    patient = session.patient
    records.remove(session, nurse, "Wrong patient")
    assert not patient.sessions.exists()
    assert patient.corrections.get(action="removed").old["pre_weight_kg"] == 72.5


def test_adding_other_values_for_a_stored_record_is_a_conflict(session):
    with pytest.raises(records.Conflict, match=r"already on record, as 72\.5") as conflict:
        add("sessions", started_at=at(), pre_weight_kg=73)
    assert conflict.value.record == session


def test_a_repeat_flags_the_failed_measurement_and_a_persons_decision_stands(patient, nurse):
    failed = add("bcm", measured_at=at(), oh_l=-2.1, icw_l=27)
    assert failed.review == "sound"
    repeat = add("bcm", measured_at=at(2), oh_l=1.4, icw_l=19)
    assert list(patient.bcm.usable()) == [repeat]
    records.remove(repeat, nurse, "Wrong patient")
    assert list(patient.bcm.usable()) == [failed]
    add("bcm", measured_at=at(2), oh_l=1.4, icw_l=19)
    records.review_bcm(failed, True, nurse)
    add("bcm", measured_at=at(4), oh_l=1.5, icw_l=19)
    assert patient.bcm.usable().count() == 3
    assert patient.corrections.get(action="reviewed").old == {"review": "flagged"}
