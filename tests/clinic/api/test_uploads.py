from datetime import date

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection

from clinic.models import AuditEntry, LabResult, Upload
from clinic.worker.runner import drain
from tests.clinic.api.client import api_of

HEADINGS = "patient_id,sampled_at,test,value,unit\n"
GOOD = "P1,2026-03-02 07:25,albumin,38,g/L\n"


@pytest.fixture
def api(nurse, patient, monkeypatch):
    # What follows from new records is tested with the worker.
    monkeypatch.setattr("clinic.jobs.staleness.mark", lambda *_: None)
    return api_of(nurse)


def send(api, rows, **fields):
    file = SimpleUploadedFile("labs.csv", (HEADINGS + rows).encode())
    return api.post("/api/v1/uploads/", {"file": file, "kind": "labs", **fields}, format="multipart")


def settled(api, response):
    assert response.status_code == 202, response.text
    drain()
    return api.get(f"/api/v1/uploads/{response.json()['id']}/").json()


def step(api, upload, name, **fields):
    return settled(api, api.post(f"/api/v1/uploads/{upload['id']}/{name}/", fields))


def test_a_file_is_checked_answered_accepted_and_undone(api, patient):
    upload = settled(api, send(api, "P1,03/04/2026 07:25,albumin,38,g/L\n"))
    assert [question["topic"] for question in upload["report"]["questions"]] == ["date_order"]

    upload = step(api, upload, "answer", date_order="dmy")
    assert (upload["state"], upload["report"]["new"], LabResult.objects.count()) == ("ready", 1, 0)
    assert AuditEntry.objects.filter(action="view", patients__patient=patient).exists()

    upload = step(api, upload, "accept", job=upload["job"]["id"])
    stored = LabResult.objects.get()
    assert (upload["state"], stored.value, stored.sampled_at.date()) == ("stored", 3.8, date(2026, 4, 3))

    assert step(api, upload, "undo")["state"] == "undone"
    assert not LabResult.objects.exists()


def test_an_upload_can_be_read_after_an_undo_has_removed_its_patients(api):
    file = SimpleUploadedFile("patients.csv", b"patient_id,birth_date\nNEW,1950-02-20\n")
    upload = settled(api, api.post("/api/v1/uploads/", {"file": file, "store": True}, format="multipart"))
    assert step(api, upload, "undo")["state"] == "undone"
    # A test never commits, which is when an audit of a removed patient would fail.
    connection.check_constraints()


def test_storing_at_once_stores_nothing_of_a_file_with_a_bad_row_unless_told(api):
    rows = GOOD + "P1,2026-03-02 07:25,potassium,68,mmol/L\n"
    upload = settled(api, send(api, rows, store=True))
    assert (upload["state"], upload["report"]["problems"][0]["row"]) == ("ready", 3)
    assert not LabResult.objects.exists()
    assert api.delete(f"/api/v1/uploads/{upload['id']}/").status_code == 204

    assert settled(api, send(api, rows, store=True, skip_rejected=True))["state"] == "stored"
    assert (LabResult.objects.count(), Upload.objects.count()) == (1, 1)


@pytest.mark.parametrize(
    ("fields", "at_fault"),
    [({"replace": True}, "replace"), ({"unit": "Harbour"}, "unit"), ({"dateorder": "dmy"}, "dateorder")],
)
def test_a_bad_request_keeps_no_file(api, other_unit, fields, at_fault):
    assert at_fault in send(api, GOOD, **fields).json()
    assert not Upload.objects.exists()
