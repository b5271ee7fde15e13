"""Dry weight's inputs. No default one rises with retained fluid."""

import polars as pl

from predictors.doubtful_weights import Screened, screen
from predictors.families.weighed_bcm import with_weighing
from predictors.history import History
from predictors.hypotension.labels import label_sessions
from predictors.hypotension.summaries import recent_sessions
from predictors.schema.variables import VARIABLES
from predictors.timeline import in_force, latest, with_patient

# The usual weight is the median over a month that ends this long before the latest weighing.
SKIPPED_DAYS, SKIPPED_HOURS_AT_FIRST = 6, 12
SESSION_WINDOW_DAYS, SESSION_SHELF_LIFE_DAYS = 28, 45
# With no BCM, only the lowest usual weight of this many days is known to hold no recent overload.
LOWEST_WINDOW_DAYS = 180
BCM_SHELF_LIFE_DAYS = VARIABLES["oh_l"].shelf_life_days or 0
# Dry weight as a share of pre-dialysis weight. It only puts patients with and without a BCM on one scale:
# the model learns the unit's own share.
TYPICAL_DRY_SHARE = 0.965

_PATIENT = {"age": "Age", "male": "Male sex", "years_on_dialysis": "Years on dialysis"}
HYPOTENSION = {
    "nadir90_rate_12": "Share of sessions with a low systolic",
    "fall_12": "Usual fall in systolic during a session",
}
DEFAULT = {
    **_PATIENT,
    "reference_weight": "Reference weight",
    "has_bcm": "Having a recent BCM measurement",
    "height_cm": "Height",
    "reference_bmi": "BMI at the reference weight",
    "usual_sbp": "Usual pre-dialysis systolic",
    "usual_dbp": "Usual pre-dialysis diastolic",
    "usual_pulse": "Usual pre-dialysis pulse",
    **HYPOTENSION,
}
PUBLISHED = {**_PATIENT, "bmi": "Pre-dialysis BMI", "sbp": "Systolic", "dbp": "Diastolic", "pulse": "Pulse"}
# Post-dialysis weights echo the prescription, so they only ever enter the report's comparison.
POST_WEIGHTS = {"post_gap": "Usual post-dialysis weight against the reference weight"}
LABELS = DEFAULT | PUBLISHED | POST_WEIGHTS | {"weight": "Pre-dialysis weight"}

col = pl.col


def features(history: History, prediction_times: pl.DataFrame) -> pl.DataFrame:
    screened = screen(history)
    return with_hypotension(screened.history, weight_features(screened, prediction_times))


def with_hypotension(history: History, rows: pl.DataFrame) -> pl.DataFrame:
    """Add the `HYPOTENSION` inputs, which take every cuff reading to work out."""
    labelled = label_sessions(history.sessions, history.readings, history.patients, history.time_zone)
    return rows.with_columns(recent_sessions(labelled, rows.select("patient_id", "at")))


def weight_features(screened: Screened, prediction_times: pl.DataFrame) -> pl.DataFrame:
    """The other inputs, from trusted weights. `doubt` and `prescribed` can stop an estimate, and never move it."""
    history = screened.history
    prediction_times = prediction_times.select("patient_id", "at")
    rows = with_patient(history, prediction_times).with_columns(_weighings(history, prediction_times))

    heights = history.bcm.drop_nulls("height_cm").select("patient_id", "measured_at", "height_cm")
    rows = rows.with_columns(
        *_normohydration(prediction_times, history),
        doubt=screened.doubt(prediction_times, on_arrival=True),
        prescribed=in_force(prediction_times, history.dry_weights, "set_on", history.time_zone)[
            "dry_weight_kg"
        ],
        # Children grow, so the latest measured height comes before the registered one.
        height_cm=latest(prediction_times, heights, "measured_at")["height_cm"].fill_null(rows["height_cm"]),
    )
    return _derived(screened.with_skipped_bcm(rows))


def without_bcm(rows: pl.DataFrame) -> pl.DataFrame:
    """The same patients as the model would see them had they never been measured."""
    return _derived(rows.with_columns(normal_weight=pl.lit(None, pl.Float64)))


def _derived(rows: pl.DataFrame) -> pl.DataFrame:
    # Pre-dialysis weight is tissue and fluid together. Where a BCM tells them apart it is no input at all,
    # for a model fitted to prescriptions would trust it over the BCM and pass retained fluid on.
    reference = pl.coalesce("normal_weight", TYPICAL_DRY_SHARE * pl.coalesce("usual_lowest", "weight"))
    square_metres = (col("height_cm") / 100) ** 2
    return rows.with_columns(
        reference_weight=reference,
        reference_bmi=reference / square_metres,
        bmi=col("weight") / square_metres,
        post_gap=col("usual_post") - reference,
        log_weight=reference.log(),
        has_bcm=col("normal_weight").is_not_null().cast(pl.Float64),
    )


