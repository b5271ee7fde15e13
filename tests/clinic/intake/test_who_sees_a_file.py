"""A file may name anyone. Who may read it, and what the audit log then knows."""

from datetime import date

import pytest
from django.urls import reverse

from clinic import records
from clinic.accounts.actors import SYSTEM
from clinic.models import Patient, Reading, Upload
from tests.clinic.intake.conftest import Uploader
from tests.clinic.writing import add, at

pytestmark = pytest.mark.usefixtures("patient")

FILE = "patient_id,measured_at,sbp\nP1,2022-04-22 08:00,140\n"
WITH_STRANGER = FILE + "HARBOUR-7,2022-04-22 08:30,987\n"
LIST = "patient_id,birth_date\nNEW-1,1950-02-22\n"


@pytest.fixture
def stranger(other_unit):
    return Patient.objects.create(identifier="HARBOUR-7", unit=other_unit, birth_date=date(1950, 1, 1))


@pytest.fixture
def colleague(nephrologist, client_of):
    return client_of(nephrologist)


def all_there_is(client, uploader):
    """Everything that the client can get of the upload, by page, download or API."""
    pages = [uploader.url + page for page in ("", "columns/", "source/", "rejected/")]
    answers = [client.get(url, follow=True) for url in [*pages, f"/api/v1/uploads/{uploader.key}/"]]
    return "".join(answer.getvalue().decode() for answer in answers if answer.status_code == 200)


@pytest.fixture
def viewers(admin, client_of):
    """`viewers("P1")` is what "Who viewed this patient?" lists: each entry's user and subject."""
    browser = client_of(admin)

    def search(identifier):
        rows = browser.get(reverse("audit"), {"patient": identifier}).context["rows"]
        return {(str(entry.user), entry.subject) for entry, _ in rows}

    return search


def test_colleagues_see_only_the_counts_of_a_file_with_another_units_patient(
    uploader, stranger, colleague, nephrologist, other_unit
):
    uploader.drop(WITH_STRANGER)
    uploader.press(skip_rejected="on")
    assert uploader.upload.state == "stored"

    seen = all_there_is(colleague, uploader)
    assert "may hold patients of other units" in seen
    assert '"rejected":1' in seen
    assert not any(text in seen for text in ("HARBOUR-7", "2022-04-22 08:30", "source/", "rejected/"))
    assert "HARBOUR-7" in all_there_is(uploader.client, uploader)

    nephrologist.units.add(other_unit)
    assert "HARBOUR-7" in all_there_is(colleague, uploader)


def test_a_withheld_files_name_is_withheld_too(uploader, stranger, colleague):
    uploader.drop(WITH_STRANGER)
    uploader.press()
    Upload.objects.update(name="Test-Rowan.csv")

    for client, is_shown in ((colleague, False), (uploader.client, True)):
        for url in ("/uploads/", uploader.url, f"/api/v1/uploads/{uploader.key}/"):
            assert ("Test-Rowan" in client.get(url).text) == is_shown


def test_rows_that_were_left_out_unread_are_withheld_too(uploader, stranger, colleague):
    uploader.drop(
        "patient_id,sampled_at,test,value,unit,status\n"
        "P1,2022-04-22 08:00,albumin,40,g/L,final\nHARBOUR-7,2022-04-22 08:00,albumin,31,g/L,cancelled\n"
    )
    uploader.press()
    assert (uploader.upload.state, uploader.upload.report["rejected"]) == ("stored", 0)
    assert "HARBOUR-7" not in all_there_is(colleague, uploader)


def test_an_upload_closes_when_one_of_its_patients_moves_unit(uploader, patient, colleague, other_unit):
    uploader.drop(FILE)
    uploader.press()
    assert FILE in all_there_is(colleague, uploader)

    records.correct(patient, {"unit": other_unit.name}, SYSTEM, "Moved")
    assert all_there_is(colleague, uploader) == all_there_is(uploader.client, uploader) == ""
    assert colleague.get("/api/v1/uploads/").json()["results"] == []


