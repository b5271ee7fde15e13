"""A job takes effect once, whatever happens to its messages and workers."""

import logging
from datetime import timedelta

import pytest
from django.db import transaction
from django.utils import timezone

from clinic.jobs import broker, queue, staleness
from clinic.logs import PrivateFormatter
from clinic.models import Job, Lane, Unit
from clinic.refusal import Refusal
from clinic.worker import runner, schedule
from clinic.worker.tasks import run_job
from tests.clinic import live_ward

pytestmark = pytest.mark.django_db

PRIVATE = "Test-Alder weighs 70.5"


def add_unit(attempt):
    return lambda: {"unit": Unit.objects.create(name=f"by attempt {attempt.number}", time_zone="UTC").pk}


def crash(attempt):
    raise ValueError(PRIVATE)


def refuse(attempt):
    raise Refusal("It needs 30 deaths.")


@pytest.fixture
def enqueue(monkeypatch):
    for handler in ("add_unit", "crash", "refuse"):
        monkeypatch.setitem(runner.HANDLERS, handler, f"{__name__}.{handler}")
    return lambda kind: queue.enqueue(kind, Lane.TRAINING, "A job", {})


def effects():
    return list(Unit.objects.filter(name__startswith="by attempt").values_list("name", flat=True))


def let_leases_run_out():
    Job.objects.update(lease_until=timezone.now() - timedelta(seconds=1))


@pytest.mark.django_db(transaction=True)
def test_a_job_is_announced_only_once_its_transaction_commits_and_runs_once(enqueue, monkeypatch):
    sent = []
    monkeypatch.setattr(broker, "send", lambda *message: sent.append(message))
    with transaction.atomic():
        job = enqueue("add_unit")
        assert sent == []
    assert sent == [(job.pk, "training")]

    run_job(job.pk)
    run_job(job.pk)
    assert effects() == ["by attempt 1"]


def test_a_job_whose_worker_went_quiet_is_retried_and_the_late_result_is_dropped(enqueue):
    job = enqueue("add_unit")
    frozen = queue.claim(job.pk)
    runner.drain()
    assert effects() == []

    let_leases_run_out()
    runner.drain()
    with pytest.raises(queue.Superseded):
        frozen.finish(add_unit(frozen))
    assert effects() == ["by attempt 2"]


def test_equal_requests_share_a_waiting_job_but_not_a_running_one(enqueue):
    first = enqueue("add_unit")
    assert enqueue("add_unit") == first

    queue.claim(first.pk)
    second = enqueue("add_unit")
    assert second != first
    assert queue.claim(second.pk) is None


def test_other_jobs_wait_while_an_upload_is_being_stored(enqueue):
    storing = queue.claim(enqueue(queue.STORE).pk)
    job = enqueue("add_unit")
    assert job not in queue.due()

    storing.finish(dict)
    assert job in queue.due()


def test_a_running_session_is_scored_in_its_own_lane_while_an_upload_is_being_stored(enqueue, unit, patient):
    live_ward.approve_model()
    live_ward.open_session(patient)
    queue.claim(enqueue(queue.STORE).pk)
    staleness.records_changed("sessions", [patient.pk])
    live_ward.device(unit)([live_ward.reading(50, sbp=150), live_ward.reading(1, sbp=120)])
    assert not queue.due().exclude(arguments__topic="idh-live").exists()

    runner.drain(lane=Lane.LIVE)
    assert patient.predictions.get(family="idh-live", is_current=True).value > 0


def test_a_refusal_ends_the_job_with_its_message(enqueue):
    job = enqueue("refuse")
    runner.drain()
    job.refresh_from_db()
    assert (job.state, job.attempt, job.error) == ("failed", 1, "It needs 30 deaths.")


def test_a_crash_is_retried_a_few_times_and_its_message_is_kept_out_of_logs_and_pages(enqueue, caplog):
    caplog.handler.setFormatter(PrivateFormatter())
    job = enqueue("crash")
    with caplog.at_level(logging.ERROR):
        for _ in range(queue.MAX_ATTEMPTS + 3):
            runner.drain()
            let_leases_run_out()

    job.refresh_from_db()
    assert job.state == "failed"
    assert caplog.text.count("failed in attempt") == queue.MAX_ATTEMPTS
    assert "ValueError" in job.error
    assert PRIVATE not in caplog.text + job.error


def test_upkeep_runs_once_a_day(unit):
    for _ in range(2):
        schedule.tick()
        runner.drain(kind=schedule.DAILY)
    assert Job.objects.filter(kind=schedule.DAILY, state="done").count() == 1
    assert Job.objects.filter(kind="monitor").count() == 1


def test_progress_is_polled_until_the_job_ends(enqueue, nurse, client_of):
    job, client = enqueue("add_unit"), client_of(nurse)
    attempt = queue.claim(job.pk)
    attempt.report(0.4, "Fitting EN-GBR")
    assert "Fitting EN-GBR" in client.get(f"/jobs/{job.pk}/").text

    attempt.finish(dict)
    assert client.get(f"/jobs/{job.pk}/").headers["HX-Refresh"] == "true"
