"""The live lane's faults: stopped workers, a fast clock, a clock put back, and a worker that freezes."""

import signal
import subprocess
import sys
from datetime import timedelta

import pytest
from django.urls import reverse
from django.utils import timezone

from benchmarks.installation import wait_until
from clinic import records
from clinic.care.live_scoring import predictions_are_running, readings_are_ahead
from clinic.jobs import queue
from clinic.models import Alert, Job, Lane, Prediction, Stale
from clinic.worker import runner, supervisor
from tests.clinic.live_ward import approve_model, device, minutes_ago, open_session, reading, score


@pytest.fixture
def post(unit, patient):
    """Posts to a chair whose reading of two minutes ago has been scored."""
    approve_model()
    open_session(patient)
    post = device(unit)
    post(reading(2, sbp=133))
    score()
    return post


def scored_at():
    return Prediction.objects.current("idh-live").get().at


def test_with_the_workers_stopped_a_low_shows_no_old_risk_and_the_board_says_why(post, nurse, client_of):
    before = client_of(nurse).get(reverse("board")).text
    assert ('class="predicted' in before, "Predictions have stopped" in before) == (True, False)

    post(reading(0, sbp=68, dbp=38))
    after = client_of(nurse).get(reverse("board")).text
    assert ('class="predicted' in after, "Predictions have stopped" in after) == (False, True)
    assert "68/38" in client_of(nurse).get(reverse("alert-banner")).text

    score()
    assert predictions_are_running(timezone.now())


@pytest.mark.parametrize("way_in", ["feed", "chart"])
def test_a_reading_three_seconds_ahead_is_scored_when_its_time_comes(post, unit, nurse, way_in):
    at = minutes_ago(0) + timedelta(seconds=3)
    values = {"patient_id": "P1", "measured_at": at, "sbp": 104}
    if way_in == "feed":
        assert post(values).json()["warnings"] == []
    else:
        records.add("readings", values, nurse, unit)

    def is_scored():
        runner.drain(lane=Lane.LIVE)
        return scored_at() == at

    wait_until(is_scored, "the reading to be scored", seconds=20)
    assert Prediction.objects.current("idh-live").get().made_at >= at
    assert Job.objects.filter(lane=Lane.LIVE).count() < 6, "The wait must not spin"


def test_a_fast_gateway_gets_a_warning_and_its_alert_and_holds_nobody_up(post):
    [warning] = post(reading(-10, sbp=75, dbp=41)).json()["warnings"]
    assert "clock" in warning["message"]
    assert Alert.objects.waiting(timezone.now()).get().sbp == 75

    runner.drain(lane=Lane.LIVE)
    assert readings_are_ahead(timezone.now())

    on_time = reading(1, sbp=120)
    post(on_time)
    runner.drain(lane=Lane.LIVE)
    assert scored_at().isoformat() == on_time["measured_at"]
    assert Stale.objects.filter(topic="idh-live").count() == 1


def test_a_job_killed_before_the_clock_was_put_back_an_hour_is_taken_up_at_once(post):
    post(reading(1, sbp=120))
    killed = queue.claim(runner.next_due(lane=Lane.LIVE))
    post(latest := reading(0, sbp=110))
    assert runner.next_due(lane=Lane.LIVE) is None

    an_hour_on = minutes_ago(-60)
    Job.objects.filter(pk=killed.job.pk).update(created_at=an_hour_on, lease_until=an_hour_on)
    assert not predictions_are_running(timezone.now())

    score()
    assert scored_at().isoformat() == latest["measured_at"]
    assert predictions_are_running(timezone.now())


@pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="Needs a way to freeze a process")
@pytest.mark.parametrize(("then", "status"), [("os.kill(os.getpid(), signal.SIGSTOP)", -9), ("", 0)])
def test_a_frozen_worker_is_killed_and_a_sound_one_is_not(monkeypatch, then, status):
    monkeypatch.setattr(supervisor, "PULSE_SECONDS", 0.05)
    monkeypatch.setattr(supervisor, "MAX_MISSED_PULSES", 30)
    script = (
        "import os, signal, time; from clinic.worker import supervisor; supervisor.PULSE_SECONDS = 0.05; "
        f"supervisor.keep_pulsing(); time.sleep(2); {then}"
    )
    monkeypatch.setenv(supervisor.WATCHED, "1")
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as child:
        supervisor.kill_if_frozen(child)
    assert child.returncode == status


def test_a_hung_job_ends_its_worker_and_a_finished_one_does_not():
    script = """
import time
from clinic.worker.watchdog import Watchdog
with Watchdog(0.5):
    pass
time.sleep(0.7)
print("idle", flush=True)
with Watchdog(0.1):
    time.sleep(60)
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=30)
    assert (ended.returncode, ended.stdout) == (1, "idle\n")
