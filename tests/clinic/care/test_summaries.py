from datetime import date

import pytest

from clinic import records
from clinic.care import summaries
from clinic.models import BcmMeasurement, Patient, Summary, UnitMonth
from clinic.worker import runner
from tests.clinic.ward_records import at, finished, lab, opened, person, summarise, thrice_weekly
from tests.clinic.ward_records import set_clock as set_clock


def measure(patient, moment, oh_l, **values):
    BcmMeasurement.objects.create(patient=patient, measured_at=moment, oh_l=oh_l, ecw_l=20, **values)


def test_the_last_twelve_sessions_stand_beside_the_twelve_before(unit):
    patient = thrice_weekly(person(unit, "Ash", dry=69.5), [85, 89, 90, None, 120, *[125] * 7, 80], weeks=9)
    opened(patient, at(0), pre_sbp=60)
    summary = summarise(patient)
    assert (summary.sessions, summary.cuff_sessions, summary.nadir_sessions, summary.fall_sessions) == (
        12,
        11,
        2,
        4,
    )
    assert (summary.earlier["sessions"], summary.earlier["nadir_sessions"]) == (12, 1)
    assert (summary.pre_sbp, summary.gain_kg, summary.over_dry_weight_kg) == (140, 2, 0.5)
    assert summary.uf_rate == pytest.approx(2000 / 4 / 69.5)
    assert summary.last_session_on == date(2026, 1, 12)


def test_a_gap_in_the_record_gives_no_gain(patient):
    finished(patient, at(20))
    finished(patient, at(4), pre_weight_kg=74)
    finished(patient, at(2), pre_weight_kg=71)
    assert summarise(patient).trail["gain_kg"] == [None, None, 1]


def test_a_child_is_judged_by_a_childs_limits(unit):
    child = person(unit, "Fir", born=date(2020, 6, 1), dry=20)
    finished(child, at(4), nadir=81, pre_sbp=100, uf_removed_ml=1000)
    finished(child, at(2), nadir=79, pre_sbp=100, uf_removed_ml=1020)
    summary = summarise(child)
    assert (summary.nadir_sessions, summary.fast_sessions) == (1, 1)


def test_overload_is_judged_by_a_sound_measurement_from_before_dialysis(patient):
    finished(patient, at(2))
    measure(patient, at(2, 6, 50), 4.0)
    measure(patient, at(2, 9), 3.0)
    measure(patient, at(2, 11, 30), 2.0)
    measure(patient, at(1), -3.0, review="flagged")
    summary = summarise(patient)
    assert (summary.oh_l, summary.oh_percent, summary.last_bcm_on) == (4, 20, date(2026, 1, 12))


def test_without_a_session_the_days_first_measurement_counts(patient):
    measure(patient, at(2, 8), 4.0)
    measure(patient, at(2, 12), 1.0)
    assert summarise(patient).oh_l == 4


def test_labs_are_from_before_dialysis_and_adequacy_is_worked_out(patient):
    finished(patient, at(5), uf_removed_ml=2500)
    lab(patient, "potassium", 6.4, at(5), timing="pre")
    lab(patient, "potassium", 3.2, at(5, 11), timing="post")
    lab(patient, "potassium", None, at(2), original_text="haemolysed")
    lab(patient, "bun", 80, at(5), timing="pre")
    lab(patient, "bun", 24, at(5, 11), timing="post")
    labs = summarise(patient).labs
    assert (labs["potassium"]["value"], labs["potassium"]["day"]) == (6.4, "2026-01-09")
    assert (labs["ktv"]["value"], labs["ktv"]["calculated"]) == (pytest.approx(1.422, abs=5e-4), True)
    lab(patient, "ktv", 1.1, at(5))
    assert summarise(patient).labs["ktv"]["value"] == 1.1


@pytest.mark.parametrize(
    ("sessions", "week"),
    [
        pytest.param(
            [(2, 7), (5, 7), (7, 7), (9, 7), (12, 7), (14, 7), (16, 7), (1, 18)], "m-m-m--", id="an extra"
        ),
        pytest.param(
            [(2, 7), (7, 7), (9, 7), (12, 7), (14, 7), (16, 7), (19, 7)], "m-m-m--", id="one missed"
        ),
        pytest.param([(1, 12), (22, 12), (25, 12), (29, 12), (32, 12)], "-a---a-", id="back from a holiday"),
        pytest.param([(2, 22), (9, 22), (16, 7)], "e------", id="moved to the evening"),
        pytest.param([(1, 7)], "-m-----", id="new"),
        pytest.param([(30, 7), (37, 7)], "", id="long gone"),
    ],
)
def test_the_week_is_inferred_from_recent_sessions(patient, sessions, week):
    for days_ago, hour in sessions:
        finished(patient, at(days_ago, hour))
    summarise(patient)
    assert patient.schedule.week == week


def test_a_units_months_count_each_patient_once_and_follow_one_who_moves(unit, other_unit):
    ash, elm = thrice_weekly(person(unit, "Ash"), [80]), thrice_weekly(person(unit, "Elm"), [80, 80])
    measure(ash, at(10), 1.0)
    measure(ash, at(3), 4.0)
    lab(ash, "ktv", 1.3)
    lab(ash, "urr", 60)
    lab(elm, "urr", 60)
    summarise(ash)
    january = UnitMonth.objects.filter(month=date(2026, 1, 1)).order_by("unit")
    counts = (
        "sessions nadir_sessions measured_patients overloaded_patients dosed_patients underdosed_patients"
    )
    assert list(january.values_list(*counts.split())) == [(10, 3, 1, 1, 2, 1)]
    elm.unit = other_unit
    elm.save()
    summarise(elm)
    assert list(january.values_list(*counts.split())) == [(5, 1, 1, 1, 1, 0), (5, 2, 0, 0, 1, 1)]


def test_a_patient_removed_during_a_refresh_does_not_fail_it(unit, patient):
    write = summaries.refresh(Patient.objects.filter(pk=patient.pk), unit.time_zone)
    patient.delete()
    write()
    assert not Summary.objects.exists()


def test_the_worker_follows_a_new_record(unit, patient, nurse):
    records.add("sessions", {"patient_id": "P1", "started_at": at(2), "ended_at": at(2, 11)}, nurse, unit)
    runner.drain(arguments__topic="summaries")
    assert Summary.objects.get().sessions == 1
