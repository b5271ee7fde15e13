import csv
import io
from datetime import timedelta

import pytest
from django.core.files.storage import default_storage
from django.utils import timezone

from clinic import records
from clinic.intake import uploads
from clinic.models import AuditEntry, Correction, Job, ModelVersion, Reading, Stale, Upload
from clinic.records import storing
from tests.clinic.intake.conftest import Uploader, counts

pytestmark = pytest.mark.usefixtures("patient")

FILE = "patient_id,measured_at,sbp\nP1,2022-04-22 08:00,140\nP1,2022-04-22 08:30,130\n"
ONE_MORE = FILE + "P1,2022-04-22 09:00,120\n"
CHANGED = ONE_MORE.replace("130", "131")


def pressures():
    return list(Reading.objects.order_by("measured_at").values_list("sbp", flat=True))


def test_a_repeat_changes_nothing_and_a_conflict_is_replaced_only_on_request(load):
    assert counts(load("readings", FILE)) == (2, 0, 0, 0)
    assert counts(load("readings", FILE)) == (0, 2, 0, 0)
    assert counts(load("readings", ONE_MORE)) == (1, 2, 0, 0)
    result = load("readings", CHANGED)
    assert counts(result) == (0, 2, 1, 0)
    assert result["problems"] == [
        {"row": 3, "column": "sbp", "message": "131 conflicts with the stored 130."}
    ]
    assert not load("readings", CHANGED, "--skip-rejected")["refusal"]
    assert pressures() == [140, 130, 120]
    load("readings", CHANGED, "--replace")
    assert pressures() == [140, 131, 120]
    assert Correction.objects.get().old == {"sbp": 130}


def test_a_bad_file_or_a_dry_run_leaves_nothing_behind(load, django_capture_on_commit_callbacks):
    spoilt = ONE_MORE.replace("120", "1200")
    load("readings", "patient_id,measured_at\n")
    files = default_storage.listdir("uploads")
    with django_capture_on_commit_callbacks(execute=True):
        refused, tried = load("readings", spoilt), load("readings", FILE, "--dry-run")
    assert set(refused) == {
        "new",
        "unchanged",
        "conflicting",
        "rejected",
        "problems",
        "warnings",
        "columns",
        "tests",
        "refusal",
    }
    assert (counts(refused), counts(tried), tried["refusal"]) == ((2, 0, 0, 1), (2, 0, 0, 0), "")
    assert (pressures(), Upload.objects.count(), default_storage.listdir("uploads")) == ([], 1, files)
    load("readings", spoilt, "--skip-rejected")
    assert pressures() == [140, 130]


