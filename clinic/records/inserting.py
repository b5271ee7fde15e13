"""Inserts new rows by each database's fastest way: COPY on PostgreSQL, `executemany` on SQLite."""

import polars as pl
from django.db import connection
from django.db.models import CharField, Field, Model

from clinic.accounts.actors import Actor, author_of
from clinic.models import Unit, Upload
from clinic.records.kind import RecordKind
from predictors import clock

# SQLite takes them twice as fast as one at a time.
ROWS_A_STATEMENT = 32


def insert(kind: RecordKind, rows: pl.DataFrame, actor: Actor, unit: Unit, upload: Upload | None) -> None:
    """Insert checked rows. The caller holds their patients' locks."""
    author = author_of(actor)
    given = kind.table_values(rows, unit)
    given |= {"upload": pl.lit(upload and upload.pk), "author": pl.lit(author and author.pk)}

    table = kind.table._meta
    values = rows.with_columns(
        _value(field, given).alias(f"db {field.column}")
        for field in table.concrete_fields
        if not field.primary_key
    ).select(pl.col("^db .*$").name.map(lambda name: name.removeprefix("db ")))
    # Most files have few of the columns, and the database fills the rest with null for nothing.
    values = values.select(column for column in values if column.null_count() < len(column))

    insert_rows(kind.table, values)


def insert_rows(table: type[Model], values: pl.DataFrame) -> None:
    """Insert a frame whose columns are the table's own."""
    quote = connection.ops.quote_name
    target = f"{quote(table._meta.db_table)} ({', '.join(map(quote, values.columns))})"
    if connection.vendor == "postgresql":
        _copy(target, values)
    else:
        _insert_many(target, values)


def _value(field: Field, given: dict[str, pl.Expr]) -> pl.Expr:
    if field.name not in given:
        return pl.lit(field.get_db_prep_save(field.get_default(), connection))

    is_text = isinstance(field, CharField) and not field.null
    return given[field.name].fill_null("") if is_text else given[field.name]


def _copy(target: str, values: pl.DataFrame) -> None:
    with (
        connection.cursor() as cursor,
        connection.wrap_database_errors,
        cursor.copy(f"COPY {target} FROM STDIN (FORMAT csv)") as copy,
    ):
        copy.write(values.write_csv(include_header=False))


def _insert_many(target: str, values: pl.DataFrame) -> None:
    values = _for_sqlite(values)
    whole_statements = values.height - values.height % ROWS_A_STATEMENT

    _insert_in_statements(target, values[:whole_statements], ROWS_A_STATEMENT)
    _insert_in_statements(target, values[whole_statements:], 1)


def _insert_in_statements(target: str, values: pl.DataFrame, rows_a_statement: int) -> None:
    if values.is_empty():
        return

    # Each statement draws on the columns in turn, once for each of its rows. Building rows first takes as
    # long as inserting them.
    columns = [iter(column.to_list()) for column in values]
    parameters = zip(*columns * rows_a_statement, strict=True)
    marks = ", ".join([f"({', '.join(['%s'] * values.width)})"] * rows_a_statement)

    with connection.cursor() as cursor:
        # A failure ends the transaction anyway, and “OR FAIL” spares a journal for each statement.
        cursor.executemany(f"INSERT OR FAIL INTO {target} VALUES {marks}", list(parameters))


def _for_sqlite(values: pl.DataFrame) -> pl.DataFrame:
    return values.with_columns(
        # SQLite compares times as text, so they are spelt exactly as Django spells them.
        pl.col(clock.INSTANT).dt.replace_time_zone(None).cast(pl.String).str.strip_suffix(".000000"),
        pl.col(pl.Date).cast(pl.String),
        # SQLite stores NaN as null, and the driver binds a float several times faster than None.
        pl.col(pl.Float64).fill_null(float("nan")),
    )
