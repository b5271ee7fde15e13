"""One patient's sessions, BCM measurements and dry weights over a period, as frames."""

from dataclasses import dataclass
from datetime import datetime

import polars as pl
from django.db.models import QuerySet
from django.utils import timezone

from clinic.care.summaries import fluid, sessions
from clinic.frames import frame
from clinic.models import Patient
from predictors.history import History, dtype
from predictors.schema.kinds import KINDS

# A measurement with no weight or pressure of its own borrows those of a session that starts this near.
SAME_VISIT = "2h"

col = pl.col


@dataclass(frozen=True)
class Course:
    """Each frame is in order of time."""

    sessions: pl.DataFrame
    bcm: pl.DataFrame
    dry_weights: pl.DataFrame


def load(patient: Patient, since: datetime, bcm_since: datetime) -> Course:
    """Sessions begin at `since`, and measurements at `bcm_since`, which is no later."""
    unit = patient.unit

    def table(kind: str, rows: QuerySet) -> pl.DataFrame:
        columns = {v.code: (v.code, dtype(v)) for v in KINDS[kind].variables}
        return frame(rows, columns | {"patient_id": ("patient__identifier", pl.String())})

    tables = {
        "sessions": patient.sessions.filter(started_at__gte=bcm_since),
        "readings": patient.readings.filter(measured_at__gte=since, sbp__isnull=False),
        "bcm": patient.bcm.usable().filter(measured_at__gte=bcm_since),
        "dry_weights": patient.dry_weights.filter(set_on__lte=unit.today()),
    }
    person = pl.DataFrame({"patient_id": [patient.identifier], "birth_date": [patient.birth_date]})
    history = History.of(
        {"patients": person, **{k: table(k, rows) for k, rows in tables.items()}}, unit.time_zone
    )
    finished = sessions.figures(history, unit, timezone.now())
    # Today's weight matters most, though its session may still be running.
    running = history.sessions.join(finished, on="started_at", how="anti")
    shown = pl.concat([finished, running], how="diagonal").filter(col("started_at") >= history.instant(since))
    shown = shown.with_columns(wall_clock=history.wall_clock(col("started_at")))
    return Course(shown.sort("started_at"), _measurements(history), history.dry_weights)


def _measurements(history: History) -> pl.DataFrame:
    starts = history.sessions.select("started_at", "pre_weight_kg", "pre_sbp")
    rows = history.bcm.sort("measured_at").join_asof(
        starts.sort("started_at"),
        left_on="measured_at",
        right_on="started_at",
        strategy="nearest",
        tolerance=SAME_VISIT,
    )
    before = col("measured_at").is_in(fluid.pre_dialysis(history)["at"].implode())
    return rows.with_columns(
        wall_clock=history.wall_clock(col("measured_at")),
        pre_dialysis=before,
        normal_weight=pl.coalesce("weight_kg", pl.when(before).then("pre_weight_kg")) - col("oh_l"),
        sbp=pl.coalesce("sbp", pl.when(before).then("pre_sbp")),
    )
