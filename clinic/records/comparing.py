"""How arriving rows stand beside the stored records of the same key.

An empty cell says nothing: it never erases a stored value, and never conflicts with one.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from functools import reduce
from operator import or_

import polars as pl
from django.db.models import Q

from clinic.models.clinical import TABLES
from clinic.records import columns
from predictors import clock
from predictors.schema.kinds import KINDS
from predictors.schema.variables import LAB_TESTS

BLOCK_ROWS = 20_000
# Each patient adds a term to a query, and SQLite allows a thousand.
BLOCK_PATIENTS = 250

CONFLICTS = pl.Schema({"row": pl.Int64, "column": pl.String, "stored": pl.String, "incoming": pl.String})
REPEATED = pl.Schema({"pk": pl.Int64, "upload": pl.Int64})


def blocks(rows: pl.DataFrame, max_rows: int = BLOCK_ROWS) -> Iterator[pl.DataFrame]:
    """Slices of rows in key order, each few enough to look up in one query."""
    for part in rows.iter_slices(max_rows):
        start = 0
        for length in (part["patient_id"].rle_id() // BLOCK_PATIENTS).unique_counts():
            yield part.slice(start, length)
            start += length


def around(rows: pl.DataFrame, time: str, margin: timedelta = timedelta(0)) -> Q:
    """Matches each patient's records over the period of their rows, however long their record is."""
    spans = rows.group_by("patient").agg(first=pl.col(time).min(), last=pl.col(time).max())
    terms = (
        Q(patient=patient, **{f"{time}__range": (first - margin, last + margin)})
        for patient, first, last in spans.iter_rows()
    )
    return reduce(or_, terms)


@dataclass(frozen=True)
class Comparison:
    kind: str
    new: pl.DataFrame
    # Rows that would change a stored record: with its `pk`, its values as `stored NAME`, and for each cell
    # `fills NAME` and `differs NAME`. `conflicting` is whether any differs.
    changing: pl.DataFrame
    # `pk` and `upload` of the stored records that rows only repeat.
    repeated: pl.DataFrame

    @property
    def cells(self) -> dict[str, tuple[str, ...]]:
        return columns.cells(self.kind, self.new.columns)

    def merged(self) -> pl.DataFrame:
        """The changed records, as they would be stored."""
        return self.changing.with_columns(
            pl.when(pl.col(f"fills {name}") | pl.col(f"differs {name}"))
            .then(column)
            .otherwise(f"stored {column}")
            for name, together in self.cells.items()
            for column in together
        ).select(*self.new.columns, "conflicting")

    def conflicts(self, time_zone: str) -> pl.DataFrame:
        found = [CONFLICTS.to_frame()]
        for name in self.cells:
            if self.changing[f"differs {name}"].any():
                rows = self.changing.filter(f"differs {name}")
                found.append(
                    rows.select(
                        "row",
                        column=pl.lit(name),
                        stored=_shown(rows, name, "stored ", time_zone),
                        incoming=_shown(rows, name, "", time_zone),
                    )
                )
        return pl.concat(found)


def compare(kind: str, block: pl.DataFrame) -> Comparison:
    """`block` is one of `blocks`: rows with their `patient`, and no key twice."""
    if dated_by := KINDS[kind].dated_by:
        wanted = around(block, dated_by)
    else:
        wanted = Q(pk__in=block["patient"].drop_nulls().to_list())
    stored = columns.stored(kind, TABLES[kind].objects.filter(wanted), columns.spectrum(block.columns))
    if stored.is_empty():
        return Comparison(
            kind, block.with_columns(pk=pl.lit(None, pl.Int64)), block.clear(), REPEATED.to_frame()
        )
    key = ["patient", *columns.key(kind)[1:]]
    stored = stored.select("pk", *key, pl.exclude("pk", *key).name.prefix("stored "))
    both = block.join(stored, on=key, how="left", nulls_equal=True, maintain_order="left")

    cells = columns.cells(kind, block.columns)
    marks = {}
    for name in cells:
        marks[f"fills {name}"], marks[f"differs {name}"] = _fills_and_differs(both, name)
    changing = (
        both.filter(pl.col("pk").is_not_null())
        .with_columns(**{name: mark.fill_null(False) for name, mark in marks.items()})
        .with_columns(conflicting=pl.any_horizontal(False, *(f"differs {name}" for name in cells)))
        .filter(pl.any_horizontal("conflicting", *(f"fills {name}" for name in cells)))
    )
    new = both.filter(pl.col("pk").is_null()).select(*block.columns, "pk")
    repeated = both.filter(pl.col("pk").is_not_null()).select("pk", upload="stored upload")
    return Comparison(kind, new, changing, repeated.join(changing, on="pk", how="anti"))


def _fills_and_differs(rows: pl.DataFrame, name: str) -> tuple[pl.Expr, pl.Expr]:
    incoming, stored = pl.col(name), pl.col(f"stored {name}")
    fills = incoming.is_not_null() & stored.is_null()
    if name == "value":
        return pl.lit(False), ~_same_lab_result()
    if name in columns.IMPRECISE_DATES:
        compatible = columns.could_be_same_day(name, f"stored {name}")
        # "day", "month" and "year" happen to sort from the finest.
        finer = pl.col(f"{name}_precision") < pl.col(f"stored {name}_precision")
        return fills | (compatible & finer), ~compatible
    if rows.schema[name] == pl.Float64:
        return fills, ~incoming.is_close(stored, rel_tol=1e-9)
    return fills, incoming != stored


def _same_lab_result() -> pl.Expr:
    def same(name: str) -> pl.Expr:
        return pl.col(name).eq_missing(pl.col(f"stored {name}"))

    # 804 µmol/L and 9.1 mg/dL are one creatinine, rounded twice.
    halves = {code: 0.5 * 10**-test.decimals for code, test in LAB_TESTS.items()}
    rounding = pl.col("test").replace_strict(halves, return_dtype=pl.Float64)
    converted = pl.col("original_unit") != pl.col("stored original_unit")
    close = (pl.col("value") - pl.col("stored value")).abs() <= pl.when(converted).then(rounding).otherwise(
        1e-9
    )
    words = same("value") & same("original_text")
    return (
        pl.when(pl.col("value").is_null()).then(words).otherwise(close.fill_null(False) & same("qualifier"))
    )


def _shown(rows: pl.DataFrame, name: str, side: str, time_zone: str) -> pl.Expr:
    value = pl.col(side + name)
    if isinstance(rows.schema[name], pl.Datetime):
        return clock.wall_clock(value, time_zone).dt.strftime("%F %R")
    if rows.schema[name] == pl.Float64:
        value = value.round(4)
    return columns.as_text(rows.schema[name], name, value, side)
