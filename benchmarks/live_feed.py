"""Two hundred simulated chairs post once a minute to a real site on SQLite, while a model trains."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from benchmarks.installation import Installation, wait_until
from benchmarks.measure import Result

CHAIRS = 200
MINUTES_IN = 120
TARGET_SECONDS = 2
GIVE_UP_SECONDS = 30


def run() -> list[Result]:
    with Installation() as installation:
        installation.open_here()
        coming = fill_the_chairs()
        return measure(installation.serve(), coming)


def fill_the_chairs() -> pl.DataFrame:
    """A unit with an approved CNN and a session running in every chair. Returns their coming readings."""
    from clinic import records
    from clinic.accounts.actors import SYSTEM
    from clinic.demo.recordings import latest_sessions
    from clinic.demo.simulation import Size, simulate
    from clinic.modelling import approval, training
    from clinic.modelling.requests import TrainingRequest
    from clinic.models import Job, Patient, Stale, Unit
    from predictors.schema.kinds import CLOSING_COLUMNS

    unit, now = Unit.first(), datetime.now(UTC)
    size = Size(
        CHAIRS, children=0, past_patients=0, session_days=100, minute_days=4, dense_children=0, unfed_share=0
    )
    tables = simulate(size, seed=0, now=now - timedelta(days=1)).tables
    for kind in ("patients", "sessions", "readings"):
        records.store(records.check(kind, tables[kind], SYSTEM, unit))
    request = TrainingRequest("idh-live", method="cnn")
    trained = training.train(request, lambda *_: None)
    approval.approve(
        training.save(request, trained, training.model_file(request, trained)), SYSTEM, "To time it"
    )

    sessions, readings = latest_sessions(Patient.objects.all(), unit, CHAIRS, MINUTES_IN)
    past = pl.col("measured_at") < datetime.now(UTC)
    records.store(records.check("sessions", sessions.drop(CLOSING_COLUMNS), SYSTEM, unit))
    records.store(records.check("readings", readings.filter(past), SYSTEM, unit))
    Stale.objects.all().delete()
    Job.objects.all().delete()
    return readings.filter(~past).with_columns(turn=pl.int_range(pl.len()).over("patient_id"))


def measure(address: str, coming: pl.DataFrame) -> list[Result]:
    from clinic.accounts import tokens
    from clinic.accounts.actors import SYSTEM
    from clinic.demo.replay import post
    from clinic.modelling.requests import TRAIN, TrainingRequest
    from clinic.models import Job, Lane, Prediction, Reading, Unit

    secret = tokens.issue_for_device(SYSTEM, Unit.first(), "Benchmark")
    sent: dict[tuple[str, datetime], float] = {}
    scored: dict[tuple[str, datetime], float] = {}
    training: list[bool] = []

    def send(rows: pl.DataFrame) -> None:
        now = datetime.now(UTC)
        sent.update(dict.fromkeys(((patient, now) for patient in rows["patient_id"]), time.monotonic()))
        post(rows.drop("turn").with_columns(measured_at=now), address, secret)

    def watch(finished: threading.Event) -> None:
        """Note when each risk can first be read, and keep a model in training."""
        seen = 0
        while not finished.wait(0.05):
            fresh = (
                Prediction.objects.filter(family="idh-live", pk__gt=seen).exclude(value=None).order_by("pk")
            )
            for key, patient, at in fresh.values_list("pk", "patient__identifier", "at"):
                seen = key
                scored.setdefault((patient, at), time.monotonic())
            states = set(Job.objects.filter(kind=TRAIN).values_list("state", flat=True))
            training.append(Job.State.RUNNING in states)
            if Job.State.QUEUED not in states:
                TrainingRequest("idh-live", compare=True).queue()

    def phase(name: str, batches: list[pl.DataFrame], offsets: np.ndarray) -> Result:
        sent.clear()
        training.clear()
        began = time.monotonic()
        with ThreadPoolExecutor(32) as chairs:
            for batch, offset in zip(batches, offsets, strict=True):
                time.sleep(max(0, began + offset - time.monotonic()))
                chairs.submit(send, batch)
        deadline = time.monotonic() + GIVE_UP_SECONDS
        while sent.keys() - scored.keys() and time.monotonic() < deadline:
            time.sleep(0.1)
        stored = Reading.objects.filter(measured_at__gte=min(at for _, at in sent))
        lost = sent.keys() - set(stored.values_list("patient__identifier", "measured_at"))
        delays = [scored.get(key, deadline) - posted for key, posted in sent.items()]
        median, slowest = np.percentile(delays, [50, 99])
        return Result(
            name,
            ratio=TARGET_SECONDS / slowest,
            target=1,
            ours=f"{slowest:.2f} s at the 99th percentile, median {median:.2f} s",
            reference=f"{TARGET_SECONDS} s",
            conditions={
                f"all {CHAIRS} readings stored": len(sent) == CHAIRS and not lost,
                "every reading scored": sent.keys() <= scored.keys(),
                "a model was training throughout": bool(np.mean(training) > 0.95),
            },
        )

    finished = threading.Event()
    threading.Thread(target=watch, args=[finished], daemon=True).start()
    try:
        # The first estimate loads the model, and a new site first works through its daily upkeep.
        phase("Warming up", [coming.filter(turn=0)], np.zeros(1))
        upkeep = Job.objects.filter(lane=Lane.PREDICTION, state__in=["queued", "running"])
        wait_until(lambda: not upkeep.exists(), "the daily upkeep")
        seconds = np.sort(np.random.default_rng(0).uniform(0, 60, CHAIRS))
        return [
            phase("Post to stored risk, 200 chairs", list(coming.filter(turn=1).iter_slices(1)), seconds),
            phase("Post to stored risk, 200 chairs in one batch", [coming.filter(turn=2)], np.zeros(1)),
        ]
    finally:
        finished.set()
