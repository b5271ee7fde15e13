"""What a dry weight model learns from, and how it is held out and judged."""

import numpy as np
import polars as pl

from predictors.doubtful_weights import screen
from predictors.families.applicability import first_reason
from predictors.families.dry_weight.inputs import weight_features, with_hypotension
from predictors.families.dry_weight.limits import MIN_CHILDREN, is_child, weight_moved
from predictors.family import Options, require
from predictors.history import History
from predictors.metrics.agreement import rmse
from predictors.numerics.arrays import Split
from predictors.numerics.splits import patient_folds
from predictors.reporting.readiness import Count
from predictors.timeline import following_by_day

OUTCOME: tuple[str, ...] = ("dry_weight",)
MIN_PATIENTS = 30
# Of those, the ones that the model would answer for.
MIN_ANSWERABLE = 20
FOLDS, INNER_FOLDS = 10, 3
# A prescription set this soon after an estimate is the clinician's answer to the same question.
REVIEW_DAYS = 14


def examples(history: History, options: Options) -> pl.DataFrame:
    """One row for each patient: their latest trusted weighing, and the dry weight then in force."""
    screened = screen(history)
    history = screened.history

    weighings = pl.concat(
        [
            history.sessions.drop_nulls("pre_weight_kg").select("patient_id", at="started_at"),
            history.bcm.drop_nulls("weight_kg").select("patient_id", at="measured_at"),
        ]
    )
    last = weighings.group_by("patient_id").agg(pl.col("at").max()).sort("patient_id")

    rows = with_hypotension(history, weight_features(screened, last))

    # A unit that has just begun often dates every prescription on the day of its upload.
    rows = rows.with_columns(dry_weight=rows["prescribed"].fill_null(observed(history, last)))
    rows = rows.drop("prescribed").drop_nulls("dry_weight")
    require(
        f"Dry weight needs {MIN_PATIENTS} patients with a pre-dialysis weight, and a dry weight "
        f"prescribed no more than {REVIEW_DAYS} days after it; there are {len(rows)}.",
        Count(len(rows), MIN_PATIENTS, "patients with a weight and a dry weight"),
    )
    return rows if options.protocol == "published" else _answerable(rows)


def _answerable(rows: pl.DataFrame) -> pl.DataFrame:
    """Leave out the patients who would get a reason and no number, so that the score is of what serves."""
    rows = rows.filter(first_reason(weight_moved()).is_null())
    if len(rows.filter(is_child)) < MIN_CHILDREN:
        rows = rows.filter(~is_child)

    require(
        f"Dry weight needs {MIN_ANSWERABLE} patients with a steady weight or a recent BCM measurement; there "
        f"are {len(rows)}. Children count once there are {MIN_CHILDREN} of them.",
        Count(len(rows), MIN_ANSWERABLE, "patients with a steady weight or a recent BCM measurement"),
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
