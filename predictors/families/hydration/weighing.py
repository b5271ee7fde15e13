"""A patient's state at a given time, without bioimpedance: weight, progress through a session, pressure."""

import polars as pl

from predictors.dialysis.ultrafiltration import USUAL_MINUTES
from predictors.doubtful_weights import VISIT_GAP_HOURS
from predictors.history import History
from predictors.timeline import latest

# For this long after a session, the patient is still at the end of it.
AFTERMATH_HOURS = 3
# Past this, a session was missed or not recorded, and the gain since the last one cannot be projected.
LONGEST_INTERVAL_HOURS = 96
USUAL_INTERVAL_HOURS = 48
WEIGHT_SHELF_LIFE_DAYS = 45
PRESSURE_SHELF_LIFE_DAYS = 14
# The SD of a guessed weight, as a share of it, for a patient with too few weights to show their own.
UNKNOWN_WEIGHT_SD = 0.015

STATE = [
    "weight", "weight_sd", "weighed_at", "start_weight", "usual_weight", "usual_sd", "usual_gain",
    "after_weight", "hours_in", "running", "goal_l", "planned_hours", "sbp", "days_away", "usual_sbp",
    "usual_post_sbp",
]  # fmt: skip

col = pl.col


def hours(start: str | pl.Expr, end: str | pl.Expr = "at") -> pl.Expr:
    first, last = (col(time) if isinstance(time, str) else time for time in (start, end))
    return (last - first).dt.total_seconds() / 3600


def opens_visit(time: str) -> pl.Expr:
    return (hours(col(time).shift().over("patient_id"), time) >= VISIT_GAP_HOURS).fill_null(True)


class Weighings:
    """A history's weights and sessions, summarised once so that many times can be looked up."""

    def __init__(self, history: History) -> None:
        self._sessions = _sessions(history)
        self._visits = _bcm_visits(history)
        self._bcm = history.bcm.select(
            "patient_id", bcm_at="measured_at", bcm_weight="weight_kg"
        ).drop_nulls()

    def with_state(self, prediction_times: pl.DataFrame) -> pl.DataFrame:
        """Add the `STATE` columns. `weight_sd` is 0 for a weighed patient, and more for a guessed weight."""
        rows = latest(prediction_times.select("patient_id", "at"), self._sessions, "started_at")
        rows = latest(rows, self._visits, "visit_at")
        rows = latest(rows, self._bcm, "bcm_at")

        rows = _with_visit(_with_weight(_with_session_progress(rows)))
        return prediction_times.with_columns(rows.select(STATE))


def _with_visit(rows: pl.DataFrame) -> pl.DataFrame:
    """How the visit in hand began, and how far into it the patient is."""
    in_visit = hours("visit_at") < VISIT_GAP_HOURS - AFTERMATH_HOURS
    fresh = PRESSURE_SHELF_LIFE_DAYS * 24
    return rows.with_columns(
        start_weight=pl.coalesce(
            pl.when("at_session").then("pre_weight_kg"), pl.when(in_visit).then("visit_weight"), "weight"
        ),
        hours_in=pl.when("at_session")
        .then(hours("started_at", pl.min_horizontal("at", "finish")))
        .when(in_visit)
        .then(hours("visit_at"))
        .otherwise(0.0),
        sbp=pl.coalesce(
            pl.when("at_session").then("pre_sbp"),
            pl.when(in_visit).then("visit_sbp"),
            pl.when(hours("started_at") <= fresh).then("pre_sbp"),
            pl.when(hours("visit_at") <= fresh).then("visit_sbp"),
        ),
    )


def _sessions(history: History) -> pl.DataFrame:
    """Each session, with the patient's habits up to its start."""
    gain = col("pre_weight_kg") - col("left_at_kg").shift().over("patient_id")
    interval = hours(pl.coalesce("ended_at", "planned_end").shift().over("patient_id"), "started_at")
    unbroken = interval.is_between(VISIT_GAP_HOURS, LONGEST_INTERVAL_HOURS)
    planned = col("planned_minutes").fill_null(USUAL_MINUTES)

    return (
        history.sessions.with_columns(
            planned_hours=planned / 60,
            planned_end=col("started_at") + pl.duration(minutes=planned.cast(pl.Int64)),
            left_at_kg=pl.coalesce("post_weight_kg", col("pre_weight_kg") - col("uf_removed_ml") / 1000),
        )
        .with_columns(
            gain=pl.when(unbroken).then(gain),
            rate=pl.when(unbroken).then(gain / interval),
            away=_days_away(interval),
        )
        .select(
            "patient_id",
            "started_at",
            "ended_at",
            "planned_end",
            "planned_hours",
            "left_at_kg",
            "pre_weight_kg",
            "pre_sbp",
            goal_l=col("uf_goal_ml") / 1000,
            usual_gain=col("gain").rolling_median(12, min_samples=1).over("patient_id").clip(0),
            gain_rate=col("rate").rolling_median(12, min_samples=1).over("patient_id"),
            gain_rate_sd=col("rate").rolling_std(12, min_samples=3).over("patient_id"),
            # A running total. Most long absences are hospital stays, which cost tissue.
            days_away=col("away").cum_sum().over("patient_id"),
            usual_sbp=col("pre_sbp").rolling_mean(6, min_samples=1).over("patient_id"),
            usual_post_sbp=col("post_sbp").shift().rolling_mean(6, min_samples=1).over("patient_id"),
            **_usual("pre_weight_kg", "session"),
        )
    )


