from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.urls import reverse
from django.utils import timezone

from clinic.jobs import staleness
from clinic.models import Backup, Job, Lane, Worker


@pytest.fixture
def problems(admin, client_of):
    """All is well to begin with."""
    now = timezone.now()
    for lane in Lane:
        Worker.objects.create(duty=lane, host="elsewhere", process=1, started_at=now, seen_at=now)
    Backup.objects.create(made_at=now, size=2_000_000, rows=1000, files=3)
    client = client_of(admin)
    return lambda: " ".join(client.get(reverse("status")).context["problems"])


def ago(**span):
    return timezone.now() - timedelta(**span)


def test_a_worker_that_has_gone_quiet_is_reported(problems):
    assert "worker" not in problems()
    Worker.objects.filter(duty=Lane.TRAINING).update(seen_at=ago(minutes=1))
    assert "No training worker" in problems()
    assert "No prediction worker" not in problems()


def test_predictions_that_fall_behind_are_reported(problems):
    staleness.queue_refresh(staleness.SUMMARIES)
    assert "behind" not in problems()
    Job.objects.update(created_at=ago(minutes=3))
    assert "behind" in problems()


@pytest.mark.parametrize(
    "job",
    [
        {"minutes": 1},
        {"minutes": 1, "state": "running"},
        {"minutes": -60, "state": "running"},
        {"minutes": 0, "state": "failed", "error": "Stopped after 4 attempts."},
    ],
    ids=["waiting", "hung", "clock put back", "failed"],
)
def test_live_risks_are_reported_as_stopped_much_sooner(problems, job):
    staleness.queue_refresh("idh-live")
    assert "stopped" not in problems()
    Job.objects.update(created_at=ago(minutes=job.pop("minutes")), **job)
    assert "Live risks and early warnings have stopped" in problems()


def test_a_worker_last_seen_before_the_clock_was_put_back_is_not_running(problems):
    Worker.objects.filter(duty=Lane.LIVE).update(seen_at=ago(hours=-1))
    assert "No live worker" in problems()


def test_an_old_or_absent_backup_is_reported(problems):
    assert "backup" not in problems()
    Backup.objects.update(made_at=ago(days=2))
    assert "more than a day old" in problems()
    Backup.objects.all().delete()
    assert "No backup" in problems()


def test_a_health_check_is_not_satisfied_by_another_machines_worker(problems):
    with pytest.raises(CommandError, match="not running on this machine"):
        call_command("work", "training", "--check")


def test_the_site_is_not_offered_to_the_network_without_tls(db, monkeypatch):
    monkeypatch.setattr("waitress.create_server", lambda *_, **__: pytest.fail("It listened."))
    with pytest.raises(CommandError, match="TLS proxy"):
        call_command("serve", "--host", "0.0.0.0")
