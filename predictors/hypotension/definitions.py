"""What counts as hypotension: the low systolic that a ward acts on, and the papers' three definitions."""

from functools import lru_cache

import polars as pl

DEFINITIONS = {
    "fall20": "Systolic fall of 20 mmHg or more",
    "nadir90": "Systolic under 90 mmHg (lower in children)",
    "fall20_map10": "Systolic fall of 20 or MAP fall of 10 mmHg or more",
}
# What the forecast of the next cuff reading gives a risk of. Where there is one, staff act on the first.
NEXT_LOW, NEXT_FALL = "next_low", "next_fall20"
FORECASTS = {
    NEXT_LOW: "Low systolic at the next reading",
    NEXT_FALL: "Systolic fall of 20 mmHg or more at the next reading",
}
EVENTS = FORECASTS | DEFINITIONS
# Staff act on a low systolic. A fall of 20 from a high start is common and mostly harmless.
ACTED_ON = "nadir90"
ADULT_NADIR_LIMIT = 90
# Up to this age a patient has a child's limit.
LAST_CHILD_AGE = 10
# From a pre-dialysis systolic this high, the nadir that best predicts death is higher too (Flythe, JASN 2015).
HIGH_START = 160
LIMIT_AFTER_HIGH_START = 100
# A systolic within this many mmHg of the limit is never given as a reason for a lower risk.
NEAR_LIMIT = 10
SYSTOLIC_FALL = 20
MAP_FALL = 10


def low_limit(age: pl.Expr, pre_sbp: pl.Expr, adult_limit: float | pl.Expr = ADULT_NADIR_LIMIT) -> pl.Expr:
    """The systolic under which a reading of a session is low. Every page, count and alert judges by it.

    It is the unit's `adult_limit`, or a child's own, and at least 100 after a start of 160 or more.
    """
    usual = nadir_limit(age, adult_limit)
    starts_high = (pre_sbp >= HIGH_START) & (age > LAST_CHILD_AGE).fill_null(True)
    return pl.when(starts_high).then(pl.max_horizontal(usual, LIMIT_AFTER_HIGH_START)).otherwise(usual)


@lru_cache(maxsize=4096)
def low_limit_for(age: float, pre_sbp: float | None, adult_limit: float = ADULT_NADIR_LIMIT) -> float:
    """`low_limit` for one session."""
    limit = low_limit(pl.lit(age, pl.Float64), pl.lit(pre_sbp, pl.Float64), adult_limit)
    return float(pl.select(limit).item())


def nadir_limit(age: pl.Expr, adult_limit: float | pl.Expr = ADULT_NADIR_LIMIT) -> pl.Expr:
    """The limit of `nadir90`, whatever the start: 70 + 2 × age up to ten, and the adult limit after."""
    child_limit = pl.min_horizontal(70 + 2 * age.clip(lower_bound=0), adult_limit)
    return pl.when(age <= LAST_CHILD_AGE).then(child_limit).otherwise(adult_limit).cast(pl.Float64)


def mean_pressure(sbp: pl.Expr, dbp: pl.Expr) -> pl.Expr:
    return (sbp + 2 * dbp) / 3


def events(sbp: str = "sbp", map: str = "map") -> list[pl.Expr]:
    """One Boolean column for each definition; null where the pressures it needs were not recorded.

    `sbp` and `map` name a reading's columns or a session's lowest values. The frame also needs `pre_sbp`,
    `pre_map` and `nadir_limit`.
    """
    # Rounded because a MAP is in thirds, and a fall of exactly 10 must not come out as 9.999….
    systolic_fell = (pl.col("pre_sbp") - pl.col(sbp)).round(6) >= SYSTOLIC_FALL
    map_fell = (pl.col("pre_map") - pl.col(map)).round(6) >= MAP_FALL
    return [
        systolic_fell.alias("fall20"),
        (pl.col(sbp) < pl.col("nadir_limit")).alias("nadir90"),
        # Without a MAP only the events could be labelled, and every rate would read 100%.
        pl.when(map_fell.is_not_null()).then(systolic_fell | map_fell).alias("fall20_map10"),
    ]
