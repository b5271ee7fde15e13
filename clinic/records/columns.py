"""The one shape that rows have inside the writer, whether they are arriving or already stored."""

import re
from collections.abc import Iterable

import polars as pl
from django.db.models import QuerySet

from clinic.frames import frame
from clinic.models import Precision
from predictors import clock
from predictors.history import dtype
from predictors.schema.kinds import KINDS, SPECTRUM_COLUMN
from predictors.schema.variables import VARIABLES

IMPRECISE_DATES = ("birth_date", "first_dialysis_date", "admitted_date")
# A lab result is one value, though it takes four columns.
LAB_RESULT = ("value", "qualifier", "original_text", "original_unit")
CUFF = ("sbp", "dbp", "map", "pulse")


def fields(kind: str) -> dict[str, pl.DataType]:
    """What a record of the kind holds, apart from whose it is and a spectrum."""
    found = {variable.code: dtype(variable) for variable in KINDS[kind].variables}
    del found["patient_id"]
    if kind == "patients":
        found |= {f"{date}_precision": pl.String() for date in IMPRECISE_DATES}
    elif kind == "labs":
        del found["unit"]
        found |= dict.fromkeys(LAB_RESULT[1:], pl.String())
    return found


def key(kind: str) -> list[str]:
    return list(KINDS[kind].key)


def spectrum(names: Iterable[str]) -> list[str]:
    return [name for name in names if re.match(SPECTRUM_COLUMN, name)]


def cells(kind: str, names: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """The values outside the key, each with the columns that change together when it does."""
    codes = [code for code in fields(kind) if code in VARIABLES and code not in key(kind)] + spectrum(names)
    together = {date: (date, f"{date}_precision") for date in IMPRECISE_DATES} | {"value": LAB_RESULT}
    return {code: together.get(code, (code,)) for code in codes}


def shaped(kind: str, rows: pl.DataFrame, time_zone: str) -> pl.DataFrame:
    """Rows with a number and every column of the kind, with times in UTC and empty text as null."""
    if "row" not in rows:
        rows = rows.with_row_index("row", offset=1)
    schema = {"row": pl.Int64(), "patient_id": pl.String()} | fields(kind)
    if "birth_date" in rows:
        schema |= {"birth_date": pl.Date(), "birth_date_precision": pl.String()}
    if kind == "bcm":
        schema |= dict.fromkeys(spectrum(rows.columns), pl.Float64())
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


def stored(kind: str, records: QuerySet, frequencies: Iterable[str] = ()) -> pl.DataFrame:
    """Stored records as `pk`, the keys of their `patient` and `upload`, the kind's fields and the given frequencies."""
    paths = {
        name: ("unit__name" if name == "unit" else name, wanted) for name, wanted in fields(kind).items()
    }
    paths |= {"pk": ("pk", pl.Int64()), "patient": ("pk" if kind == "patients" else "patient", pl.Int64())}
    paths["upload"] = ("upload", pl.Int64())
    if not (schema := dict.fromkeys(frequencies, pl.Float64)):
        return frame(records, paths)
    found = frame(records, paths | {"spectrum": ("spectrum", pl.String())})
    return found.with_columns(pl.col("spectrum").str.json_decode(pl.Struct(schema))).unnest("spectrum")


def as_text(wanted: pl.DataType, name: str, value: pl.Expr, prefix: str = "") -> pl.Expr:
    """A cell other than a time, as files spell it. `prefix` begins the names of the cell's other columns."""
    text = value.cast(pl.String)
    if name in IMPRECISE_DATES:
        lengths = {"year": 4, "month": 7, "day": 10}
        return text.str.head(
            pl.col(f"{prefix}{name}_precision").replace_strict(lengths, return_dtype=pl.Int8)
        )
    if wanted == pl.Boolean:
        return value.replace_strict({True: "yes", False: "no"}, return_dtype=pl.String)
    if wanted == pl.Float64:
        # PostgreSQL keeps the sign of a zero, and SQLite does not.
        text = text.str.strip_suffix(".0").replace("-0", "0")
    if name == "value":
        return pl.coalesce(pl.col(f"{prefix}qualifier").fill_null("") + text, f"{prefix}original_text")
    return text
