"""An import that runs out of room, and what may be done with its records until it is whole."""

import io
import resource
from contextlib import contextmanager
from datetime import date, timedelta

import pytest
from django.core.files.base import ContentFile
from django.core.management import CommandError, call_command
from django.db import connection
from django.urls import reverse
from django.utils import timezone

from clinic import exporting, records
from clinic.accounts.actors import SYSTEM
from clinic.intake import uploads
from clinic.intake.files.answers import Answers, Decision
from clinic.jobs import queue, staleness
from clinic.modelling import training
from clinic.modelling.requests import TrainingRequest
from clinic.models import Job, Lane, Patient, Reading, Stale, Unit, Upload
from clinic.records import storing
from clinic.refusal import Refusal
from clinic.worker import refresh, runner
from tests.clinic import live_ward
from tests.clinic.writing import at

pytestmark = pytest.mark.usefixtures("patient")


def send(rows):
    lines = [
        "patient_id,measured_at,sbp",
        *(f"P1,{at(30 * row):%F %R}Z,{100 + row % 50}" for row in range(rows)),
    ]
    file = ContentFile("\n".join(lines).encode(), "readings.csv")
    return uploads.receive(file, SYSTEM, Unit.first(), Answers(kind="readings"), Decision())


def run_now(upload):
    Job.objects.filter(pk=upload.job_id).update(lease_until=timezone.now() - timedelta(seconds=1))
    runner.run(upload.job_id)
    upload.refresh_from_db()


@contextmanager
def few_more_pages():
    with connection.cursor() as cursor:
        [(pages,)], [(free,)] = (
            cursor.execute(f"PRAGMA {name}_count").fetchall() for name in ("page", "freelist")
        )
        # Pages that earlier tests left free would be used first.
        cursor.execute(f"CREATE TABLE ballast AS SELECT zeroblob({free} * 4096)")
        cursor.execute(f"PRAGMA max_page_count = {pages + 60}")
        try:
            yield
        finally:
            cursor.execute("PRAGMA max_page_count = 1073741823")
            cursor.execute("DROP TABLE ballast")


