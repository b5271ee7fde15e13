"""The dry weight that the unit's clinicians give similar patients: docs/methods/dry-weight.md."""

from predictors.families.dry_weight.assessment import assess
from predictors.families.dry_weight.estimates import estimate, when_to_predict
from predictors.families.dry_weight.inputs import features
from predictors.families.dry_weight.models import candidates
from predictors.families.dry_weight.training import OUTCOME, examples, loss, observed, split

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
