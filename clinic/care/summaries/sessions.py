"""What each finished session came to, and the same over recent sessions and by month."""

from datetime import datetime, timedelta

import polars as pl

from clinic.care.sessions import SHORTENED_BY_MINUTES
from clinic.models import Unit
from predictors import clock
from predictors.dialysis import ultrafiltration
from predictors.dialysis.age import age_in_years
from predictors.history import History
from predictors.hypotension.labels import SESSION_KEY, label_sessions
from predictors.hypotension.summaries import RECENT_SESSIONS
from predictors.reporting.json_values import as_json
from predictors.timeline import in_force

col = pl.col

# Values by the name of their field in `Summary`.
SummaryFields = dict[str, object]

COUNTS = {
    "sessions": pl.len(),
    "cuff_sessions": col("is_low").count(),
    "nadir_sessions": col("is_low").sum(),
    "baseline_sessions": col("fall20").count(),
    "fall_sessions": col("fall20").sum(),
    "rate_sessions": col("uf_rate").count(),
    "fast_sessions": col("too_fast").sum(),
}
WEIGHTS = ("pre_weight_kg", "post_weight_kg")
MEANS = ("pre_sbp", "nadir_sbp", "post_sbp", "gain_kg", "gain_percent", "uf_rate", "over_dry_weight_kg")


def with_pressures(history: History, unit: Unit) -> pl.DataFrame:
    """Every session, with what its cuff readings came to. This is the slow part, and needs no weights."""
    return label_sessions(
        history.sessions, history.readings, history.patients, unit.time_zone, unit.nadir_limit
    )


def figures(labelled: pl.DataFrame, history: History, unit: Unit, now: datetime) -> pl.DataFrame:
    """The finished sessions of `with_pressures`, in order of patient and time, by this history's weights."""
    weights = history.sessions.select(*SESSION_KEY, *WEIGHTS)
    rows = labelled.drop(WEIGHTS).join(weights, on=SESSION_KEY, maintain_order="left")
    rows = rows.with_columns(
        at="started_at",
        day=history.local_date(col("started_at")),
        last_started_at=col("started_at").shift().over("patient_id"),
        last_post_weight_kg=col("post_weight_kg").shift().over("patient_id"),
    )
    rows = in_force(rows, history.dry_weights.drop("reason"), "set_on", unit.time_zone)
    born = history.patients.select("patient_id", "birth_date")
    rows = ultrafiltration.with_figures(rows.join(born, on="patient_id", maintain_order="left"))

    age = age_in_years(col("birth_date"), col("day"))
    # A file may give the weight after dialysis without the end time.
    is_finished = (col("closed_at") <= history.instant(now)) | col("post_weight_kg").is_not_null()
    return rows.filter(is_finished).with_columns(
        too_fast=unit.uf_limits.too_fast(col("uf_rate"), col("treated_minutes"), age),
        over_dry_weight_kg=col("post_weight_kg") - col("dry_weight_kg"),
    )


def recent(finished: pl.DataFrame) -> dict[str, SummaryFields]:
    """By patient, the session fields of their `Summary`: their recent sessions, and as many before those."""
    sessions_after = (pl.len() - 1 - pl.int_range(pl.len())).over("patient_id")
    # Period 0 holds the recent sessions, and period 1 the earlier ones.
    rows = finished.with_columns(period=sessions_after // RECENT_SESSIONS).filter(col("period") <= 1)
    periods = rows.group_by("patient_id", "period").agg(
        col(MEANS).mean(),
        **COUNTS,
        nadir_share=col("is_low").mean(),
        fall_share=col("fall20").mean(),
        first_session_on=col("day").min(),
        last_session_on=col("day").max(),
    )

    earlier = _by_patient(periods.filter(period=1).drop("period"))
    trails = _by_patient(rows.group_by("patient_id").agg(col(MEANS).round(2)))
    return {
        patient: fields | {"earlier": as_json(earlier.get(patient)), "trail": trails[patient]}
        for patient, fields in _by_patient(periods.filter(period=0).drop("period")).items()
    }


def left_out(recorded: History, screened: History) -> dict[str, list[tuple[int, float]]]:
    """By patient, the session weights that screening took out, as `Summary.doubtful_weights` holds them."""
    start = col("started_at").dt.epoch("s")
    doubted = [
        recorded.sessions.filter(screened.sessions[name].is_null()).select("patient_id", start, kg=name)
        for name in WEIGHTS
    ]
    return dict(pl.concat(doubted).drop_nulls("kg").rows_by_key("patient_id"))


def by_month(finished: pl.DataFrame, unit: Unit) -> pl.DataFrame:
    """The counts of each patient's sessions in each calendar month, and the shift that had most of them."""
    rows = finished.with_columns(
        month=col("day").dt.month_start(), start=clock.wall_clock(col("started_at"), unit.time_zone).dt.time()
    )
    shifts = {start: str(unit.shift_at(start)) for start in rows["start"].unique()}
    rows = rows.with_columns(shift=col("start").replace_strict(shifts, return_dtype=pl.String))
    rows = rows.with_columns(on_this_shift=pl.len().over("patient_id", "month", "shift"))

    planned = pl.duration(seconds=60 * col("planned_minutes"))
    shortfall = planned - (col("ended_at") - col("started_at"))
    is_shortened = shortfall >= timedelta(minutes=SHORTENED_BY_MINUTES)
    return rows.group_by("patient_id", "month").agg(
        # Of two shifts with as many sessions, the one that the patient ended the month on.
        col("shift").sort_by("on_this_shift", "started_at").last(),
        **COUNTS,
        timed_sessions=is_shortened.count(),
        shortened_sessions=is_shortened.sum(),
    )


def _by_patient(rows: pl.DataFrame) -> dict[str, SummaryFields]:
    return rows.rows_by_key("patient_id", named=True, unique=True)
