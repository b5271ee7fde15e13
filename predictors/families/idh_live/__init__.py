"""Hypotension ten minutes ahead, from the last 30 minutes of a session (Kim et al., Front Med, 2022)."""

from predictors.families.idh_live.assessment import assess
from predictors.families.idh_live.estimates import estimate, observed, when_to_predict
from predictors.families.idh_live.inputs import OUTCOME
from predictors.families.idh_live.training import candidates, examples, loss, split
from predictors.families.idh_live.windows import features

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