def test_an_import_killed_halfway_is_finished_by_the_next_command(load, monkeypatch):
    def die_on_the_second_chunk(*arguments, write=storing.write, **options):
        if Reading.objects.exists():
            raise KeyboardInterrupt
        return write(*arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(storing, "CHUNK_VALUES", 30)
        patch.setattr(storing, "write", die_on_the_second_chunk)
        load("readings", ONE_MORE)
    assert pressures() == [140]

    Job.objects.update(lease_until=timezone.now())
    load("outcomes", "patient_id,date,outcome\n")
    assert pressures() == [140, 130, 120]
    upload = Upload.objects.get(kind="readings")
    assert (upload.state, counts(upload.report)) == ("stored", (3, 0, 0, 0))


def test_undoing_restores_what_was_replaced_and_keeps_the_source(uploader, load):
    load("readings", FILE)
    page = uploader.drop(CHANGED).text
    assert all(shown in page for shown in ("P1, 2022-04-22 08:30", "130 mmHg", "131 mmHg"))
    uploader.press(conflicts="replace", reason="Cuff was loose")
    assert pressures() == [140, 131, 120]
    Stale.objects.all().delete()
    uploader.press("undo")
    assert pressures() == [140, 130]
    assert Stale.objects.exists()
    assert uploader.client.get(uploader.url + "source/").getvalue() == CHANGED.encode()
    assert AuditEntry.objects.filter(action="export", subject__contains="source file").exists()


@pytest.mark.parametrize("first_was", ["added", "replaced"])
def test_an_undo_waits_for_a_later_file_that_holds_the_same_rows(uploader, load, nurse, first_was):
    if first_was == "replaced":
        load("readings", FILE.replace("130", "131"))
    uploader.drop(FILE)
    uploader.press(conflicts="replace")
    later = Uploader(nurse)
    later.drop(ONE_MORE)
    later.press()
    load("readings", "patient_id,measured_at,sbp\nP1,2022-04-22 08:15,135\n")

    assert "holds some of the same rows" in uploader.press("undo").text
    assert pressures() == [140, 135, 130, 120]
    later.press("undo")
    uploader.press("undo")
    assert pressures() == ([135] if first_was == "added" else [140, 135, 131])


def test_an_undo_withdraws_only_the_personal_models_that_could_have_learnt_from_it(uploader, patient):
    def trained(status, patient=patient):
        blank = {"beats_baseline": True, "held_out": {}, "baseline": {}, "seconds": 0}
        ModelVersion.objects.create(family="hydration", patient=patient, status=status, **blank)

    trained("candidate")
    uploader.drop("patient_id,measured_at,oh_l\nP1,2022-04-22 08:00,2.1\n")
    uploader.press()
    trained("approved"), trained("candidate"), trained("approved", patient=None)
    uploader.press("undo")
    statuses = ModelVersion.objects.order_by("pk").values_list("status", flat=True)
    assert list(statuses) == ["candidate", "withdrawn", "withdrawn", "approved"]
    assert Stale.objects.filter(topic="hydration").exists()


def test_a_file_that_nobody_imported_is_discarded_after_a_week(
    uploader, load, django_capture_on_commit_callbacks
):
    load("readings", FILE)
    uploader.drop(ONE_MORE)
    abandoned = uploader.upload
    Upload.objects.update(created_at=timezone.now() - timedelta(days=8))
    uploader.drop(CHANGED)
    with django_capture_on_commit_callbacks(execute=True):
        uploads.discard_abandoned()
    assert sorted(Upload.objects.values_list("state", flat=True)) == ["ready", "stored"]
    assert not Upload.objects.filter(pk=abandoned.pk).exists()
    assert not default_storage.exists(abandoned.source.name)


def test_nothing_is_replaced_that_the_preview_did_not_show(uploader, load, nurse, unit):
    load("readings", FILE)
    uploader.drop(CHANGED)
    records.correct(Reading.objects.get(sbp=140), {"sbp": 145}, nurse, "Misread")
    uploader.press(conflicts="replace")
    assert (uploader.upload.state, uploader.upload.report["conflicting"]) == ("ready", 2)
    assert pressures() == [145, 130]


def test_rejected_rows_download_with_their_reasons_and_import_once_mended(uploader):
    uploader.drop(FILE + "P1,2022-04-22 09:00,=1+1\nP1,2022-04-22 09:30,110,5\n")
    download = uploader.client.get(uploader.url + "rejected/").getvalue().decode("utf-8-sig")
    headings, formula, _ = csv.reader(io.StringIO(download))
    assert headings == ["Source row", "Why rejected", "patient_id", "measured_at", "sbp"]
    assert formula == ["4", "sbp: “=1+1” is not a number.", "P1", "2022-04-22 09:00", "'=1+1"]
    uploader.drop(download.replace("'=1+1", "120"))
    assert counts(uploader.upload.report) == (1, 0, 0, 1)


def test_a_files_text_stays_text_on_the_page(uploader):
    page = uploader.drop("patient_id,birth_date,family_name,<i>y</i>\nA,1950,<b>x</b>,1\nB,<u>z</u>,=1+1,1\n")
    assert "&lt;b&gt;x" in page.text
    assert not any(
        tag in page.text + uploader.client.get(uploader.url + "columns/").text
        for tag in ("<b>", "<i>", "<u>")
    )


def test_an_upload_is_open_only_to_those_who_may_see_all_its_patients(
    uploader, nephrologist, outsider, other_unit
):
    def statuses(user):
        client = Uploader(user).client
        return {client.get(uploader.url + page).status_code for page in ("", "source/")}

    uploader.drop(FILE)
    assert statuses(nephrologist) == {404}
    uploader.press()
    assert (statuses(nephrologist), statuses(outsider)) == ({200}, {404})

    uploader.upload.author.units.add(other_unit)
    uploader.drop("patient_id,birth_date,unit\nH1,1950,Harbour\n")
    uploader.press()
    assert (uploader.upload.state, statuses(nephrologist)) == ("stored", {404})


def test_another_units_patient_is_no_patient(outsider):
    uploader = Uploader(outsider)
    assert "No patient has this ID" in uploader.drop(FILE).text


def test_staff_cannot_upload_dry_weights(uploader):
    assert "Only a nephrologist" in uploader.drop("patient_id,set_on,dry_weight_kg\nP1,2022-04-22,70\n").text
