"""When a patient's records support no dry weight. Each reason says what to do."""

import polars as pl

from predictors.dialysis.age import ADULT_AGE
from predictors.estimators.correction import Correction
from predictors.families.applicability import Check, kilograms, unfamiliar
from predictors.families.dry_weight.inputs import SESSION_SHELF_LIFE_DAYS

# Children carry and gain fluid differently, so only this many of their own prescriptions speak for them.
MIN_CHILDREN = 20
# The key in a model's `ranges`, which it has only if it learned from that many.
CHILD_AGES = "child_age"

# Arriving under this share of a BCM's weight, with and without its fluid, means that tissue was lost since.
MIN_SHARE_OF_BCM_WEIGHT = 0.99
# With no BCM, weight that moves further than this, as a share or in kg, may be either tissue or fluid.
MAX_RISE_SHARE, MAX_RISE_KG = 0.04, 3.0
MAX_FALL_SHARE, MAX_FALL_KG = 0.03, 2.5
# With no BCM and no prescription, a shorter record may be overloaded from end to end.
MIN_DAYS_OF_WEIGHTS = 56
# No ward misjudges a patient by this share on the dry side, but a wheelchair adds it.
MAX_ABOVE_PRESCRIPTION = 0.1
# As far the other way, a mistyped OH is likelier than the overload, and neither is acted on unchecked.
MAX_BELOW_PRESCRIPTION = 0.1
# A suggestion and its interval stay this far below the latest pre-dialysis weight: one step of the scale.
MIN_BELOW_WEIGHT_KG = 0.1

MEASURE = "Measure with the BCM, or examine the patient."

col = pl.col

is_child = (col("age") < ADULT_AGE).fill_null(False)
_unmeasured = col("normal_weight").is_null()


def highest_possible() -> pl.Expr:
    return col("weight") - MIN_BELOW_WEIGHT_KG


def too_little() -> list[Check]:
    """The record lacks a weight to start from."""
    return [
        (col("weight").is_null(), f"No pre-dialysis weight in the last {SESSION_SHELF_LIFE_DAYS} days."),
        (col("doubt").is_not_null(), col("doubt")),
        (
            _unmeasured & col("usual_weight").is_null(),
            "The model needs an earlier weight or a BCM measurement: one weighing may be mostly fluid.",
        ),
        (
            _unmeasured & col("prescribed").is_null() & (col("usual_for_days") < MIN_DAYS_OF_WEIGHTS),
            f"There is no prescription yet, and so few weeks of weights may all include fluid. {MEASURE}",
        ),
    ]


def weight_moved() -> list[Check]:
    """Weight has changed in a way that the reference weight cannot follow."""
    recent, usual, lowest = col("recent_weight"), col("usual_weight"), col("usual_lowest")
    rose = recent - lowest > (MAX_RISE_SHARE * lowest).clip(upper_bound=MAX_RISE_KG)
    fell = usual - recent > (MAX_FALL_SHARE * usual).clip(upper_bound=MAX_FALL_KG)

    def cannot_tell(verb: str, start: pl.Expr) -> pl.Expr:
        sentence = f"Pre-dialysis weight has {verb} from {{}} to {{}}, and weight alone cannot tell fluid from tissue."
        return pl.format(f"{sentence} {MEASURE}", kilograms(start), kilograms(recent))

    measured_floor = MIN_SHARE_OF_BCM_WEIGHT * pl.min_horizontal("normal_weight", "bcm_weight")
    below_bcm = ~_unmeasured & (col("weighed_at") > col("normal_at")) & (col("weight") < measured_floor)
    arrives_below = pl.format(
        "The patient now arrives at {}, below the last BCM's normohydration weight of {}. Measure again.",
        kilograms(col("weight")),
        kilograms(col("normal_weight")),
    )

    return [
        (_unmeasured & fell, cannot_tell("fallen", usual)),
        (_unmeasured & rose, cannot_tell("risen", lowest)),
        (below_bcm, arrives_below),
    ]


def outside_training(model: Correction) -> list[Check]:
    """The model has not seen patients like this one."""
    youngest, oldest = model.ranges.get(CHILD_AGES, (0, 0))
    seen = col("age").is_between(youngest - 2, oldest + 2) if CHILD_AGES in model.ranges else pl.lit(False)
    no_evidence = (
        f"The model has not learned from {MIN_CHILDREN} or more children, with some of this age. "
        "Set the dry weight by examination and the BCM."
    )
    return [(is_child & ~seen, no_evidence), *unfamiliar(model, weight="reference_weight")]


def impossible_answer() -> list[Check]:
    """The model's `value`, with its half-`width`, contradicts the record."""
    not_below = pl.format(
        f"The latest pre-dialysis weight, {{}}, is no higher than the dry weight that earlier records point "
        f"to. Tissue may have been lost, or the patient may be dry. {MEASURE}",
        kilograms(col("weight")),
    )
    far_above = pl.format(
        f"Pre-dialysis weight, at {{}}, stands far above the prescribed {{}}, and weight alone cannot tell "
        f"fluid from tissue. {MEASURE}",
        kilograms(col("recent_weight")),
        kilograms(col("prescribed")),
    )
    disagrees = pl.format(
        "The weight of {} and the prescribed dry weight of {} are too far apart for both to be right. "
        "Check them for a wheelchair or a typing slip.",
        kilograms(pl.coalesce("bcm_weight", "weight")),
        kilograms(col("prescribed")),
    )
    far_below = pl.format(
        "The records point to a dry weight far below the prescribed {}. Check the last BCM measurement and "
        f"the prescription for a typing slip. If both are right, the patient may be badly overloaded. {MEASURE}",
        kilograms(col("prescribed")),
    )
    return [
        (col("value") > (1 + MAX_ABOVE_PRESCRIPTION) * col("prescribed"), disagrees),
        (col("value") < (1 - MAX_BELOW_PRESCRIPTION) * col("prescribed"), far_below),
        (col("value") > highest_possible(), not_below),
        (_unmeasured & (col("value") - col("width") > col("prescribed")), far_above),
    ]