@contextmanager
def small_files():
    connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (700_000, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextmanager
def server_says_full():
    """A test cannot fill the server's disk, so the server raises the error that it would."""
    full = "BEGIN RAISE EXCEPTION USING ERRCODE = 'disk_full'; END"
    with connection.cursor() as cursor:
        cursor.execute(f"CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$ {full} $$")
        cursor.execute(
            "CREATE TRIGGER no_room BEFORE INSERT ON clinic_reading FOR EACH ROW "
            f"WHEN (NEW.measured_at > '{at(30 * 3000)}') EXECUTE FUNCTION no_room()"
        )
        try:
            yield
        finally:
            cursor.execute("DROP FUNCTION no_room CASCADE")


FULL_DISKS = {"sqlite": [few_more_pages, small_files], "postgresql": [server_says_full]}


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("full_disk", FULL_DISKS[connection.vendor])
def test_an_import_waits_for_room_and_goes_on_by_itself(full_disk, monkeypatch, admin, client_of):
    monkeypatch.setattr(storing, "CHUNK_VALUES", 25_000)
    monkeypatch.setattr(queue, "MAX_ATTEMPTS", 1)
    upload, browser = send(8000), client_of(admin)

    with full_disk():
        run_now(upload)
        run_now(upload)
    assert 0 < Reading.objects.count() < 8000
    assert (upload.job.state, upload.job.step) == ("queued", queue.WAITING_FOR_ROOM)
    status = browser.get(reverse("status")).text
    assert "The disk has had no room" in status
    assert "is only partly imported" in status

    run_now(upload)
    assert (upload.state, upload.report["new"], Reading.objects.count()) == ("stored", 8000, 8000)
    status = browser.get(reverse("status")).text
    assert "no room" not in status
    assert "partly" not in status


@pytest.fixture(params=["running", "queued", "failed"])
def half_stored(request, monkeypatch):
    """An upload with one of its four rows stored, and its job in each state."""

    def die_on_the_second_chunk(*arguments, write=storing.write, **options):
        if Reading.objects.exists():
            raise KeyboardInterrupt
        return write(*arguments, **options)

    upload = send(4)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(storing, "CHUNK_VALUES", 30)
        patch.setattr(storing, "write", die_on_the_second_chunk)
        runner.run(upload.job_id)

    later = timezone.now() + timedelta(hours=1)
    Job.objects.filter(pk=upload.job_id).update(state=request.param, lease_until=later)
    return Upload.objects.get(pk=upload.pk)


def finish(upload):
    uploads.try_again(upload, SYSTEM)
    upload.refresh_from_db()
    run_now(upload)
    assert upload.state == "stored"


def test_half_a_file_is_not_exported(half_stored, nurse, client_of, unit):
    other = Patient.objects.create(identifier="P2", unit=unit, birth_date=date(1950, 1, 1))
    named = f"Upload {half_stored.pk} "

    with pytest.raises(CommandError, match=named):
        call_command("export_data", "readings", stdout=io.StringIO())
    assert named in client_of(nurse).get("/exports/readings.csv", follow=True).text
    call_command("export_data", "readings", patient=other.identifier, stdout=io.StringIO())

    finish(half_stored)
    assert client_of(nurse).get("/exports/readings.csv").getvalue().count(b"P1,") == 4


def test_an_export_breaks_off_if_an_upload_overtakes_it():
    run_now(send(1))
    chunks = exporting.csv_chunks("readings", Patient.objects.all(), SYSTEM)
    next(chunks)
    run_now(send(4))
    with pytest.raises(Refusal, match="is changing"):
        next(chunks)


def test_nothing_trains_on_half_a_file(half_stored, monkeypatch):
    def read():
        return training._whole_history(TrainingRequest("idh-live"), lambda *_: None)

    if half_stored.has_stalled:
        with pytest.raises(Refusal, match="stopped partway"):
            read()
    else:
        monkeypatch.setattr(training.time, "sleep", lambda seconds: finish(half_stored))
        assert read().readings.height == 4


def test_predictions_wait_for_the_whole_file_and_live_scoring_does_not(
    half_stored, patient, unit, monkeypatch
):
    live_ward.approve_model()
    live_ward.open_session(patient)
    live_ward.device(unit)([live_ward.reading(50, sbp=150), live_ward.reading(1, sbp=120)])
    runner.drain(lane=Lane.LIVE)
    assert patient.predictions.get(family="idh-live", is_current=True).value > 0

    seen = []

    def predict(patients, zone):
        seen.append(Reading.objects.filter(upload=half_stored).count())
        return lambda: None

    monkeypatch.setitem(refresh.REFRESHERS, "idh-pre", predict)
    Stale.objects.create(patient=patient, topic="idh-pre")
    staleness.queue_refresh("idh-pre")
    runner.drain(arguments__topic="idh-pre")
    assert seen == []

    finish(half_stored)
    runner.drain(arguments__topic="idh-pre")
    assert seen == [4]


def test_a_refresh_that_an_upload_overtakes_stores_nothing(patient, monkeypatch):
    stored = []

    def predict(patients, zone):
        run_now(send(2))
        return lambda: stored.append(zone)

    monkeypatch.setitem(refresh.REFRESHERS, "idh-pre", predict)
    Stale.objects.create(patient=patient, topic="idh-pre")
    staleness.queue_refresh("idh-pre")
    runner.run(runner.next_due(arguments__topic="idh-pre"))
    assert (stored, Stale.objects.filter(topic="idh-pre").exists()) == ([], True)


def test_status_tells_of_half_a_file_unless_a_worker_is_at_it(half_stored, admin, client_of):
    status = client_of(admin).get(reverse("status")).text
    assert ("only partly imported" in status) == (half_stored.job.state != "running")
    assert ("must finish it or undo it" in status) == (half_stored.job.state == "failed")


def test_patients_are_not_merged_with_half_a_file(half_stored, patient, unit):
    other = Patient.objects.create(identifier="P2", unit=unit, birth_date=patient.birth_date)
    with pytest.raises(Refusal, match=f"Upload {half_stored.pk} "):
        records.merge(other, patient, SYSTEM, "One person")


def test_clinicians_are_told_where_they_work(half_stored, patient, nephrologist, outsider, client_of):
    for url in ("/today/", reverse("fluid-round"), patient.get_absolute_url(), "/uploads/"):
        page = client_of(nephrologist).get(url).text
        assert (f"Finish or undo upload {half_stored.pk}" in page) == half_stored.has_stalled
    assert "Finish or undo" not in client_of(outsider).get("/today/").text


@pytest.mark.parametrize("half_stored", ["failed"], indirect=True)
@pytest.mark.parametrize("way", ["api", "command"])
@pytest.mark.parametrize(("step", "state", "readings"), [("retry", "stored", 4), ("undo", "undone", 0)])
def test_a_program_has_a_way_out(half_stored, nurse, client_of, way, step, state, readings):
    client, url = client_of(nurse), f"/api/v1/uploads/{half_stored.pk}/"
    assert client.get(url).json().items() >= {"has_stalled": True, "is_half_done": True}.items()

    if way == "api":
        assert client.post(f"{url}{step}/").status_code == 202
        runner.drain(kind=queue.STORE)
    else:
        call_command("finish_upload", half_stored.pk, undo=step == "undo", stdout=io.StringIO())

    assert client.get(url).json().items() >= {"state": state, "is_half_done": False}.items()
    assert Reading.objects.count() == readings
    with pytest.raises(CommandError, match="has not stopped"):
        call_command("finish_upload", half_stored.pk, undo=True)


@pytest.mark.parametrize("half_stored", ["failed"], indirect=True)
@pytest.mark.parametrize("way", ["api", "command"])
def test_a_program_can_give_up_an_undo_that_has_stalled(half_stored, nurse, client_of, way):
    uploads.undo(half_stored, SYSTEM)
    Job.objects.filter(kind=queue.STORE).update(state="failed")

    if way == "api":
        client_of(nurse).post(f"/api/v1/uploads/{half_stored.pk}/keep/")
        runner.drain(kind=queue.STORE)
    else:
        call_command("finish_upload", half_stored.pk, keep=True, stdout=io.StringIO())
    assert (Upload.objects.get().state, Reading.objects.count()) == ("stored", 4)
