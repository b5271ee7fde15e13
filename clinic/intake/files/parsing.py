"""Turns a mapped sheet into typed rows in stored units, as the writer takes them."""

from dataclasses import dataclass

import polars as pl

from clinic.accounts import access
from clinic.accounts.actors import Actor
from clinic.intake.files import labs, limits, people, words
from clinic.intake.files.answers import ENCODINGS, LEAVE_OUT
from clinic.intake.files.datetime_columns import DatetimeColumns
from clinic.intake.files.doubts import Doubts
from clinic.intake.files.layout import REJECTION_HEADINGS, Layout
from clinic.intake.files.quantities import Quantities
from clinic.intake.files.sheets import Sheet
from clinic.models import Unit

# No Western European word is all accents, or has such a sign among its letters.
GARBLED = r"(^|\s)[^\x00-\x7f]{2,}(\s|$)|[^\x00-\x7f]{4}|[£¥¯³¹¼¾]\p{L}"


@dataclass(frozen=True)
class Parsed:
    # Every row, faulty or not. In a wide lab sheet a row is one result, and `row` is `labs.record_number`.
    rows: pl.DataFrame
    matches: list[people.Match]
    # `pk` and `unit` of the known patients in the file.
    patients: pl.DataFrame


def read(sheet: Sheet, layout: Layout, doubts: Doubts, actor: Actor, unit: Unit) -> Parsed:
    datetimes, quantities = (
        DatetimeColumns(sheet, layout, doubts, unit.today()),
        Quantities(sheet, layout, doubts),
    )
    rows = sheet.cells.select("row")
    for column in layout.columns:
        match column.variable.type:
            case "text":
                rows = rows.with_columns(words.unescaped(sheet.column(column.heading)).alias(column.target))
            case "date":
                rows = rows.hstack(datetimes.day(column))
            case "choice" if column.target != "test":
                rows = rows.with_columns(words.chosen(sheet, column, doubts).replace(LEAVE_OUT, None))
            case "flag":
                flags = words.chosen(sheet, column, doubts)
                rows = rows.with_columns(
                    flags.replace_strict({"yes": True, "no": False}, default=None, return_dtype=pl.Boolean)
                )

    patients = access.patients(actor)
    known = people.known_patients(patients)
    identifiers, matches = people.identify(rows, layout, patients, known["patient_id"], doubts)
    rows = rows.with_columns(patient_id=identifiers)
    zones = identifiers.replace_strict(
        known["patient_id"], known["zone"], default=unit.time_zone, return_dtype=pl.String
    )
    for code in ("started_at", "measured_at", "sampled_at", "ended_at"):
        if layout.holding(code):
            rows = rows.with_columns(
                datetimes.time(code, identifiers, zones, rows["started_at"] if code == "ended_at" else None)
            )

    if layout.kind == "labs":
        rows = _with_results(rows, sheet, layout, quantities, doubts)
    else:
        rows = rows.with_columns(quantities.stored(column) for column in quantities.columns)
    doubts.notes += _remarks(sheet, layout, doubts)
    return Parsed(rows, matches, known.filter(pl.col("patient_id").is_in(identifiers.unique().implode())))


def _with_results(
    rows: pl.DataFrame, sheet: Sheet, layout: Layout, quantities: Quantities, doubts: Doubts
) -> pl.DataFrame:
    of_rows, doubts.problems = doubts.all_problems(), []
    results = labs.results(sheet, layout, quantities, doubts)
    if labs.is_wide(layout):
        # A fault in a row's date or patient is a fault in each of its results.
        of_rows = (
            of_rows.join(results.select("row", "place"), on="row")
            .with_columns(row=labs.record_number(layout))
            .drop("place")
        )
    doubts.problems.append(of_rows)
    timings = ["named_timing", *(["timing"] if "timing" in rows else [])]
    return results.join(rows, on="row", maintain_order="left").with_columns(
        row=labs.record_number(layout), timing=pl.coalesce(timings)
    )


def sheet_row(layout: Layout) -> pl.Expr:
    """The row in the sheet, from the `row` of a `Parsed`."""
    return pl.col("row") // limits.COLUMNS if labs.is_wide(layout) else pl.col("row")


def _remarks(sheet: Sheet, layout: Layout, doubts: Doubts) -> list[str]:
    remarks = list(sheet.notes)
    unused = [
        f"“{heading}”"
        for heading, target in layout.targets.items()
        if target == LEAVE_OUT and heading not in REJECTION_HEADINGS and sheet.column(heading).count()
    ]
    if unused:
        remarks.append(f"Columns left out: {', '.join(unused)}.")
    return remarks + _spelling_remarks(sheet, layout, doubts)


def _spelling_remarks(sheet: Sheet, layout: Layout, doubts: Doubts) -> list[str]:
    """A file that is not Unicode does not say which code page it is in. Garbled text is asked about."""
    if sheet.encoding not in ENCODINGS or doubts.answers.encoding:
        return []
    texts = [sheet.column(column.heading) for column in layout.columns if column.variable.type == "text"]

    def example(pattern: str) -> str:
        return next((text[:60] for cells in texts for text in cells.filter(cells.str.contains(pattern))), "")

    unstated = f"The file does not state its encoding, and was read as {ENCODINGS[sheet.encoding]}."
    if garbled := example(GARBLED):
        doubts.ask("encoding", f"{unstated} That gives “{garbled}”. Which encoding is it in?")
    elif accented := example(r"[^\x00-\x7f]"):
        return [f"{unstated} If “{accented}” is misspelt, choose another encoding."]
    return []
