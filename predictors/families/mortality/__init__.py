"""Mortality: Cox regression under four selections of 16 factors (Yang et al., 2022)."""

from predictors.families.mortality.assessment import assess
from predictors.families.mortality.estimates import estimate
from predictors.families.mortality.models import candidates
from predictors.families.mortality.training import OUTCOME, examples, loss, split
from predictors.prognosis.cohort import features, observed, when_to_predict

__all__ = [
    "OUTCOME",
    "assess",
    "candidates",
    "estimate",
    "examples",
    "features",
    "loss",
    "observed",
    "split",
    "when_to_predict",
]
