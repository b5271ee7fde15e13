"""What is particular to a machine's log: sessions that are not on record."""

from datetime import timedelta

import polars as pl
from django.db.models import QuerySet

from clinic.frames import frame
from clinic.intake.files.headings import SESSION_VALUES
from clinic.models import Patient, Session
from predictors.dialysis.session_span import LONGEST_SESSION, with_spans

# A longer silence lies between two sessions.
LONGEST_GAP = timedelta(hours=3)

_TIME = pl.col("measured_at")
_RUN = (
    ((pl.col("patient_id") != pl.col("patient_id").shift()) | (_TIME.diff() > LONGEST_GAP))
    .fill_null(True)
    .cum_sum()
)


def missing_sessions(readings: pl.DataFrame, patients: QuerySet[Patient]) -> tuple[pl.DataFrame, int]:
    """A session for each run of readings that no stored session touches, and how many readings have none."""
    first, last = readings.select(_TIME.min() - LONGEST_SESSION, last=_TIME.max()).row(0)
    span = {name: (name, readings.schema["measured_at"]) for name in ("started_at", "ended_at")}
    stored = Session.objects.filter(patient__in=patients, started_at__range=(first, last))
    sessions = with_spans(frame(stored, {"patient_id": ("patient__identifier", pl.String()), **span}))
    values = [name for name in SESSION_VALUES if name in readings]
    placed = (
        readings.select("row", "patient_id", "measured_at", *values)
        .sort("patient_id", "measured_at")
        .with_columns(run=_RUN)
        .join_asof(
            sessions, left_on="measured_at", right_on="started_at", by="patient_id", check_sortedness=False
        )
        .with_columns(covered=(pl.col("covered_until") >= _TIME).fill_null(False))
    )
    runs = placed.group_by("run", maintain_order=True).agg(
        pl.col("row", "patient_id").first(),
        *(pl.col(name).drop_nulls().first() for name in values),
        started_at=_TIME.first(),
        ended_at=_TIME.last(),
        touched=pl.col("covered").any(),
    )
    missing = runs.filter(~pl.col("touched"), pl.col("ended_at") > pl.col("started_at")).drop(
        "run", "touched"
    )
    return missing, int((~placed["covered"]).sum())
