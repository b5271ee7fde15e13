"""Lab results, from a row for each result or a column for each test."""

import polars as pl

from clinic.intake.files import headings, words
from clinic.intake.files.answers import LEAVE_OUT
from clinic.intake.files.doubts import MAX_OFFERED, Doubts
from clinic.intake.files.layout import Column, Layout
from clinic.intake.files.numbers import FLAG
from clinic.intake.files.quantities import NOT_A_NUMBER, Quantities, converted, listed_units
from clinic.intake.files.report import UnknownUnit
from clinic.intake.files.sheets import Sheet
from predictors.schema.variables import REPORTED_TESTS

# These come from a calculation that failed, and not from the laboratory.
FAILED = r"(?i)^([-+]?(nan|inf|infinity|∞)|#.*)$"

# What follows a number, without the laboratory's mark for a high or low result.
_UNIT_IN_CELL = pl.col("suffix").str.replace(rf"(^|\s+){FLAG}$|^{FLAG}\s+", "").replace("", None)


def results(sheet: Sheet, layout: Layout, quantities: Quantities, doubts: Doubts) -> pl.DataFrame:
    """A row for each result: its `row` and `place` in the sheet, and the columns that the writer takes."""
    if layout.is_wide:
        cells = pl.concat(_of_test(column, quantities) for column in quantities.columns)
    else:
        cells = _of_rows(sheet, layout, quantities, doubts)

    cells = cells.with_columns(
        pl.col("target").str.splitn(":", 2).struct.rename_fields(["name", "named_timing"]).struct.unnest(),
        stated=pl.coalesce(_UNIT_IN_CELL, "unit"),
    )
    by_test_and_unit = cells.drop_nulls("name").partition_by("name", "stated", as_dict=True)
    parts = [
        _converted(part, str(name), str(stated or ""), layout, doubts)
        for (name, stated), part in by_test_and_unit.items()
    ]
    untested = cells.filter(pl.col("name").is_null()).select(
        "row", "place", "named_timing", test="name", original_text="text"
    )

    if doubts.unknown_units and not layout.is_wide and not layout.holding("unit"):
        open_tests = [REPORTED_TESTS[each["test"]] for each in doubts.unknown_units if not each["answer"]]
        if cells["stated"].is_null().all() and open_tests:
            listed = "; ".join(f"{test.label}: {listed_units(test)}" for test in open_tests)
            doubts.ask("test_units", f"The file gives no units. In which is each test? {listed}.")
    return pl.concat([*parts, untested], how="diagonal").sort("row", "place")


def _of_test(column: Column, quantities: Quantities) -> pl.DataFrame:
    cells = quantities.written(column).filter(pl.col("text").is_not_null(), ~pl.col("blank"))
    bare_numbers = cells.filter(_UNIT_IN_CELL.is_null())["number"].drop_nulls()
    return cells.with_columns(
        place=pl.lit(column.place, pl.Int64),
        heading=pl.lit(column.heading),
        target=pl.lit(column.target),
        written_test=pl.lit(column.heading),
        unit=pl.lit(quantities.unit(column, bare_numbers)),
    )


def _of_rows(sheet: Sheet, layout: Layout, quantities: Quantities, doubts: Doubts) -> pl.DataFrame:
    (value,), (test,) = layout.holding("value"), layout.holding("test")
    noted = {name: headings.split_unit(name)[1] for name in sheet.distinct(test.heading)}
    in_name = {name: unit for name, unit in noted.items() if headings.is_unit(unit)}

    cells = quantities.written(value).with_columns(
        place=pl.lit(0, pl.Int64),
        heading=pl.lit(value.heading),
        target=words.chosen(sheet, test, doubts),
        written_test=sheet.column(test.heading),
        unit=pl.coalesce(
            *(sheet.column(column.heading) for column in layout.holding("unit")),
            sheet.column(test.heading).replace_strict(in_name, default=None, return_dtype=pl.String),
            pl.lit(value.note or None, pl.String),
        ),
    )
    if left_out := cells.filter(target=LEAVE_OUT).height:
        doubts.notes.append(f"Results left out, of tests that Euvolem does not keep: {left_out:,}.")
    return cells.filter(pl.col("target").ne_missing(LEAVE_OUT))


def _converted(cells: pl.DataFrame, name: str, stated: str, layout: Layout, doubts: Doubts) -> pl.DataFrame:
    """Results of one test, in one unit as the file spells it."""
    test = REPORTED_TESTS[name]
    unit = headings.find_unit(test, stated)
    if unit is None and cells["number"].count():
        unit = _explained_unit(name, stated, doubts)
    cells = cells.with_columns(unit=pl.lit(unit, pl.String))

    numbered = cells.with_columns(row=layout.record_number)
    text, has_number, heading = pl.col("text"), pl.col("number").is_not_null(), pl.col("heading")
    is_spoilt = ~has_number & (text.str.contains(r"\d") | text.str.contains(FAILED))
    doubts.reject(numbered, is_spoilt, heading, NOT_A_NUMBER)
    if unit is None:
        found = f"is in “{stated[:40]}”" if stated else "has no unit"
        message = f"{found}. Which unit of {test.label} is meant: {listed_units(test)}?"
        doubts.reject(numbered, has_number, heading if layout.is_wide else layout.heading_of("unit"), message)

    return cells.select(
        "row",
        "place",
        "named_timing",
        "qualifier",
        "written_test",
        written_unit=pl.lit(stated),
        test=pl.lit(test.code),
        value=converted(test),
        original_text=pl.lit(words.unescaped(cells["text"])),
        original_unit=pl.lit(None if unit is None else headings.original_unit(name, unit), pl.String),
    )


def _explained_unit(name: str, stated: str, doubts: Doubts) -> str | None:
    """The unit that someone has given for a test whose results have none, or one that is not known."""
    test = REPORTED_TESTS[name]
    if not stated and list(headings.units_of(test)) == ["%"]:
        return "%"

    def among(answers: dict[str, str]) -> str | None:
        for key, unit in reversed(answers.items()):
            written, _, spelling = key.removesuffix("]").partition("[")
            same_spelling = headings.folded_unit(spelling) == headings.folded_unit(stated)
            if same_spelling and words.test_named(written.strip(), doubts) == name:
                return headings.find_unit(test, unit)
        return None

    unit = among(doubts.answers.test_units)
    if unit is None and (unit := among(doubts.recalled.test_units)) is not None:
        doubts.assume(f"{test.label} {f'in “{stated}”' if stated else 'with no unit'} is in {unit}.")

    if len(doubts.unknown_units) < MAX_OFFERED:
        key = f"{name} [{stated}]" if stated else name
        doubts.unknown_units.append(UnknownUnit(key=key, test=name, written=stated[:40], answer=unit or ""))
    return unit
