import pytest

from clinic import records
from clinic.accounts.actors import SYSTEM
from clinic.intake import uploads
from clinic.models import DryWeight, Patient, Schedule, Upload
from clinic.refusal import Refusal
from clinic.worker import runner
from tests.clinic.intake.conftest import Uploader, counts
from tests.clinic.ward_records import rows
from tests.clinic.web.filling import opened
from tests.furnished import stopped_clock

HEADINGS = "MRN,Surname,DOB,Dialysis days,Shift,Chair,Dry weight (kg)\n"
LIST = HEADINGS + "A1,Ash,1950-02-20,MWF,AM,4,70.5\nB2,Beech,1961-05-21,TTS,Afternoon,B2,\n"


def schedules():
    return {each.patient.identifier: (each.set_week, each.chair) for each in Schedule.objects.all()}


def undo_latest():
    records.undo(Upload.objects.filter(state="stored").latest("pk"), SYSTEM)


@pytest.fixture
def wednesday_morning():
    with stopped_clock():
        yield


def test_a_list_fills_today_on_the_first_morning_and_is_taken_back(
    wednesday_morning, nephrologist, client_of
):
    uploader = Uploader(nephrologist)
    uploader.drop(LIST)
    uploader.press()
    assert schedules() == {"A1": ("m-m-m--", "4"), "B2": ("-a-a-a-", "B2")}

    line = rows(client_of(nephrologist).get("/today/"))["Ash"]
    assert "Chair 4" in line
    assert "70.5" in line

    undo_latest()
    assert (Patient.objects.count(), DryWeight.objects.count(), schedules()) == (0, 0, {})


def test_a_list_fills_in_known_patients_once(load, patient):
    listed = HEADINGS + "P1,,1956-03-14,Mo Mi Fr,3,7,61\n"
    assert counts(load("patients", listed)) == (1, 0, 0, 0)
    assert (schedules(), patient.dry_weights.get().dry_weight_kg) == ({"P1": ("e-e-e--", "7")}, 61)

    undo_latest()
    assert (schedules(), patient.dry_weights.count()) == ({"P1": (None, "")}, 0)
    load("patients", listed)
    assert counts(load("patients", listed)) == (0, 1, 0, 0)
    assert counts(load("patients", "id,dob,days\nP1,1956-03-14,MWF\n")) == (0, 1, 0, 0)


@pytest.mark.parametrize("cells", ["TTS,,,", "MWF,morning,,", ",,9,", ",,,60"])
def test_what_was_set_by_hand_is_a_conflict(load, patient, nurse, client_of, cells):
    form = opened(client_of(nurse), f"/patients/{patient.pk}/schedule/")
    form.send(monday="e", wednesday="e", friday="e", chair="7")
    patient.dry_weights.create(set_on="2025-12-01", dry_weight_kg=61)

    def in_force():
        return schedules()["P1"], patient.dry_weights.latest("set_on").dry_weight_kg

    listed = f"{HEADINGS}P1,,1956-03-14,{cells}\n"
    assert load("patients", listed)["conflicting"] == 1
    assert in_force() == (("e-e-e--", "7"), 61)

    load("patients", listed, "--replace")
    assert in_force() != (("e-e-e--", "7"), 61)
    undo_latest()
    assert in_force() == (("e-e-e--", "7"), 61)


def test_a_schedule_changed_by_hand_since_holds_up_the_undo(load, nurse, client_of):
    load("patients", LIST)
    opened(client_of(nurse), f"/patients/{Patient.objects.get(identifier='A1').pk}/schedule/").send(chair="5")
    with pytest.raises(Refusal, match="changed afterwards"):
        undo_latest()
    assert schedules()["A1"] == ("m-m-m--", "5")


def test_staff_cannot_set_a_dry_weight_by_a_list(uploader):
    assert "Only a nephrologist can set a dry weight" in uploader.drop(LIST).text
    assert (uploader.upload.report["new"], uploader.upload.report["rejected"]) == (1, 1)


def test_doubtful_days_and_impossible_values_are_rejected(load):
    result = load(
        "patients", HEADINGS + f"A,,1950-02-20,MTF,AM,,\nB,,1950-02-20,,,{'x' * 21},\nC,,1950-02-20,,,,705\n"
    )
    assert [each["column"] for each in result["problems"]] == ["Dialysis days", "Chair", "Dry weight (kg)"]
    assert "Mon/Tue/Fri or Mon/Thu/Fri" in result["problems"][0]["message"]


def test_a_file_under_a_retired_id_reaches_the_survivor(load, patient):
    double = Patient.objects.create(identifier="P2", unit=patient.unit, birth_date=patient.birth_date)
    made = records.merge(double, patient, SYSTEM, "Registered twice").record

    assert counts(load("bcm", "id,date,oh\nP2,2025-03-20 08:00,2\n")) == (1, 0, 0, 0)
    assert counts(load("bcm", "date,oh\n2025-03-21 08:00,2\n", "--patient", "P2")) == (1, 0, 0, 0)
    assert patient.bcm.count() == 2
    assert list(Upload.objects.earliest("pk").units.all()) == [patient.unit]

    records_added, files = records.undo_merge(made, SYSTEM).questions
    assert "BCM measurements: 2" in records_added
    assert "one patient (2)" in files


def test_a_fluid_review_holds_up_the_undo(load, nephrologist):
    load("patients", LIST)
    reviewed = Patient.objects.get(identifier="B2")
    reviewed.fluid_reviews.create(author=nephrologist, note="No oedema")
    with pytest.raises(Refusal, match="B2 has since been reviewed") as refused:
        undo_latest()
    assert refused.value.link.url == reviewed.get_absolute_url()


def test_a_week_that_was_set_with_no_history_holds_up_the_undo(load):
    """As 0.1.0 set them."""
    load("patients", "id,dob\nA1,1950-02-20\n")
    Schedule.objects.update_or_create(patient=Patient.objects.get(), defaults={"set_week": "m-m-m--"})
    with pytest.raises(Refusal, match="A1 has since been given a schedule"):
        undo_latest()


@pytest.mark.parametrize(
    ("first", "later"),
    [(",,,61", ",,,61"), (",,,61", ",,7,61"), ("MWF,1,,", "MWF,1,,61")],
    ids=["the dry weight", "and gives a chair", "the days, and gives a dry weight"],
)
def test_a_list_stays_while_a_later_one_repeats(load, patient, first, later):
    for cells in (first, later):
        load("patients", f"{HEADINGS}P1,,1956-03-14,{cells}\n")
    earlier = Upload.objects.earliest("pk")
    with pytest.raises(Refusal, match="Undo th"):
        records.undo(earlier, SYSTEM)

    uploads.undo(Upload.objects.latest("pk"), SYSTEM)
    runner.drain(kind="store")
    records.undo(earlier, SYSTEM)
    assert not patient.dry_weights.exists()
