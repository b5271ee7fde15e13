"""On PostgreSQL writers overlap, as they never do on SQLite."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, transaction
from django.db.models.functions import Now

from benchmarks.installation import wait_until
from clinic.jobs import queue, staleness
from clinic.models import Job, Lane, Stale
from clinic.worker import runner

pytestmark = pytest.mark.usefixtures("postgresql", "transactional_db")


@pytest.fixture
def meanwhile():
    """`meanwhile(work)` starts it on a connection of its own."""

    def closing(work, *arguments):
        try:
            return work(*arguments)
        finally:
            connection.close()

    with ThreadPoolExecutor(8) as pool:
        yield lambda *call: pool.submit(closing, *call)


def enqueue():
    return queue.enqueue("test", Lane.TRAINING, "A job", {})


def wait_until_someone_is_blocked():
    def blocked():
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT count(*) FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"
            )
            return cursor.fetchone()[0]

    wait_until(blocked, "a lock to be awaited", seconds=20)


@pytest.mark.parametrize("already_waiting", [False, True])
def test_writers_that_mark_in_opposite_orders_do_not_deadlock(patient, meanwhile, already_waiting):
    topics = [staleness.SUMMARIES, staleness.PERSONAL_MODELS]
    if already_waiting:
        staleness.mark(topics, [patient.pk])
    both_hold_one = threading.Barrier(2, timeout=20)

    @transaction.atomic
    def write(first, second):
        staleness.mark([first], [patient.pk])
        both_hold_one.wait()
        staleness.mark([second], [patient.pk])

    for writer in [meanwhile(write, *topics), meanwhile(write, *reversed(topics))]:
        writer.result()
    runner.drain()
    assert not Stale.objects.exists()


def test_a_shared_job_waits_for_the_writer_who_joined_it(meanwhile):
    job = enqueue()
    with transaction.atomic():
        assert enqueue() == job
        claim = meanwhile(queue.claim, job.pk)
        wait_until_someone_is_blocked()
    assert claim.result().number == 1


def test_a_lease_renewed_at_the_last_moment_keeps_the_job(meanwhile):
    attempt = queue.claim(enqueue().pk)
    Job.objects.update(lease_until=Now() - queue.LEASE)
    with transaction.atomic():
        attempt.renew()
        rival = meanwhile(queue.claim, attempt.job.pk)
        wait_until_someone_is_blocked()
    assert rival.result() is None


def test_of_two_equal_jobs_claimed_at_once_only_one_runs(meanwhile):
    with transaction.atomic():
        first, twin = enqueue(), meanwhile(enqueue).result()
    with transaction.atomic():
        attempt = queue.claim(first.pk)
        rival = meanwhile(queue.claim, twin.pk)
        wait_until_someone_is_blocked()
    assert rival.result() is None

    attempt.finish(dict)
    assert queue.claim(twin.pk).number == 1
