"""Hypotension during a session: at the next cuff reading, and ten minutes ahead (Kim et al., Front Med, 2022)."""

from predictors.families.idh_live.assessment import assess
from predictors.families.idh_live.estimates import estimate, low_risk, observed, when_to_predict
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
    "low_risk",
    "observed",
    "split",
    "when_to_predict",
]
