"""Rows of one batch that have the same key."""

import polars as pl

from clinic.records.kind import RecordKind
from clinic.records.rules import REMARKS, Rule, remarks


def merge_duplicates(kind: RecordKind, rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """One row for each key, and a problem for each row that contradicts another.

    Rows of one key that agree wherever both have a value, such as a cuff row and a machine row, are one
    record. Where they disagree, nothing says which is right, so none is kept.
    """
    key, cells = list(kind.schema.key), kind.cells(rows.columns)
    is_duplicate = rows.select(pl.len().over(key) > 1).to_series()
    if not is_duplicate.any():
        return rows, REMARKS.to_frame()

    duplicates, number = rows.filter(is_duplicate), pl.col("row")
    other = pl.when(number == number.min()).then(number.max()).otherwise(number.min()).over(key)
    disputes = {
        f"disputed {cell.name}": cell.content().drop_nulls().n_unique().over(key) > 1 for cell in cells
    }
    message = pl.format("Row {} is the same record, with another value.", "other")
    problems = remarks(
        duplicates.with_columns(other=other, **disputes),
        (Rule(cell.name, pl.col(f"disputed {cell.name}"), message) for cell in cells),
    )

    first_given = {
        column: pl.col(column).sort_by(cell.content().is_null(), "row").first()
        for cell in cells
        for column in cell.columns
    }
    merged = (
        duplicates.join(problems, on="row", how="anti", maintain_order="left")
        .group_by(key)
        .agg(pl.exclude([*key, *first_given]).first(), **first_given)
    )
    return pl.concat([rows.filter(~is_duplicate), merged.select(rows.columns)]), problems
