"""Lab results, from a row for each result or a column for each test."""

import polars as pl

from clinic.intake.files import headings, limits, words
from clinic.intake.files.answers import LEAVE_OUT
from clinic.intake.files.doubts import Doubts
from clinic.intake.files.layout import Column, Layout
from clinic.intake.files.quantities import (
    FRACTION,
    NOT_A_NUMBER,
    Quantities,
    converted,
    is_fraction,
    listed_units,
)
from clinic.intake.files.sheets import Sheet
from predictors.schema.variables import REPORTED_TESTS

# A laboratory's marks for a high or low result.
MARKED = r"\s*(\(?\b(HH?|LL?)\)?|[*!↑↓]+)$"
# These come from a calculation that failed, and not from the laboratory.
FAILED = r"(?i)^([-+]?(nan|inf|infinity|∞)|#.*)$"


def is_wide(layout: Layout) -> bool:
    return layout.kind == "labs" and not layout.holding("value")


def results(sheet: Sheet, layout: Layout, quantities: Quantities, doubts: Doubts) -> pl.DataFrame:
    """A row for each result: its `row` and `place` in the sheet, and the columns that the writer takes."""
    if is_wide(layout):
        cells = pl.concat(_of_test(column, quantities) for column in quantities.columns)
    else:
        cells = _of_rows(sheet, layout, quantities, doubts)
    cells = cells.with_columns(
        pl.col("target").str.splitn(":", 2).struct.rename_fields(["name", "named_timing"]).struct.unnest(),
        suffix=pl.when(~pl.col("suffix").str.contains(f"^{MARKED}")).then("suffix"),
    ).with_columns(stated=pl.coalesce("suffix", "unit"))
    parts = [
        _judged(part, str(name), stated, sheet, layout, doubts)
        for (name, stated), part in cells.drop_nulls("name")
        .partition_by("name", "stated", as_dict=True)
        .items()
    ]
    untested = cells.filter(pl.col("name").is_null()).select(
        "row", "place", "named_timing", test="name", original_text="text"
    )
    return pl.concat([*parts, untested], how="diagonal").sort("row", "place")


def _of_test(column: Column, quantities: Quantities) -> pl.DataFrame:
    cells = quantities.written(column).filter(pl.col("text").is_not_null(), ~pl.col("blank"))
    bare = cells.filter(pl.col("suffix").is_null() | pl.col("suffix").str.contains(f"^{MARKED}"))
    return cells.with_columns(
        place=pl.lit(column.place, pl.Int64),
        heading=pl.lit(column.heading),
        target=pl.lit(column.target),
        unit=pl.lit(quantities.unit(column, bare["number"].drop_nulls())),
    )


def _of_rows(sheet: Sheet, layout: Layout, quantities: Quantities, doubts: Doubts) -> pl.DataFrame:
    (value,), (test,) = layout.holding("value"), layout.holding("test")
    names = sheet.column(test.heading)
    in_name = {name: headings.split_unit(name)[1] for name in names.unique().drop_nulls()}
    units = [
        *(pl.lit(sheet.column(column.heading)) for column in layout.holding("unit")),
        pl.lit(names).replace_strict({name: unit for name, unit in in_name.items() if headings.is_unit(unit)},
                                     default=None, return_dtype=pl.String),
        pl.lit(value.written_unit or None, pl.String),
    ]  # fmt: skip
    cells = quantities.written(value).with_columns(
        place=pl.lit(0, pl.Int64),
        heading=pl.lit(value.heading),
        target=words.chosen(sheet, test, doubts),
        unit=pl.coalesce(units),
    )
    if left_out := cells.filter(target=LEAVE_OUT).height:
        doubts.notes.append(f"Results left out, of tests that Euvolem does not keep: {left_out:,}.")
    return cells.filter(pl.col("target").ne_missing(LEAVE_OUT))


def _judged(
    cells: pl.DataFrame, name: str, stated: str | None, sheet: Sheet, layout: Layout, doubts: Doubts
) -> pl.DataFrame:
    """Results of one test, in one unit as the file spells it."""
    test = REPORTED_TESTS[name]
    unit = headings.find_unit(test, stated or "")
    cells = cells.with_columns(unit=pl.lit(unit, pl.String))
    text, has_number, heading = pl.col("text"), pl.col("number").is_not_null(), pl.col("heading")

    def reject(broken: pl.Expr, column: str | pl.Expr, message: str) -> None:
        doubts.reject(cells.with_columns(row=record_number(layout)), broken, column, message)

    reject(~has_number & (text.str.contains(r"\d") | text.str.contains(FAILED)), heading, NOT_A_NUMBER)
    reject(is_fraction(sheet), heading, FRACTION)
    if unit is None:
        found = f"is in “{stated[:40]}”".replace("{", "{{").replace("}", "}}") if stated else "has no unit"
        column = heading if is_wide(layout) else layout.heading_of("unit")
        reject(has_number, column, f"{found}. {test.label} needs its unit: {listed_units(test)}.")
    # A urea in mg/dL must not pass for a urea nitrogen in mg/dL.
    original_unit = f"{unit} {name}" if name != test.code and unit == test.unit else unit
    return cells.select(
        "row",
        "place",
        "named_timing",
        "qualifier",
        test=pl.lit(test.code),
        value=converted(test),
        original_text=pl.lit(words.unescaped(cells["text"])),
        original_unit=pl.lit(original_unit, pl.String),
    )


def record_number(layout: Layout) -> pl.Expr:
    """The writer numbers records, and a wide sheet has several in a row."""
    return pl.col("row") * limits.COLUMNS + pl.col("place") if is_wide(layout) else pl.col("row")
