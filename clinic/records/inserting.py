"""Inserts new rows by each database's fastest way: COPY on PostgreSQL, `executemany` on SQLite."""

import json
from itertools import chain, groupby
from typing import Any

import polars as pl
from django.db import connection
from django.db.models import Field

from clinic.accounts.actors import Actor, author_of
from clinic.models import Unit, Upload
from clinic.models.clinical import TABLES
from clinic.models.names import sort_name
from clinic.records import columns
from predictors import clock

# SQLite takes them twice as fast as one at a time.
ROWS_A_STATEMENT = 32


def insert(kind: str, rows: pl.DataFrame, actor: Actor, unit: Unit, upload: Upload | None) -> None:
    """The rows have been checked, and the caller holds their patients' locks."""
    given: dict[str, Any] = {name: pl.col(name) for name in columns.fields(kind)}
    author = author_of(actor)
    given |= {"upload": pl.lit(upload and upload.pk), "author": pl.lit(author and author.pk)}
    if kind == "patients":
        units = dict(Unit.objects.values_list("name", "pk"))
        given |= {
            "identifier": pl.col("patient_id"),
            "sort_name": pl.lit(_sort_names(rows)),
            "unit": pl.col("unit").replace_strict(units, default=unit.pk),
        }
    else:
        given["patient"] = pl.col("patient")
    if frequencies := columns.spectrum(rows.columns):
        given["spectrum"] = pl.lit(_spectra(rows.select(frequencies)))

    table = TABLES[kind]._meta
    values = rows.with_columns(
        _value(field, given).alias(f"db {field.column}")
        for field in table.concrete_fields
        if not field.primary_key
    ).select(pl.col("^db .*$").name.map(lambda name: name.removeprefix("db ")))
    # Most files have few of the columns, and the database fills the rest with null for nothing.
    values = values.select(column for column in values if column.null_count() < len(column))
    quote = connection.ops.quote_name
    target = f"{quote(table.db_table)} ({', '.join(map(quote, values.columns))})"
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            with (
                connection.wrap_database_errors,
                cursor.copy(f"COPY {target} FROM STDIN (FORMAT csv)") as copy,
            ):
                copy.write(values.write_csv(include_header=False))
        else:
            marks = f"({', '.join(['%s'] * values.width)})"
            cells = list(chain.from_iterable(_for_sqlite(values).rows()))
            size = ROWS_A_STATEMENT * values.width
            statements = (cells[start : start + size] for start in range(0, len(cells), size))
            for length, alike in groupby(statements, len):
                rows_of_marks = ", ".join([marks] * (length // values.width))
                # A failure ends the transaction anyway, and “OR FAIL” spares a journal for each statement.
                cursor.executemany(f"INSERT OR FAIL INTO {target} VALUES {rows_of_marks}", alike)


def _value(field: Field, given: dict[str, pl.Expr]) -> pl.Expr:
    if field.name not in given:
        return pl.lit(field.get_db_prep_save(field.get_default(), connection))
    return given[field.name].fill_null("") if field.get_default() == "" else given[field.name]


def _sort_names(patients: pl.DataFrame) -> pl.Series:
    names = patients.select("family_name", "given_name", "patient_id").fill_null("")
    return pl.Series([sort_name(*parts) for parts in names.iter_rows()], dtype=pl.String)


def _spectra(frequencies: pl.DataFrame) -> pl.Series:
    spectra = (
        {name: value for name, value in row.items() if value is not None}
        for row in frequencies.iter_rows(named=True)
    )
    return pl.Series([json.dumps(spectrum) if spectrum else None for spectrum in spectra], dtype=pl.String)


def _for_sqlite(values: pl.DataFrame) -> pl.DataFrame:
    return values.with_columns(
        # SQLite compares times as text, so they are spelt exactly as Django spells them.
        pl.col(clock.INSTANT).dt.replace_time_zone(None).cast(pl.String).str.strip_suffix(".000000"),
        pl.col(pl.Date).cast(pl.String),
        # SQLite stores NaN as null, and the driver binds a float several times faster than None.
        pl.col(pl.Float64).fill_null(float("nan")),
    )
