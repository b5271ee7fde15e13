"""When weight has moved so far since the last BCM measurement that it cannot be read as fluid."""

import polars as pl

from predictors.families.applicability import first_reason, kilograms

# More than a long weekend's gain on top of weeks of overload, and less than a wheelchair.
MAX_CHANGE_SHARE, MAX_CHANGE_KG = 0.15, 10.0
# Nobody arrives for dialysis this far under their normohydration weight by losing water alone.
MIN_SHARE_OF_NORMAL = 0.97
# Nor at all under it, after losing this share of their usual weight.
LARGE_FALL = 0.04
# Most absences this long are hospital stays. One who comes back this much lighter has lost tissue there.
LONG_ABSENCE_DAYS, FALL_WHILE_AWAY = 7, 0.03
# A rise of this share may be ordinary, however overloaded the BCM found the patient.
ORDINARY_RISE = 0.04

col = pl.col


def not_fluid(arrival_weight: str) -> pl.Expr:
    """Why a row of features gets no estimate, naming the weight; null where the change may be fluid."""
    then, arrival = col("last_weight"), col(arrival_weight)
    normal = then - col("last_oh")
    most = (MAX_CHANGE_SHARE * then).clip(upper_bound=MAX_CHANGE_KG)

    # Overload that the BCM measured may since have gone, and would leave room for a wheelchair.
    heavy = (col("weight") - normal > most) & (col("weight_change") > ORDINARY_RISE * then)
    too_far = heavy | (col("weight_change").abs() > most)

    arrived_then = pl.min_horizontal("last_usual", then + col("last_removed"))
    fall = 1 - arrival / arrived_then
    floor = pl.min_horizontal(then, normal)
    wasted = (arrival < MIN_SHARE_OF_NORMAL * floor) | ((arrival < floor) & (fall > LARGE_FALL))

    was_away = col("days_away") - col("last_days_away").fill_null(0) >= LONG_ABSENCE_DAYS

    moved = pl.format(
        "The weight of {} is too far from the {} of the last BCM measurement to be fluid alone. "
        "Check it for a wheelchair or a typing slip, and measure again.",
        kilograms(col("weight")),
        kilograms(then),
    )
    fallen = pl.format(
        "The weight of {} is below the last BCM's normohydration weight of {}, so tissue has "
        "probably been lost. Check the weight, and measure again.",
        kilograms(col("weight")),
        kilograms(normal),
    )
    came_back = pl.format(
        "Since the last BCM measurement the patient has been away, and their pre-dialysis weight has fallen "
        "from {} to {}. Tissue lost in hospital can hide overload. Measure again.",
        kilograms(arrived_then),
        kilograms(arrival),
    )
    return first_reason(
        [(too_far, moved), (wasted, fallen), (was_away & (fall > FALL_WHILE_AWAY), came_back)]
    )
