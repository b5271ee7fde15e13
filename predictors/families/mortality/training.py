"""What a mortality model learns from, and how it is held out and judged."""

import numpy as np
import polars as pl

from predictors.families.mortality.models import SCORE, outcomes
from predictors.family import CannotTrain, Options
from predictors.history import History
from predictors.metrics.concordance import Concordance
from predictors.numerics.arrays import Split
from predictors.numerics.splits import patient_folds
from predictors.prognosis.cohort import (
    CHILD_BANDS,
    MIN_CHILD_DEATHS,
    MIN_FOLLOWED,
    age_band,
    at_entry,
    horizons,
    left_before_records,
)
from predictors.prognosis.factors import FACTORS
from predictors.reporting.readiness import Count

OUTCOME: tuple[str, ...] = ("days", "died", "transplanted")
FOLDS, INNER_FOLDS = 5, 3
# With this many deaths to train on, one inner fold is enough to choose a method.
MANY_DEATHS = 2_000
MIN_DEATHS = 30


def examples(history: History, options: Options) -> pl.DataFrame:
    everyone = at_entry(history)
    rows = everyone.filter(~left_before_records(history.local_date(pl.col("at"))))
    leavers = len(everyone) - len(rows)

    band = pl.lit(pl.Series(age_band(rows["age"])))
    is_adult = band == len(CHILD_BANDS)
    rows = rows.filter(is_adult | (pl.col("died").sum().over(band) >= MIN_CHILD_DEATHS))

    if (deaths := rows["died"].sum()) < MIN_DEATHS:
        advice = (
            f"Another {leavers:,} left before the lab results or sessions on record begin, and counting "
            "them alone for those years would overstate risk. Import those years' results or sessions."
            if leavers
            else "Import the outcomes of past patients. Each patient also needs a lab result, a session, an "
            "admission date or a first dialysis date to be followed from."
        )
        raise CannotTrain(
            f"A mortality model needs at least {MIN_DEATHS} deaths, and there are {deaths} among the "
            f"{len(rows):,} patients with follow-up. {advice}",
            Count(int(deaths), MIN_DEATHS, "deaths"),
        )
    if not horizons(rows):
        raise CannotTrain(
            f"A mortality model needs at least {MIN_FOLLOWED} patients followed for a year, and some "
            "deaths within that time. Import the sessions, labs or last contact dates of those still alive."
        )

    return rows.select("patient_id", "at", *FACTORS, "years_on_record", *OUTCOME)


def split(examples: pl.DataFrame, options: Options, *, inner: bool) -> list[Split]:
    died = examples["died"].to_numpy()
    folds = patient_folds(examples["patient_id"], INNER_FOLDS if inner else FOLDS, options.seed, died)
    return folds[:1] if inner and died.sum() > MANY_DEATHS else folds


def loss(rows: pl.DataFrame, predicted: np.ndarray) -> float:
    return 1 - Concordance(*outcomes(rows))(predicted[:, SCORE])
