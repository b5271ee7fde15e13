"""Turns a sheet whose layout is known into typed rows in stored units, as the writer takes them."""

from dataclasses import dataclass

import polars as pl

from clinic.accounts import access
from clinic.accounts.actors import Actor
from clinic.intake.files import encodings, headings, labs, words
from clinic.intake.files.answers import LEAVE_OUT
from clinic.intake.files.datetime_columns import DatetimeColumns
from clinic.intake.files.doubts import Doubts, by_row, quoted
from clinic.intake.files.layout import REJECTION_HEADINGS, Column, Layout
from clinic.intake.files.people import People
from clinic.intake.files.quantities import Quantities
from clinic.intake.files.report import Match
from clinic.intake.files.sheets import Sheet
from clinic.models import Unit
from predictors.schema.kinds import FILE_KINDS

# An end follows its start.
TIMES = ("started_at", "measured_at", "sampled_at", "prescribed_at", "at", "ended_at")
FAILED_FORMULA = r"^#(REF!|DIV/0!|VALUE!|NAME\?|NUM!|NULL!|SPILL!|CALC!|N/A|FORMULA .*)$"


@dataclass(frozen=True)
class Parsed:
    # Every row, faulty or not, with its `Layout.record_number` as `row`.
    rows: pl.DataFrame
    matches: list[Match]
    # `patient_id`, `pk` and `unit` of the known patients whom the file or its questions name.
    patients: pl.DataFrame


def parse(sheet: Sheet, layout: Layout, doubts: Doubts, actor: Actor, unit: Unit) -> Parsed:
    _reject_other_tables(sheet, doubts)
    datetimes, quantities = DatetimeColumns(sheet, layout, doubts, unit), Quantities(sheet, layout, doubts)

    rows = sheet.cells.select("row")
    for column in layout.columns:
        if column.variable.type == "date":
            rows = rows.hstack(datetimes.day(column))
        elif column.variable.type == "text":
            rows = rows.with_columns(_text(sheet, column, layout, doubts))
        elif column.variable.type in ("choice", "flag") and _is_stored_as_chosen(column):
            rows = rows.with_columns(_choice(sheet, column, doubts))

    people = People(access.patients(actor), layout, doubts)
    rows = people.identify(rows)
    encodings.confirm_spelling(people.strange_names, sheet, doubts)

    identifiers, known = rows["patient_id"], people.known
    zones = identifiers.replace_strict(
        known["patient_id"], known["zone"], default=unit.time_zone, return_dtype=pl.String
    )
    for code in filter(layout.holding, TIMES):
        start = rows["started_at"] if code == "ended_at" else None
        rows = rows.with_columns(datetimes.time(code, identifiers, zones, start))

    if layout.kind == "labs":
        rows = _with_results(rows, sheet, layout, quantities, doubts)
    else:
        rows = rows.with_columns(quantities.stored(column) for column in quantities.columns)
    if people.left_out:
        rows = rows.filter(~pl.col("row").is_in(people.left_out))

    doubts.notes += sheet.notes
    if unused := _unused_columns(sheet, layout):
        doubts.notes.append(f"Columns left out: {quoted(unused, limit=len(unused))}.")

    named = [*identifiers.unique().drop_nulls(), *people.suggested]
    return Parsed(
        rows,
        people.matches,
        known.filter(pl.col("patient_id").is_in(named)).select("patient_id", "pk", "unit"),
    )


def _reject_other_tables(sheet: Sheet, doubts: Doubts) -> None:
    others = sheet.other_tables.join(sheet.cells, on="row", how="semi").with_columns(text=None)
    message = pl.format("The headings change in row {}. Upload that table as a file of its own.", "headings")
    doubts.reject(others, pl.lit(True), "", message)


def _is_stored_as_chosen(column: Column) -> bool:
    return column.target not in ("test", *headings.ROW_TESTS, *headings.COMPANIONS)


def _text(sheet: Sheet, column: Column, layout: Layout, doubts: Doubts) -> pl.Series:
    distinct = sheet.distinct(column.heading)
    # A lab's unit is looked up, and other files' names only find their patients.
    is_stored = column.target in FILE_KINDS[layout.kind].columns and (layout.kind, column.target) != (
        "labs",
        "unit",
    )
    if is_stored:
        encodings.confirm_spelling(distinct, sheet, doubts)

    table = pl.DataFrame({"text": distinct, "value": words.unescaped(distinct)})
    cells = by_row(sheet.cells["row"], sheet.categories(column.heading), table)
    if is_stored and len(failed := distinct.filter(distinct.str.contains(FAILED_FORMULA))):
        doubts.reject(
            cells, pl.col("value").is_in(failed.implode()), column.heading, "is a formula that failed."
        )
    return cells["value"].alias(column.target)


def _choice(sheet: Sheet, column: Column, doubts: Doubts) -> pl.Series:
    chosen = words.chosen(sheet, column, doubts).replace(LEAVE_OUT, None)
    if column.variable.type == "flag":
        return chosen.replace_strict({"yes": True, "no": False}, default=None, return_dtype=pl.Boolean)
    return chosen


def _with_results(
    rows: pl.DataFrame, sheet: Sheet, layout: Layout, quantities: Quantities, doubts: Doubts
) -> pl.DataFrame:
    of_rows, doubts.problems = doubts.all_problems(), []
    results = labs.results(sheet, layout, quantities, doubts)

    # A fault in a row's date or patient is a fault in each of its results, and in none that is left out.
    of_results = of_rows.join(results.select("row", "place"), on="row", maintain_order="left")
    doubts.problems.append(of_results.with_columns(row=layout.record_number).drop("place"))

    timings = ["named_timing", *(["timing"] if "timing" in rows else [])]
    results = results.join(rows, on="row", maintain_order="left")
    return results.with_columns(row=layout.record_number, timing=pl.coalesce(timings))


def _unused_columns(sheet: Sheet, layout: Layout) -> list[str]:
    return [
        heading
        for heading, target in layout.targets.items()
        if target == LEAVE_OUT and heading not in REJECTION_HEADINGS and sheet.categories(heading).count()
    ]
