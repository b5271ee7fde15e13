"""What is particular to a machine's log: cuff values that it repeats, and sessions that are not on record."""

from datetime import timedelta

import polars as pl
from django.db.models import QuerySet

from clinic.frames import frame
from clinic.intake.files.headings import SESSION_VALUES
from clinic.models import Patient, Session
from clinic.records.kinds.readings import CUFF
from predictors.dialysis.session_span import LONGEST_SESSION, with_spans
from predictors.schema.kinds import KINDS

# A longer silence lies between two sessions.
LONGEST_GAP = timedelta(hours=3)
# No cuff gives exactly the same values again so soon, or so often.
SOONEST_CUFF = timedelta(minutes=2)
REPEATING_SHARE = 0.25

_TIME = pl.col("measured_at")
_RUN = (
    ((pl.col("patient_id") != pl.col("patient_id").shift()) | (_TIME.diff() > LONGEST_GAP))
    .fill_null(True)
    .cum_sum()
)


def without_repeated_cuffs(readings: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """The readings with a cuff value only where it first appears, and how many repeats went.

    Each session is judged apart, since a chart of half-hourly readings may hold the same values twice by chance.
    """
    cuff = [name for name in CUFF if name in readings]
    machine = [name for name in KINDS["readings"].columns[2:] if name in readings and name not in CUFF]
    if not cuff:
        return readings, 0
    values, repeat = pl.col(cuff), pl.col("repeat")
    same = pl.all_horizontal(values.eq_missing(values.shift())) & pl.any_horizontal(values.is_not_null())
    logged = pl.any_horizontal(False, *(pl.col(name).is_not_null() for name in machine))
    soon = pl.col("gap") <= SOONEST_CUFF
    repeating = ((repeat & soon).any() | ((repeat & pl.col("logged")).mean() >= REPEATING_SHARE)).over("run")
    repeats = (
        readings.select("row", "patient_id", "measured_at", *cuff, logged=logged)
        .sort("patient_id", "measured_at", "row")
        .select("row", "logged", same=same & (_RUN.diff() == 0), run=_RUN, gap=_TIME.diff())
        # A row that is given twice goes the way of its first copy.
        .with_columns(
            repeat=pl.when(~pl.col("same")).then(False).when(pl.col("gap") > timedelta(0)).then(True)
        )
        .with_columns(repeat.forward_fill().fill_null(False))
        .filter(repeat & repeating)["row"]
    )
    if repeats.is_empty():
        return readings, 0
    return readings.with_columns(
        pl.when(~pl.col("row").is_in(repeats.implode())).then(values).name.keep()
    ), len(repeats)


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
