"""Dry weight's inputs. None of the default ones moves when a patient arrives overloaded."""

import polars as pl

from predictors.history import History
from predictors.hypotension.labels import label_sessions
from predictors.hypotension.summaries import earlier_sessions
from predictors.timeline import latest, with_patient
from predictors.variables import VARIABLES

# The usual weight is the median over a month that ends this long before the latest weighing.
SKIPPED_DAYS = 6
SESSION_WINDOW_DAYS, SESSION_SHELF_LIFE_DAYS = 28, 45
BCM_SHELF_LIFE_DAYS = VARIABLES["oh_l"].shelf_life_days or 0

_PATIENT = {"age": "Age", "male": "Male sex", "years_on_dialysis": "Years on dialysis"}
DEFAULT = {
    **_PATIENT,
    "usual_weight": "Usual pre-dialysis weight",
    "height_cm": "Height",
    "usual_bmi": "Usual BMI",
    "usual_sbp": "Usual pre-dialysis systolic",
    "usual_dbp": "Usual pre-dialysis diastolic",
    "usual_pulse": "Usual pre-dialysis pulse",
    "normal_gap": "BCM normohydration weight against the usual weight",
    "nadir90_rate_12": "Share of sessions with a low systolic",
    "fall_12": "Usual fall in systolic during a session",
}
PUBLISHED = {**_PATIENT, "bmi": "Pre-dialysis BMI", "sbp": "Systolic", "dbp": "Diastolic", "pulse": "Pulse"}
# Post-dialysis weights echo the prescription, so they only ever enter the report's comparison.
POST_WEIGHTS = {"post_gap": "Usual post-dialysis weight against the usual pre-dialysis weight"}
LABELS = DEFAULT | PUBLISHED | POST_WEIGHTS | {"weight": "Pre-dialysis weight"}

col = pl.col


def features(history: History, moments: pl.DataFrame) -> pl.DataFrame:
    moments = moments.select("patient_id", "at")
    sessions = history.sessions.drop_nulls("pre_weight_kg").select(
        "patient_id",
        weighed_at="started_at",
        weight="pre_weight_kg",
        sbp="pre_sbp",
        dbp="pre_dbp",
        pulse="pre_pulse",
        post="post_weight_kg",
    )
    measured = history.bcm.drop_nulls("weight_kg")
    # Where no session has a weight, the day's first BCM measurement stands in.
    first_of_day = pl.struct("patient_id", col("measured_at").dt.date()).is_first_distinct()
    visits = measured.filter(first_of_day).select(
        "patient_id", "sbp", "dbp", weighed_at="measured_at", weight="weight_kg",
        pulse=pl.lit(None, pl.Float64), post=pl.lit(None, pl.Float64),
    )  # fmt: skip
    by_session = _weights(moments, sessions, SESSION_WINDOW_DAYS, SESSION_SHELF_LIFE_DAYS)
    by_bcm = _weights(moments, visits, BCM_SHELF_LIFE_DAYS, BCM_SHELF_LIFE_DAYS)
    charted = by_session["weight"].is_not_null()
    rows = with_patient(history, moments).with_columns(
        by_session[name].zip_with(charted, by_bcm[name]) for name in by_session.columns
    )

    heights = history.bcm.drop_nulls("height_cm").select("patient_id", "measured_at", "height_cm")
    labelled = label_sessions(history.sessions, history.readings, history.patients)
    rows = rows.with_columns(
        *_normohydration(moments, measured),
        *earlier_sessions(labelled, moments, "at").select("nadir90_rate_12", "fall_12"),
        # Children grow, so the latest measured height comes before the registered one.
        height_cm=latest(moments, heights, "measured_at")["height_cm"].fill_null(rows["height_cm"]),
    )
    square_metres = (col("height_cm") / 100) ** 2
    return rows.with_columns(
        bmi=col("weight") / square_metres,
        usual_bmi=col("usual_weight") / square_metres,
        normal_gap=col("normal_weight") - col("usual_weight"),
        post_gap=col("usual_post") - col("usual_weight"),
        log_weight=pl.coalesce("usual_weight", "weight").log(),
        has_bcm=col("normal_weight").is_not_null().cast(pl.Float64),
    )


def _weights(moments: pl.DataFrame, weighings: pl.DataFrame, window: int, shelf_life: int) -> pl.DataFrame:
    """The latest weighing, if it is fresh, and as `usual_…` the medians of the weeks before it."""
    values = ["weight", "sbp", "dbp", "pulse"]
    last = latest(moments, weighings, "weighed_at")
    medians = weighings.rolling("weighed_at", period=f"{24 * window}h", group_by="patient_id").agg(
        col(*values, "post").median().name.prefix("usual_")
    )
    cutoff = last.select("patient_id", at=pl.coalesce("weighed_at", "at") - pl.duration(days=SKIPPED_DAYS))
    earlier = latest(cutoff, medians.rename({"weighed_at": "usual_until"}), "usual_until")
    rows = last.with_columns(earlier.select("^usual_.*$"))
    shelf = pl.duration(days=shelf_life)
    fresh = col("at") - col("weighed_at") <= shelf
    unbroken = fresh & (col("weighed_at") - col("usual_until") <= shelf)
    return rows.select(
        pl.when(fresh).then(col("weighed_at", *values)), pl.when(unbroken).then(col("^usual_.*$"))
    )


def _normohydration(moments: pl.DataFrame, measured: pl.DataFrame) -> pl.DataFrame:
    """Weight minus OH, averaged over the latest day's measurements so far. Added fluid cancels out of it."""
    normal = col("weight_kg") - col("oh_l")
    days = measured.select(
        "patient_id",
        normal_at="measured_at",
        normal_weight=(normal.cum_sum() / normal.cum_count()).over(
            "patient_id", col("measured_at").dt.date()
        ),
    )
    fresh = col("at") - col("normal_at") <= pl.duration(days=BCM_SHELF_LIFE_DAYS)
    return latest(moments, days, "normal_at").select(pl.when(fresh).then(col("normal_at", "normal_weight")))
