"""A patient's age, as the ward's rules count it."""

import polars as pl

ADULT_AGE = 18


def age_in_years(birth_date: pl.Expr, day: pl.Expr) -> pl.Expr:
    """Completed years on a local date, so that a child's limit changes on the birthday."""

    def as_digits(date: pl.Expr) -> pl.Expr:
        return date.dt.year() * 10_000 + date.dt.month().cast(pl.Int32) * 100 + date.dt.day()

    return (as_digits(day) - as_digits(birth_date)) // 10_000
