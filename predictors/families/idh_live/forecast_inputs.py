"""What the forecast of the next cuff reading is given, and the limits that it is read against."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from predictors.families.idh_live.inputs import CHANNELS, EARLIER_SPANS, VITAL_SIGNS, WINDOW_MINUTES
from predictors.hypotension.definitions import NEXT_LOW, SYSTOLIC_FALL

MACHINE_CHANNELS = [name for name, term in CHANNELS.items() if term.group != VITAL_SIGNS]


def _level(fall: str) -> pl.Expr:
    return pl.col("pre_sbp") - pl.col(fall)


# Until the first cuff reading, the latest systolic is the pre-dialysis one.
LATEST = _level("latest_fall")
USUAL = _level("above_mean_12")
LAST_DROP = pl.col("latest_fall") - pl.col("previous_fall")
# How far the latest systolic is both well below the start and under 110.
FALLEN_AND_LOW = pl.min_horizontal(pl.col("latest_fall") - 10, 110 - LATEST).clip(0, 30)

# Signs that the pressure is giving way. Each grows as the latest systolic falls, and may only widen the
# forecast downwards.
SLIDING = {
    "fallen": (pl.col("latest_fall") - 10).clip(0, 50),
    "last_drop": LAST_DROP.clip(0, 30),
    "fallen_and_low": FALLEN_AND_LOW,
    "still_falling": pl.min_horizontal(FALLEN_AND_LOW, 2 * LAST_DROP, pl.col("previous_fall")).clip(0),
}
# What the latest systolic moves in the centre. Each rises with it, and may only raise the forecast.
RISING = {
    "latest": LATEST,
    "latest_if_low": LATEST.clip(upper_bound=110),
    "latest_if_fallen": -pl.col("latest_fall").clip(lower_bound=0),
    "latest_if_fallen_low": -FALLEN_AND_LOW,
    "latest_if_still_falling": -SLIDING["still_falling"],
    "mean_today": _level("mean_fall"),
    "lowest_today": _level("largest_fall"),
    "highest_today": pl.col("pre_sbp") + pl.col("largest_rise"),
}
TODAY = {
    "start": pl.col("pre_sbp"),
    "previous": _level("previous_fall"),
    # A long session's later hours are taken as its fourth.
    "minutes": pl.col("minutes").clip(upper_bound=240),
    "first_hour": pl.col("minutes").clip(upper_bound=60),
}
EARLIER = {
    **{
        f"usual_{stem}_{span}": _level(f"above_{stem}_{span}")
        for stem in ("pre", "first", "mean", "nadir")
        for span in EARLIER_SPANS
    },
    "usual_now": _level("above_stage"),
    "usual_next": _level("above_next_stage"),
}
# What the forecast's spread is drawn from. The latest systolic moves none of them, since an upward spread
# that grew with a fall could make the risk fall as the pressure falls.
STEADINESS = {
    "swing_12": pl.col("swing_12"),
    "swing_40": pl.col("swing_40"),
    "swing_today": pl.when(pl.col("cuff_count") > 1).then("earlier_swing").otherwise("swing_12"),
    "usual_dip": pl.col("above_nadir_40") - pl.col("above_mean_40"),
}
TERMS = RISING | TODAY | EARLIER | STEADINESS | SLIDING


def term_values(rows: pl.DataFrame, terms: Sequence[str]) -> NDArray:
    """A column for each term, with NaN where it is unknown."""
    if not terms:
        return np.empty((len(rows), 0))
    return rows.select(TERMS[name].cast(pl.Float64).alias(name) for name in terms).to_numpy()


def latest_systolic(rows: pl.DataFrame) -> NDArray:
    return rows.select(LATEST).to_series().to_numpy()


def has_feed(rows: pl.DataFrame) -> NDArray:
    """Which rows have a window of machine values."""
    any_value = pl.any_horizontal(pl.col(MACHINE_CHANNELS).is_not_null())
    return rows.select(any_value & (pl.col("minutes") >= WINDOW_MINUTES)).to_series().to_numpy()


def boundary(definition: str) -> pl.Expr:
    """The systolic under which a reading meets the definition, halfway between two whole readings."""
    if definition == NEXT_LOW:
        return pl.col("low_limit").ceil() - 0.5
    return pl.col("pre_sbp") - SYSTOLIC_FALL + 0.5


def meets(definition: str, sbp: pl.Expr) -> pl.Expr:
    if definition == NEXT_LOW:
        return sbp < pl.col("low_limit")
    return (pl.col("pre_sbp") - sbp).round(6) >= SYSTOLIC_FALL
