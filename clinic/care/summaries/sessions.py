"""What each finished session came to, and the same over recent sessions and by month."""

from datetime import datetime
from typing import Any

import polars as pl

from clinic.models import Unit
from predictors.dialysis import ultrafiltration
from predictors.dialysis.age import age_in_years
from predictors.history import History
from predictors.hypotension.labels import label_sessions
from predictors.hypotension.summaries import RECENT_SESSIONS
from predictors.reporting.json_values import as_json
from predictors.timeline import in_force

col = pl.col

COUNTS = {
    "sessions": pl.len(),
    "cuff_sessions": col("nadir90").count(),
    "nadir_sessions": col("nadir90").sum(),
    "baseline_sessions": col("fall20").count(),
    "fall_sessions": col("fall20").sum(),
    "rate_sessions": col("uf_rate").count(),
    "fast_sessions": col("too_fast").sum(),
}
MEANS = ("pre_sbp", "nadir_sbp", "post_sbp", "gain_kg", "gain_percent", "uf_rate", "over_dry_weight_kg")

# A rate over a shorter time is a slip in the record, not a treatment.
SHORTEST_MINUTES = 10


def figures(history: History, unit: Unit, now: datetime) -> pl.DataFrame:
    """A row for each finished session, in order of patient and time."""
    rows = label_sessions(
        history.sessions, history.readings, history.patients, unit.time_zone, unit.nadir_limit
    )
    rows = rows.with_columns(at="started_at", day=history.local_date(col("started_at")))
    rows = in_force(rows, history.dry_weights.drop("reason"), "set_on", unit.time_zone)
    rows = rows.join(
        history.patients.select("patient_id", "birth_date"), on="patient_id", maintain_order="left"
    )

    def before(name: str) -> pl.Expr:
        return col(name).shift().over("patient_id")

    pre, post = col("pre_weight_kg"), col("post_weight_kg")
    unbroken = col("started_at") - before("started_at") <= ultrafiltration.LONGEST_INTERVAL
    gain = pl.when(unbroken).then(pre - before("post_weight_kg"))
    weight = pl.coalesce("dry_weight_kg", post, pre)
    lasted = (col("ended_at") - col("started_at")).dt.total_minutes()
    minutes = pl.coalesce(lasted, "planned_minutes")
    removed = pl.coalesce("uf_removed_ml", (1000 * (pre - post)).clip(lower_bound=0), "uf_goal_ml")
    rate = pl.when(minutes >= SHORTEST_MINUTES).then(ultrafiltration.rate(removed, minutes, weight))
    return rows.with_columns(
        gain_kg=gain,
        gain_percent=100 * gain / weight,
        uf_rate=rate,
        too_fast=unit.uf_limits.too_fast(rate, minutes, age_in_years(col("birth_date"), col("day"))),
        over_dry_weight_kg=post - col("dry_weight_kg"),
    ).filter((col("closed_at") <= history.instant(now)) | post.is_not_null())


def recent(finished: pl.DataFrame) -> list[dict[str, Any]]:
    """The session fields of each patient's `Summary`."""
    from_last = (pl.len() - 1 - pl.int_range(pl.len())).over("patient_id")
    rows = finished.with_columns(span=from_last // RECENT_SESSIONS).filter(col("span") <= 1)
    spans = rows.group_by("patient_id", "span").agg(
        col(MEANS).mean(),
        **COUNTS,
        nadir_share=col("nadir90").mean(),
        fall_share=col("fall20").mean(),
        first_session_on=col("day").min(),
        last_session_on=col("day").max(),
    )
    earlier = _by_patient(spans.filter(span=1).drop("span"))
    trails = _by_patient(rows.group_by("patient_id").agg(col(MEANS).round(2)))
    return [
        row | {"earlier": as_json(earlier.get(row["patient_id"])), "trail": trails[row["patient_id"]]}
        for row in spans.filter(span=0).drop("span").to_dicts()
    ]


def by_month(finished: pl.DataFrame) -> pl.DataFrame:
    return finished.group_by("patient_id", month=col("day").dt.month_start()).agg(**COUNTS)


def _by_patient(rows: pl.DataFrame) -> dict[str, Any]:
    return rows.rows_by_key("patient_id", named=True, unique=True)
