"""Measured overhydration and the prescribed dry weight."""

from datetime import timedelta
from typing import Any

import polars as pl

from clinic.models import Unit
from predictors.dialysis.ultrafiltration import USUAL_MINUTES
from predictors.history import History
from predictors.timeline import latest

col = pl.col

# A measurement this soon after the recorded start was taken before any fluid to speak of came off.
CONNECTING = timedelta(minutes=20)
# And one this soon after the end is still a post-dialysis measurement.
AFTERMATH = timedelta(hours=3)


def pre_dialysis(history: History) -> pl.DataFrame:
    """The measurements that overload can be judged by: not those during or just after a session."""
    rows = history.bcm.select(
        "patient_id",
        "oh_l",
        at="measured_at",
        day=history.local_date(col("measured_at")),
        oh_percent=100 * col("oh_l") / col("ecw_l"),
    )
    planned_end = col("started_at") + pl.duration(minutes=col("planned_minutes").fill_null(USUAL_MINUTES))
    spans = history.sessions.select("patient_id", "started_at", end=pl.coalesce("ended_at", planned_end))
    drained = col("at").is_between(col("started_at") + CONNECTING, col("end") + AFTERMATH)
    # With no session on record that day, only the day's first measurement is surely from before one.
    visit = pl.struct("patient_id", "day")
    charted = history.sessions.select("patient_id", day=history.local_date(col("started_at"))).to_struct()
    unplaced = ~visit.is_in(charted.implode()) & ~visit.is_first_distinct()
    return latest(rows, spans, "started_at").filter(~drained.fill_null(False), ~unplaced)


def latest_figures(history: History, measured: pl.DataFrame) -> list[dict[str, Any]]:
    """The BCM and dry weight fields of each patient's `Summary`."""
    weight = col("dry_weight_kg")
    # Confirming a dry weight is not changing it.
    changes = history.dry_weights.filter(weight.ne_missing(weight.shift()).over("patient_id"))
    parts = [
        history.bcm.group_by("patient_id").agg(last_bcm_on=history.local_date(col("measured_at")).max()),
        measured.group_by("patient_id").agg(col("oh_l", "oh_percent").last(), oh_on=col("day").last()),
        changes.group_by("patient_id").agg(
            weight.last(), dry_weight_on=col("set_on").last(), dry_weight_step_kg=weight.diff().last()
        ),
    ]
    return [row for part in parts for row in part.to_dicts()]


def by_month(measured: pl.DataFrame, unit: Unit) -> pl.DataFrame:
    return (
        measured.drop_nulls("oh_percent")
        .group_by("patient_id", month=col("day").dt.month_start())
        .agg(
            measured_patients=1,
            overloaded_patients=(col("oh_percent").last() > unit.overload_percent).cast(int),
        )
    )
