"""Overhydration now, with no new measurement, and at the end of the session: docs/methods/hydration.md."""

from predictors.families.hydration.assessment import assess
from predictors.families.hydration.estimates import estimate, when_to_predict
from predictors.families.hydration.inputs import features
from predictors.families.hydration.models import candidates
from predictors.families.hydration.training import OUTCOME, examples, loss, observed, split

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
