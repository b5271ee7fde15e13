"""The one shape that rows have inside the writer, and dates of which only a year or a month is known."""

from collections.abc import Mapping

import polars as pl

from clinic.models import Precision
from predictors import clock

IMPRECISE_DATES = ("birth_date", "first_dialysis_date", "admitted_date")


def shaped(rows: pl.DataFrame, fields: Mapping[str, pl.DataType], time_zone: str) -> pl.DataFrame:
    """Rows with a number, a `patient_id` and every field, with times in UTC and empty text as null."""
    if "row" not in rows:
        rows = rows.with_row_index("row", offset=1)

    schema = {"row": pl.Int64(), "patient_id": pl.String(), **fields}
    # A row of any kind may give a date of birth, to confirm whose it is.
    if "birth_date" in rows:
        schema |= {"birth_date": pl.Date(), "birth_date_precision": pl.String()}
    rows = rows.select(_typed(rows, name, wanted, time_zone).alias(name) for name, wanted in schema.items())

    for date in IMPRECISE_DATES:
        if date in rows:
            rows = rows.with_columns(_mid_period(date))
    return rows


def _typed(rows: pl.DataFrame, name: str, wanted: pl.DataType, time_zone: str) -> pl.Expr:
    column, found = pl.col(name), rows.schema.get(name)
    if found is None:
        return pl.repeat(None, pl.len(), dtype=wanted)
    if isinstance(found, pl.Datetime) and isinstance(wanted, pl.Datetime):
        if found.time_zone is None:
            column = clock.to_instant(column, time_zone)
        column = column.dt.convert_time_zone("UTC")
    column = column.cast(wanted)
    if wanted != pl.String:
        return column
    # Nobody searches for a name with a no-break space, which comes with text pasted from a page.
    return column.str.normalize("NFC").str.replace_all("\xa0", " ").str.strip_chars().replace("", None)


def _mid_period(name: str) -> list[pl.Expr]:
    date, precision = pl.col(name), pl.col(f"{name}_precision")
    return [
        pl.when(precision == Precision.YEAR.value)
        .then(pl.date(date.dt.year(), 7, 1))
        .when(precision == Precision.MONTH.value)
        .then(pl.date(date.dt.year(), date.dt.month(), 15))
        .otherwise(date)
        .alias(name),
        pl.when(date.is_not_null()).then(precision).fill_null(Precision.DAY.value),
    ]


def earliest(name: str, precision: str | None = None) -> pl.Expr:
    """The first day that a date could stand for, at its own precision or that of another column."""
    known = pl.col(f"{precision or name}_precision")
    period = known.replace_strict({"year": "1y", "month": "1mo"}, default="1d", return_dtype=pl.String)
    return pl.col(name).dt.truncate(period)


def could_be_same_day(first: str, second: str) -> pl.Expr:
    return (earliest(first) == earliest(second, first)) | (earliest(second) == earliest(first, second))