def _weighings(history: History, prediction_times: pl.DataFrame) -> pl.DataFrame:
    """The latest and usual values on arrival. Where no session has a weight, the day's first BCM stands in."""
    sessions = history.sessions.drop_nulls("pre_weight_kg").select(
        "patient_id",
        weighed_at="started_at",
        weight="pre_weight_kg",
        sbp="pre_sbp",
        dbp="pre_dbp",
        pulse="pre_pulse",
        post="post_weight_kg",
    )
    by_session = _weights(prediction_times, sessions, SESSION_WINDOW_DAYS, SESSION_SHELF_LIFE_DAYS)
    charted = by_session["weight"].is_not_null()
    if charted.all():
        return by_session

    measured = history.bcm.drop_nulls("weight_kg").filter(_first_of_day(history))
    missing = pl.lit(None, pl.Float64)
    visits = measured.select(
        "patient_id", "sbp", "dbp", weighed_at="measured_at", weight="weight_kg", pulse=missing, post=missing
    )
    by_bcm = _weights(prediction_times, visits, BCM_SHELF_LIFE_DAYS, BCM_SHELF_LIFE_DAYS)
    return pl.DataFrame([by_session[name].zip_with(charted, by_bcm[name]) for name in by_session.columns])


def _weights(
    prediction_times: pl.DataFrame, weighings: pl.DataFrame, window: int, shelf_life: int
) -> pl.DataFrame:
    """The latest weighing, if it is fresh, and as `usual_…` the medians of the weeks before it."""
    values = ["weight", "sbp", "dbp", "pulse"]
    # Three sessions span the week's long and short intervals.
    recent = col("weight").rolling_median(3, min_samples=1).over("patient_id")
    last = latest(prediction_times, weighings.with_columns(recent_weight=recent), "weighed_at")

    medians = _usual(weighings, values, window)

    def usual(skipped_hours: int) -> pl.DataFrame:
        cutoff = pl.coalesce("weighed_at", "at") - pl.duration(hours=skipped_hours)
        return latest(last.select("patient_id", at=cutoff), medians, "usual_until")

    # In a patient's first week, the visits before the latest are all there is.
    weeks, visits = usual(24 * SKIPPED_DAYS), usual(SKIPPED_HOURS_AT_FIRST)
    settled = weeks["usual_until"].is_not_null()
    earlier = pl.DataFrame([weeks[name].zip_with(settled, visits[name]) for name in weeks.columns])
    rows = last.with_columns(earlier.select("^usual_.*$"))
    shelf = pl.duration(days=shelf_life)
    fresh = col("at") - col("weighed_at") <= shelf
    unbroken = fresh & (col("weighed_at") - col("usual_until") <= shelf)
    return rows.select(
        pl.when(fresh).then(col("weighed_at", "recent_weight", *values)),
        pl.when(unbroken).then(col("^usual_.*$")),
    )


def _usual(weighings: pl.DataFrame, values: list[str], window: int) -> pl.DataFrame:
    """At each weighing, the medians of the `window` days up to it, and the lowest that the weight's has been."""
    medians = weighings.rolling("weighed_at", period=f"{24 * window}h", group_by="patient_id").agg(
        col(*values, "post").median().name.prefix("usual_"), count=pl.len()
    )

    # A median of one or two weights may be low by chance, and would then stay the lowest for months.
    settled = pl.when(col("count") >= 3).then("usual_weight").otherwise(float("inf"))
    lowest = settled.rolling_min_by("weighed_at", f"{24 * LOWEST_WINDOW_DAYS}h").over("patient_id")
    first = col("weighed_at").first().over("patient_id")

    return medians.select(
        "patient_id",
        "^usual_.*$",
        usual_until="weighed_at",
        usual_lowest=pl.min_horizontal(lowest, "usual_weight"),
        usual_for_days=(col("weighed_at") - first).dt.total_days(),
    )


def _normohydration(prediction_times: pl.DataFrame, history: History) -> pl.DataFrame:
    """Weight minus OH, from which added fluid cancels out.

    The day's first measurement gives it: later ones often carry a copy of the pre-dialysis weight.
    """
    days = (
        with_weighing(history)
        .drop_nulls("weight")
        .filter(_first_of_day(history))
        .select("patient_id", normal_at="at", normal_weight=col("weight") - col("oh_l"), bcm_weight="weight")
    )
    fresh = col("at") - col("normal_at") <= pl.duration(days=BCM_SHELF_LIFE_DAYS)
    found = latest(prediction_times, days, "normal_at")
    return found.select(pl.when(fresh).then(col("normal_at", "normal_weight", "bcm_weight")))


def _first_of_day(history: History) -> pl.Expr:
    return pl.struct("patient_id", history.local_date(col("measured_at"))).is_first_distinct()