def _days_away(interval: pl.Expr) -> pl.Expr:
    """How much of this many hours between sessions was an absence."""
    return pl.when(interval > LONGEST_INTERVAL_HOURS).then(interval - USUAL_INTERVAL_HOURS).otherwise(0) / 24


def _bcm_visits(history: History) -> pl.DataFrame:
    """The first measurement of each visit, which stands in where a unit records no sessions."""
    return history.bcm.filter(opens_visit("measured_at")).select(
        "patient_id",
        visit_at="measured_at",
        visit_weight="weight_kg",
        visit_sbp="sbp",
        **_usual("weight_kg", "visit"),
    )


def _usual(weight: str, source: str) -> dict[str, pl.Expr]:
    return {
        f"{source}_usual": col(weight).rolling_median(6, min_samples=1).over("patient_id"),
        f"{source}_usual_sd": col(weight).rolling_std(12, min_samples=3).over("patient_id"),
    }


def _with_session_progress(rows: pl.DataFrame) -> pl.DataFrame:
    # Until a session has ended, only its plan says when it will, and its closing weight is unknown.
    ended = col("ended_at") <= col("at")
    closed = ended.fill_null(col("planned_end") <= col("at"))
    return rows.with_columns(
        finish=pl.when(ended).then("ended_at").otherwise("planned_end"),
        after_weight=pl.coalesce(
            pl.when(closed).then("left_at_kg"), col("pre_weight_kg") - pl.coalesce("goal_l", "usual_gain")
        ),
    ).with_columns(
        running=(col("at") < col("finish")).fill_null(False),
        at_session=(hours("finish") <= AFTERMATH_HOURS).fill_null(False),
        # A BCM measurement on the day of return comes before the session, but after the absence.
        days_away=col("days_away") + _days_away(hours("finish")),
    )


def _with_weight(rows: pl.DataFrame) -> pl.DataFrame:
    scale_at = pl.when("running").then("started_at").otherwise("finish")
    scale = pl.when("running").then("pre_weight_kg").otherwise("after_weight")
    # Nobody is weighed on the machine: a BCM weight equal to the pre-dialysis one was copied from it.
    copied = col("at_session") & col("bcm_weight").eq_missing(col("pre_weight_kg"))
    use_bcm = scale.is_null() | ((col("bcm_at") > scale_at) & ~copied).fill_null(False)
    shelf = WEIGHT_SHELF_LIFE_DAYS * 24
    by_session = (hours("started_at") <= shelf) & col("session_usual").is_not_null()
    rows = rows.with_columns(
        weighed=pl.when(use_bcm).then("bcm_weight").otherwise(scale),
        weighed_at=pl.when(use_bcm).then("bcm_at").otherwise(scale_at),
        usual_weight=pl.when(by_session)
        .then("session_usual")
        .when(hours("visit_at") <= shelf)
        .then("visit_usual"),
        usual_sd=pl.when(by_session).then("session_usual_sd").otherwise("visit_usual_sd"),
    )

    def removed_by(time: str) -> pl.Expr:
        share = (hours("started_at", time) / col("planned_hours")).clip(0, 1)
        return pl.coalesce("goal_l", "usual_gain", 0.0) * share

    since = hours("weighed_at")
    on_machine = col("running") & (since < VISIT_GAP_HOURS)
    gaining = ~col("running") & (hours("finish") <= LONGEST_INTERVAL_HOURS) & col("gain_rate").is_not_null()
    gaining &= since <= LONGEST_INTERVAL_HOURS
    unknown_sd = UNKNOWN_WEIGHT_SD * col("weighed")
    return rows.with_columns(
        weight=pl.when(on_machine)
        .then(col("weighed") - removed_by("at") + removed_by("weighed_at"))
        .when(gaining)
        .then(col("weighed") + col("gain_rate") * since)
        .when(since <= AFTERMATH_HOURS)
        .then("weighed")
        .otherwise("usual_weight"),
        weight_sd=pl.when(on_machine | (since <= AFTERMATH_HOURS))
        .then(0.0)
        .when(gaining)
        .then(pl.coalesce(col("gain_rate_sd") * since, unknown_sd))
        .otherwise(pl.coalesce("usual_sd", unknown_sd, 0.0)),
    )
