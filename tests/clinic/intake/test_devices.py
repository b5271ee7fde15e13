"""BCM exports and machine logs."""

from datetime import date

import pytest

from clinic.models import BcmMeasurement, Patient, Reading, Session, Unit
from tests.clinic.intake.conftest import counts

pytestmark = pytest.mark.usefixtures("patient")

EXPORT = """Surname,Name,Date of birth,Sex,Date,Time,\
Weight [kg],OH [L],Rel. OH [%],ICW [L],BCM [kg],Z 5 kHz [Ohm],Phi 50 kHz [°]
TEST-ALDER,,03/14/1956,F,04/22/2022,06:40,70.5,-2.9,-20,24.0,30.1,612.3,4.9
TEST-ALDER,,03/14/1956,F,04/22/2022,06:42,70.5,1.4,9,17.0,20.2,598.0,4.8
"""


def test_an_export_keeps_its_spectrum_and_its_failed_measurement_is_flagged(load, patient):
    result = load("bcm", EXPORT.encode("cp1252"), "--patient", "P1")
    failed, repeated = patient.bcm.order_by("measured_at")
    assert (repeated.oh_l, repeated.cell_mass_kg, repeated.spectrum) == (
        1.4,
        20.2,
        {"z_5_khz": 598, "phi_50_khz": 4.8},
    )
    assert (failed.review, repeated.review) == ("flagged", "sound")
    assert "look failed: 1" in result["warnings"][0]["message"]


def test_a_match_on_name_and_birth_date_waits_for_confirmation(load, patient):
    assert "match patient P1" in load("bcm", EXPORT)["refusal"]
    assert not BcmMeasurement.objects.exists()
    load("bcm", EXPORT, "--confirm-matches")
    assert patient.bcm.count() == 2


@pytest.mark.parametrize(
    "change", [("03/14/1956", "03/15/1956"), ("03/14/1956", ""), ("03/14/1956", "1956"), ("ALDER", "ASH")]
)
def test_a_name_alone_matches_no_one_and_creates_no_one(load, change):
    assert "--patient" in load("bcm", EXPORT.replace(*change), "--confirm-matches")["refusal"]
    assert (Patient.objects.count(), BcmMeasurement.objects.count()) == (1, 0)


def test_namesakes_born_on_one_day_match_neither(load, unit):
    Patient.objects.create(identifier="P2", unit=unit, birth_date=date(1956, 3, 14), family_name="Test-Alder")
    assert "No one patient" in load("bcm", EXPORT, "--confirm-matches")["refusal"]


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (EXPORT.replace("1956", "1957"), "different date of birth"),
        (EXPORT.replace("TEST-ALDER", "TEST-ASH", 1), "holds 2 people"),
        ("patient_id,measured_at,oh_l\nP2,2022-04-22 06:40,1\n", "not the patient whom you named"),
    ],
    ids=["born", "two people", "ID"],
)
def test_naming_a_patient_does_not_give_them_someone_elses_rows(load, file, cause):
    assert cause in load("bcm", file, "--patient", "P1")["refusal"]


def log(*rows):
    return "patient_id,measured_at,sbp,dbp,blood_flow\n" + "".join(f"P1,2022-04-{row}\n" for row in rows)


def pressures():
    return list(Reading.objects.order_by("measured_at").values_list("sbp", flat=True))


def test_a_repeated_cuff_value_is_one_reading_and_every_row_keeps_its_machine_values(load):
    file = log("22 08:02,140,80,260", "22 08:00,140,80,250", "22 08:01,140,80,0", "22 08:01,140,80,0",
               "22 08:30,120,70,270", "22 09:00,120,70,280", "24 08:00,120,70,290")  # fmt: skip
    load("readings", file)
    assert pressures() == [140, None, None, 120, None, 120]
    assert list(Reading.objects.order_by("measured_at").values_list("blood_flow", flat=True)) == [
        250,
        0,
        260,
        270,
        280,
        290,
    ]
    assert counts(load("readings", file)) == (0, 7, 0, 0)


def test_a_chart_may_hold_the_same_pressure_twice(load):
    systolics = [140, 130, 130, 125, 120, 122]
    load("readings", log(*(f"22 {8 + hour:02}:00,{sbp},80,250" for hour, sbp in enumerate(systolics))))
    assert pressures() == systolics


def test_sessions_are_made_from_a_log_only_on_request_and_only_where_there_is_none(load):
    load("sessions", "patient_id,started_at,ended_at\nP1,2022-04-20 08:00,2022-04-20 12:00\n")
    file = log(
        "20 07:58,150,80,0",
        "20 12:00,140,80,250",
        "20 09:30,141,80,250",
        "22 08:00,130,80,250",
        "22 10:30,120,70,250",
    )
    assert "cannot use: 3. --create-sessions would make 1" in load("readings", file)["warnings"][0]["message"]
    assert Session.objects.count() == 1
    load("readings", file, "--create-sessions")
    made = Session.objects.latest("started_at")
    assert (Session.objects.count(), (made.ended_at - made.started_at).seconds) == (2, 150 * 60)


@pytest.mark.parametrize(
    ("local", "utc"),
    [
        ("00:30 01:00 01:30 01:00 01:30 02:00", "23:30 00:00 00:30 01:00 01:30 02:00"),
        ("01:50 01:20 02:00", "00:50 01:20 02:00"),
        ("00:30 01:10 01:40 02:00", "23:30 02:00"),
        ("02:00 01:40 01:10", "02:00"),
        ("01:40 01:10", ""),
    ],
)
def test_a_logs_order_places_the_hour_that_the_clocks_repeat(load, patient, local, utc):
    Unit.objects.update(time_zone="Europe/London")
    rows = "".join(f"P1,2022-10-30 {time},{100 + n}\n" for n, time in enumerate(local.split()))
    load("readings", f"patient_id,measured_at,sbp\n{rows}", "--skip-rejected")
    assert [f"{each.measured_at:%H:%M}" for each in patient.readings.order_by("sbp")] == utc.split()
