"""Whether a fluid model was trained on patients like this one."""

import polars as pl

from predictors.dialysis.age import ADULT_AGE
from predictors.estimators.correction import Correction

# A condition on a row, and what to say where it holds.
Check = tuple[pl.Expr, str | pl.Expr]


def unfamiliar(model: Correction, *, weight: str) -> list[Check]:
    """A little beyond the training range is allowed, but never across the line between child and adult."""
    checks: list[Check] = []
    if "age" in model.ranges:
        youngest, oldest = model.ranges["age"]
        floor = ADULT_AGE if youngest >= ADULT_AGE else youngest - 2
        ceiling = oldest + (15 if oldest >= ADULT_AGE else 2)
        outside = ~pl.col("age").is_between(floor, ceiling)
        checks.append((outside, "The model was not trained on patients of this age."))
    if weight in model.ranges:
        lightest, heaviest = model.ranges[weight]
        outside = ~pl.col(weight).is_between(0.8 * lightest, 1.25 * heaviest)
        checks.append((outside, "The model was not trained on patients of this weight."))
    return checks


def first_reason(checks: list[Check]) -> pl.Expr:
    """Null where no check holds."""
    return pl.coalesce(
        pl.when(condition).then(pl.lit(reason) if isinstance(reason, str) else reason)
        for condition, reason in checks
    )


def kilograms(weight: pl.Expr) -> pl.Expr:
    """A weight as a reason quotes it."""
    return pl.format("{} kg", weight.round(1))
