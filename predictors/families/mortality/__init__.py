"""Mortality: Cox regression under four selections of 16 factors (Yang et al., 2022)."""

from functools import partial

import numpy as np
import polars as pl

from predictors.families.mortality.estimates import estimate
from predictors.families.mortality.examples import examples
from predictors.families.mortality.model import SCORE, SELECTIONS, Prognosis, outcomes
from predictors.families.mortality.report import assess
from predictors.family import BASELINE, Candidate, Options, Split
from predictors.metrics.concordance import Concordance
from predictors.prognosis.cohort import features, moments, observed
from predictors.splits import patient_folds

__all__ = [
    "OUTCOME", "assess", "candidates", "estimate", "examples", "features", "loss",
    "moments", "observed", "split",
]  # fmt: skip

OUTCOME: tuple[str, ...] = ("days", "died")
FOLDS, INNER_FOLDS = 5, 3
# With this many deaths to train on, one inner fold is enough to choose a method.
MANY_DEATHS = 2_000


def split(examples: pl.DataFrame, options: Options, *, inner: bool) -> list[Split]:
    died = examples["died"].to_numpy()
    folds = patient_folds(examples["patient_id"], INNER_FOLDS if inner else FOLDS, options.seed, died)
    return folds[:1] if inner and died.sum() > MANY_DEATHS else folds


def candidates(options: Options) -> dict[str, Candidate]:
    published = options.protocol == "published"
    contenders = ["woa"] if published else ["woa", "stepwise", "full", BASELINE]
    labels = {name: f"{label} Cox model" for name, label in SELECTIONS.items()} | {BASELINE: "Age alone"}
    return {
        name: Candidate(
            labels[name],
            partial(Prognosis.fit, method=name, cut=published, seed=options.seed),
            "contender" if name in contenders else "alternative",
        )
        for name in dict.fromkeys([*contenders, *labels])
    }


def loss(rows: pl.DataFrame, predicted: np.ndarray) -> float:
    return 1 - Concordance(*outcomes(rows))(predicted[:, SCORE])
