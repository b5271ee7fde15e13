"""What a hydration model learns from, and how it is held out and judged."""

import numpy as np
import polars as pl

from predictors.catalogue import PERSONAL_DAYS, PERSONAL_MEASUREMENTS
from predictors.doubtful_weights import screen
from predictors.families.hydration.inputs import OH_SHELF_LIFE_DAYS, SAME_MEASUREMENT, Records
from predictors.families.hydration.limits import not_fluid
from predictors.families.hydration.models import folds
from predictors.family import CannotTrain, Options, require
from predictors.history import History
from predictors.metrics.agreement import rmse
from predictors.numerics.arrays import Split
from predictors.numerics.splits import latest_share
from predictors.reporting.readiness import Count
from predictors.timeline import following

OUTCOME: tuple[str, ...] = ("oh",)
# With fewer, a fold is left with nothing to learn from.
MIN_EXAMPLES, MIN_EXAMPLE_DAYS = 20, 6
# A pool is not thinned below an even share of this many measurements for each patient.
POOLED_ROWS = 800


def examples(history: History, options: Options) -> pl.DataFrame:
    records = Records(history)
    measured = records.measurements.with_columns(day=history.local_date(pl.col("measured_at")))
    count, days = len(measured), measured["day"].n_unique()
    require(
        f"A {'personal' if options.personal else 'pooled'} hydration model needs {PERSONAL_MEASUREMENTS} "
        f"BCM measurements on at least {PERSONAL_DAYS} days; there are {count} on {days}.",
        Count(count, PERSONAL_MEASUREMENTS, "BCM measurements"),
        Count(days, PERSONAL_DAYS, "days with a measurement"),
    )

    rows = records.features(measured).with_columns(measured.select("measured_at", "day", "oh"))
    if options.protocol == "published":
        rows = rows.with_columns(measured.drop(rows.columns, strict=False))
        if all(rows[name].is_null().all() for name in SAME_MEASUREMENT):
            raise CannotTrain(
                "The published protocol needs the BCM's other values, such as ECW, ICW and weight."
            )

    rows = rows.filter(pl.col("days") <= OH_SHELF_LIFE_DAYS, not_fluid("start_weight").is_null())
    require(
        f"Hydration needs {MIN_EXAMPLES} BCM measurements, on at least {MIN_EXAMPLE_DAYS} days, that "
        f"follow the same patient's previous one within {OH_SHELF_LIFE_DAYS} days; there are {len(rows)} "
        f"on {rows['day'].n_unique()}.",
        Count(len(rows), MIN_EXAMPLES, "repeat BCM measurements"),
        Count(rows["day"].n_unique(), MIN_EXAMPLE_DAYS, "days with a repeat measurement"),
    )

    return rows if options.personal else _balanced(rows, options.seed)


def _balanced(rows: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Sample the patients who are measured hourly, lest they set the model and the score for all the rest."""
    counts = rows["patient_id"].unique_counts().to_numpy()
    most = max(3 * np.median(counts), POOLED_ROWS / len(counts))
    draws = pl.Series(np.random.default_rng(seed).random(len(rows)))
    return rows.with_columns(draw=draws).filter(pl.col("draw").rank().over("patient_id") <= most).drop("draw")


def split(examples: pl.DataFrame, options: Options, *, inner: bool) -> list[Split]:
    if options.protocol == "published":
        # One of five random folds is the paper's random 80-20 split.
        return folds(examples, options)[:1]
    return latest_share(examples["day"], 1 / 3 if inner else 1 / 5)


def loss(rows: pl.DataFrame, predicted: np.ndarray) -> float:
    return rmse(rows["oh"], predicted)


def observed(history: History, prediction_times: pl.DataFrame) -> pl.Series:
    """The first measurement within half an hour of the prediction; an earlier one was known to the estimate."""
    measured = screen(history).history.bcm.select("patient_id", "measured_at", "oh_l")
    return following(prediction_times.select("patient_id", "at"), measured, "measured_at", "30m")["oh_l"]