def test_an_undone_list_closes_when_its_patient_is_added_in_another_unit(uploader, colleague, outsider):
    uploader.drop(LIST)
    uploader.press()
    uploader.press("undo")
    assert LIST in all_there_is(colleague, uploader)

    elsewhere = Uploader(outsider)
    elsewhere.drop(LIST)
    elsewhere.press()
    assert all_there_is(colleague, uploader) == ""


@pytest.mark.parametrize(
    ("content", "state", "identifier"),
    [
        (WITH_STRANGER, "ready", "HARBOUR-7"),
        (FILE.replace("2022-04-22", "never"), "ready|asking", "P1"),
        ("patient_id,taken,sbp\nP1,a,140\n", "asking", "P1"),
        ("who,what\nP1,140\n", "asking", "P1"),
    ],
)
def test_a_look_at_a_file_that_is_not_stored_is_audited(
    uploader, stranger, viewers, content, state, identifier
):
    uploader.drop(content)
    assert uploader.upload.state in state
    uploader.client.get(uploader.url + "source/")

    subjects = {subject for user, subject in viewers(identifier) if user == "nurse"}
    assert f"Upload {uploader.key}: source file" in subjects
    assert subjects & {f"Upload {uploader.key}", f"Upload {uploader.key}: columns"}


def test_the_log_follows_a_patient_whom_an_undo_removed_through_every_id(uploader, colleague, viewers):
    uploader.drop(LIST)
    uploader.press()
    uploader.press("undo")
    colleague.get(uploader.url + "source/")
    expected = {
        ("nurse", f"Patients: upload {uploader.key} undone"),
        ("nephrologist", f"Upload {uploader.key}: source file"),
    }
    assert expected <= viewers("NEW-1")

    again = add("patients", patient_id="NEW-1", birth_date=date(1950, 2, 22))
    records.correct(again, {"patient_id": "NEW-2"}, SYSTEM, "Mistyped")
    colleague.get(again.get_absolute_url())
    assert viewers("NEW-1") == viewers("NEW-2") > expected
    assert not expected & viewers("P1")


def test_the_log_follows_a_merge_and_its_undo(uploader, patient, colleague, viewers):
    double = add("patients", patient_id="P2", birth_date=patient.birth_date)
    uploader.drop(FILE.replace("P1", "P2"))
    uploader.press()
    colleague.get(double.get_absolute_url())
    before = viewers("P2")
    assert {user for user, _ in before} >= {"nurse", "nephrologist"}

    merge = records.merge(double, patient, SYSTEM, "Registered twice").record
    colleague.get(uploader.url + "source/")
    download = ("nephrologist", f"Upload {uploader.key}: source file")
    assert viewers("P2") == viewers("P1") >= before | {download}

    records.undo_merge(merge, SYSTEM)
    assert viewers("P2") >= before | {download}
    assert not before & viewers("P1")


def test_a_refused_undo_links_to_what_stands_in_its_way(uploader, patient, nurse):
    def refusal():
        page = uploader.press("undo").text
        assert uploader.upload.state == "stored"
        return page[page.index("cannot be undone") :].partition("</p>")[0]

    uploader.drop("patient_id,started_at,pre_sbp,uf_goal_ml\nP1,2024-03-04 08:00,150,2000\n")
    uploader.press()
    session = patient.sessions.get()
    add("readings", nurse, measured_at=at(30), sbp=90)
    assert "of patient P1 now holds 1 pressure" in refusal()
    assert f'href="/patients/{patient.pk}/sessions/{session.pk}/"' in refusal()

    answer = uploader.client.post(f"/api/v1/uploads/{uploader.key}/undo/").json()
    assert answer["link"] == f"/patients/{patient.pk}/sessions/{session.pk}/"

    records.remove(Reading.objects.get(), nurse, "Wrong patient")
    records.correct(session, {"pre_weight_kg": 70}, nurse, "Weighed")
    assert f'href="/patients/{patient.pk}/history/"' in refusal()
