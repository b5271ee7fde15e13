"""What a dry weight model learns from, and how it is held out and judged."""

import numpy as np
import polars as pl

from predictors.families.dry_weight.inputs import features
from predictors.family import Options, require
from predictors.history import History
from predictors.metrics.agreement import rmse
from predictors.numerics.arrays import Split
from predictors.numerics.splits import patient_folds
from predictors.reporting.readiness import Count
from predictors.timeline import following_by_day, in_force

OUTCOME = ("dry_weight",)
MIN_PATIENTS = 30
FOLDS, INNER_FOLDS = 10, 3
# A prescription set this soon after an estimate is the clinician's answer to the same question.
REVIEW_DAYS = 14


def examples(history: History, options: Options) -> pl.DataFrame:
    """One row for each patient: their latest weighing, and the dry weight then in force."""
    weighings = pl.concat(
        [
            history.sessions.drop_nulls("pre_weight_kg").select("patient_id", at="started_at"),
            history.bcm.drop_nulls("weight_kg").select("patient_id", at="measured_at"),
        ]
    )
    last = weighings.group_by("patient_id").agg(pl.col("at").max()).sort("patient_id")

    prescribed = in_force(last, history.dry_weights, "set_on", history.time_zone)["dry_weight_kg"]
    # A unit that has just begun often dates every prescription on the day of its upload.
    prescribed = prescribed.fill_null(observed(history, last))

    rows = features(history, last).with_columns(dry_weight=prescribed).drop_nulls("dry_weight")
    require(
        f"Dry weight needs {MIN_PATIENTS} patients with a pre-dialysis weight, and a dry weight "
        f"prescribed no more than {REVIEW_DAYS} days after it; there are {len(rows)}.",
        Count(len(rows), MIN_PATIENTS, "patients with a weight and a dry weight"),
    )
    return rows


def split(examples: pl.DataFrame, options: Options, *, inner: bool) -> list[Split]:
    return patient_folds(examples["patient_id"], INNER_FOLDS if inner else FOLDS, options.seed)


def loss(rows: pl.DataFrame, predicted: np.ndarray) -> float:
    return rmse(rows["dry_weight"], predicted)


def observed(history: History, prediction_times: pl.DataFrame) -> pl.Series:
    """The first prescription set from the day of the prediction on, within `REVIEW_DAYS`."""
    found = following_by_day(
        prediction_times.select("patient_id", "at"),
        history.dry_weights,
        "set_on",
        history.time_zone,
        f"{REVIEW_DAYS}d",
    )
    return found["dry_weight_kg"]
