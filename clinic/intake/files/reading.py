"""Turns a mapped sheet into typed rows in stored units, as the writer takes them."""

from dataclasses import dataclass

import polars as pl

from clinic.accounts import access
from clinic.accounts.actors import Actor
from clinic.intake.files import labs, limits, people, words
from clinic.intake.files.answers import ENCODINGS, LEAVE_OUT
from clinic.intake.files.datetime_columns import DatetimeColumns
from clinic.intake.files.findings import Findings
from clinic.intake.files.mapping import REJECTION_HEADINGS, Mapping
from clinic.intake.files.quantities import Quantities
from clinic.intake.files.sheets import Sheet
from clinic.models import Unit

# No Western European word is all accents, or has such a sign among its letters.
GARBLED = r"(^|\s)[^\x00-\x7f]{2,}(\s|$)|[^\x00-\x7f]{4}|[£¥¯³¹¼¾]\p{L}"


@dataclass(frozen=True)
class Reading:
    # Every row, faulty or not. In a wide lab sheet a row is one result, and `row` is `labs.record_number`.
    rows: pl.DataFrame
    matches: list[people.Match]
    # `pk` and `unit` of the known patients in the file.
    patients: pl.DataFrame


def read(sheet: Sheet, mapping: Mapping, findings: Findings, actor: Actor, unit: Unit) -> Reading:
    datetimes, quantities = (
        DatetimeColumns(sheet, mapping, findings, unit.today()),
        Quantities(sheet, mapping, findings),
    )
    rows = sheet.cells.select("row")
    for column in mapping.columns:
        match column.variable.type:
            case "text":
                rows = rows.with_columns(words.unescaped(sheet.column(column.heading)).alias(column.target))
            case "date":
                rows = rows.hstack(datetimes.day(column))
            case "choice" if column.target != "test":
                rows = rows.with_columns(words.chosen(sheet, column, findings).replace(LEAVE_OUT, None))
            case "flag":
                flags = words.chosen(sheet, column, findings)
                rows = rows.with_columns(
                    flags.replace_strict({"yes": True, "no": False}, default=None, return_dtype=pl.Boolean)
                )

    patients = access.patients(actor)
    known = people.known_patients(patients)
    identifiers, matches = people.identify(rows, mapping, patients, known["patient_id"], findings)
    rows = rows.with_columns(patient_id=identifiers)
    zones = identifiers.replace_strict(
        known["patient_id"], known["zone"], default=unit.time_zone, return_dtype=pl.String
    )
    for code in ("started_at", "measured_at", "sampled_at", "ended_at"):
        if mapping.holding(code):
            rows = rows.with_columns(
                datetimes.time(code, identifiers, zones, rows["started_at"] if code == "ended_at" else None)
            )

    if mapping.kind == "labs":
        rows = _with_results(rows, sheet, mapping, quantities, findings)
    else:
        rows = rows.with_columns(quantities.stored(column) for column in quantities.columns)
    findings.notes += _remarks(sheet, mapping, findings)
    return Reading(rows, matches, known.filter(pl.col("patient_id").is_in(identifiers.unique().implode())))


def _with_results(
    rows: pl.DataFrame, sheet: Sheet, mapping: Mapping, quantities: Quantities, findings: Findings
) -> pl.DataFrame:
    of_rows, findings.problems = findings.all_problems(), []
    results = labs.results(sheet, mapping, quantities, findings)
    if labs.is_wide(mapping):
        # A fault in a row's date or patient is a fault in each of its results.
        of_rows = (
            of_rows.join(results.select("row", "place"), on="row")
            .with_columns(row=labs.record_number(mapping))
            .drop("place")
        )
    findings.problems.append(of_rows)
    timings = ["named_timing", *(["timing"] if "timing" in rows else [])]
    return results.join(rows, on="row", maintain_order="left").with_columns(
        row=labs.record_number(mapping), timing=pl.coalesce(timings)
    )


def sheet_row(mapping: Mapping) -> pl.Expr:
    """The row in the sheet, from the `row` of a `Reading`."""
    return pl.col("row") // limits.COLUMNS if labs.is_wide(mapping) else pl.col("row")


def _remarks(sheet: Sheet, mapping: Mapping, findings: Findings) -> list[str]:
    remarks = list(sheet.notes)
    unused = [
        f"“{heading}”"
        for heading, target in mapping.targets.items()
        if target == LEAVE_OUT and heading not in REJECTION_HEADINGS and sheet.column(heading).count()
    ]
    if unused:
        remarks.append(f"Columns left out: {', '.join(unused)}.")
    return remarks + _spelling_remarks(sheet, mapping, findings)


def _spelling_remarks(sheet: Sheet, mapping: Mapping, findings: Findings) -> list[str]:
    """A file that is not Unicode does not say which code page it is in. Garbled text is asked about."""
    if sheet.encoding not in ENCODINGS or findings.answers.encoding:
        return []
    texts = [sheet.column(column.heading) for column in mapping.columns if column.variable.type == "text"]

    def example(pattern: str) -> str:
        return next((text[:60] for cells in texts for text in cells.filter(cells.str.contains(pattern))), "")

    unstated = f"The file does not state its encoding, and was read as {ENCODINGS[sheet.encoding]}."
    if garbled := example(GARBLED):
        findings.ask("encoding", f"{unstated} That gives “{garbled}”. Which encoding is it in?")
    elif accented := example(r"[^\x00-\x7f]"):
        return [f"{unstated} If “{accented}” is misspelt, choose another encoding."]
    return []
