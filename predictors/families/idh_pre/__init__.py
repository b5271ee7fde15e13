"""Hypotension before a session: who needs closer watch today (Santamera-Lastras et al., 2025)."""

from predictors.families.idh_pre.assessment import assess
from predictors.families.idh_pre.estimates import estimate, low_risk, when_to_predict
from predictors.families.idh_pre.fitting import candidates
from predictors.families.idh_pre.hour_zero import features
from predictors.families.idh_pre.training import OUTCOME, examples, loss, observed, split

__all__ = [
    "OUTCOME",
    "assess",
    "candidates",
    "estimate",
    "examples",
    "features",
    "loss",
    "low_risk",
    "observed",
    "split",
    "when_to_predict",
]
