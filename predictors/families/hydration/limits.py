"""When weight has moved so far since the last BCM measurement that it cannot be read as fluid."""

import polars as pl

from predictors.families.applicability import first_reason, kilograms

# More than a long weekend's gain on top of weeks of overload, and less than a wheelchair.
MAX_CHANGE_SHARE, MAX_CHANGE_KG = 0.15, 10.0
# Nobody arrives for dialysis this far under their normohydration weight by losing water alone.
MIN_SHARE_OF_NORMAL = 0.97

col = pl.col


def not_fluid(arrival_weight: str) -> pl.Expr:
    """Why a row of features gets no estimate, naming the weight; null where the change may be fluid."""
    then, arrival = col("last_weight"), col(arrival_weight)
    too_far = col("weight_change").abs() > (MAX_CHANGE_SHARE * then).clip(upper_bound=MAX_CHANGE_KG)
    wasted = arrival < MIN_SHARE_OF_NORMAL * pl.min_horizontal(then, then - col("last_oh"))

    moved = pl.format(
        "The weight of {} is too far from the {} of the last BCM measurement to be fluid alone. "
        "Check it for a wheelchair or a typing slip, and measure again.",
        kilograms(col("weight")),
        kilograms(then),
    )
    fallen = pl.format(
        "The weight of {} is well below the last BCM's normohydration weight of {}, so tissue has "
        "probably been lost. Check the weight, and measure again.",
        kilograms(col("weight")),
        kilograms(then - col("last_oh")),
    )
    return first_reason([(too_far, moved), (wasted, fallen)])
