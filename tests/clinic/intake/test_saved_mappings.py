import pytest

from clinic.models import Patient, Session
from tests.clinic.intake.conftest import Uploader, counts

pytestmark = pytest.mark.usefixtures("patient")


def sheet(day, goal="2,5"):
    return f"Nummer;Beginn;Ziel\nP1;{day} 08:00;{goal}\n"


@pytest.fixture
def mapped(uploader):
    uploader.drop(sheet("03/04/2022"))
    uploader.answer(kind="sessions")
    uploader.answer({"Nummer": "patient_id", "Beginn": "started_at", "Ziel": "uf_goal_ml|L"})
    assert uploader.questions() == {"date_order"}
    uploader.answer(date_order="dmy")
    uploader.press()
    return uploader


def latest():
    session = Session.objects.latest("pk")
    return session.started_at.date().isoformat(), session.uf_goal_ml


def test_the_next_file_needs_no_answers_and_shows_those_it_rests_on(mapped):
    page = mapped.drop(sheet("05/04/2022"))
    assert "is 5 April 2022" in page.text
    mapped.press()
    assert latest() == ("2022-04-05", 2500)


def test_the_command_uses_a_saved_mapping_and_says_so(mapped, load):
    result = load("sessions", sheet("05/04/2022"))
    assert latest() == ("2022-04-05", 2500)
    assert any("is 5 April 2022" in warning["message"] for warning in result["warnings"])


def test_a_file_that_shows_another_order_is_believed_and_the_answer_is_dropped(mapped, load):
    load("sessions", sheet("04/22/2022"))
    assert latest() == ("2022-04-22", 2500)
    assert "--date-order" in load("sessions", sheet("05/04/2022"))["refusal"]


def test_a_remembered_unit_is_not_forced_on_values_that_cannot_be_in_it(mapped, load):
    assert "In which unit" in load("sessions", sheet("22/04/2022", goal="2500"))["refusal"]


def test_undoing_an_upload_forgets_its_answers(mapped):
    mapped.press("undo")
    mapped.drop(sheet("05/04/2022"))
    assert "kind" in mapped.questions()


def test_another_unit_answers_for_itself(mapped, outsider):
    other = Uploader(outsider)
    other.drop(sheet("05/04/2022"))
    assert "kind" in other.questions()


def test_euvolems_own_headings_tell_a_script_nothing_about_their_source(uploader, load):
    file = "patient_id,started_at\nP1,{} 08:00\n"
    uploader.drop(file.format("03/04/2022"))
    uploader.answer(date_order="dmy")
    uploader.press()
    assert "--date-order" in load("sessions", file.format("05/04/2022"))["refusal"]


def test_the_patient_is_never_remembered(uploader, patient):
    file = "Date,Time,OH [L]\n2022-04-22,06:40,1.2\n"
    uploader.drop(file, f"/uploads/?patient={patient.pk}")
    uploader.press()
    assert counts(uploader.upload.report) == (1, 0, 0, 0)
    uploader.drop(file.replace("04-22", "05-22"))
    assert uploader.questions() == {"patient"}


def test_m_is_not_taken_for_male_where_it_may_stand_for_mujer(uploader, load):
    def sexes():
        return dict(Patient.objects.exclude(identifier="P1").values_list("identifier", "sex"))

    headings = "NHC;Fecha de nacimiento;Sexo\n"
    result = load("patients", headings + "1;1950;H\n2;1951;M\n", "--skip-rejected")
    assert "“M” could be male or female" in result["problems"][1]["message"]
    assert sexes() == {}
    uploader.drop(headings + "1;1950;H\n2;1951;M\n")
    uploader.answer({"Sex: “H”": "M", "Sex: “M”": "F"})
    uploader.press()
    load("patients", headings + "3;1952;M\n")
    load("patients", headings + "4;1953;M\n5;1954;F\n")
    load("patients", "patient_id,birth_date,Sexe\n6,1955,H\n7,1956,F\n")
    assert sexes() == {"1": "M", "2": "F", "3": "F", "4": "M", "5": "F", "6": "M", "7": "F"}
