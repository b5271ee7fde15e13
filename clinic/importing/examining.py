"""Everything that can be said about a file without storing it."""

from collections.abc import Callable
from dataclasses import asdict, replace

import polars as pl

from clinic import access, records
from clinic.importing import labs, limits, machine_logs, memory, preview
from clinic.importing.answers import Answers
from clinic.importing.findings import Findings
from clinic.importing.mapping import Mapping, choose_sheet, map_columns, recognise_kind
from clinic.importing.reading import Reading, read, sheet_row
from clinic.importing.report import LISTED, Examination, Report
from clinic.importing.sheets import Sheet
from clinic.models import Unit
from clinic.refusal import Refusal


def examine(
    source: Callable[[], bytes],
    answers: Answers,
    actor: access.Actor,
    unit: Unit,
    *,
    recalled: Answers | None = None,
    progress: Callable[[float, str], None] = lambda share, step: None,
) -> Examination:
    """`recalled` stands in for the saved mapping, so that a file is stored as it was previewed."""
    progress(0, "Reading the file")
    try:
        sheet, names = choose_sheet(source(), answers)
        if recalled is None:
            recalled = memory.recall(sheet, unit, answers.kind, watched=actor is not None)
        findings = Findings(answers, recalled)
        mapping = _mapping(sheet, names, findings)
        reading = (
            None
            if findings.questions or sheet.cells.is_empty()
            else read(sheet, mapping, findings, actor, unit)
        )
        report = Report(
            kind=mapping.kind,
            sheets=names,
            is_text=bool(sheet.separator),
            signature=memory.signature(sheet),
            recalled=asdict(recalled),
            columns=preview.columns(sheet, mapping, findings, reading, unit),
            questions=[asdict(question) for question in findings.questions],
            strange_words=findings.strange_words,
            assumptions=findings.assumptions,
            conventions=findings.conventions,
            patients=[] if reading is None else reading.patients["pk"].to_list(),
            units=[] if reading is None else reading.patients["unit"].unique().to_list(),
        )
        if findings.questions:
            return Examination(report)
        if reading is None:
            return Examination(replace(report, warnings=[_remark("The file has headings, but no rows.")]))
        # The text is as large as the rows, and is read again only if some are rejected.
        places = {int(place): heading for heading, place in sheet.headings.items()}
        del sheet
        progress(0.5, "Checking the rows")
        return _checked(report, reading, mapping, findings, places, actor, unit)
    except Refusal as refusal:
        # It may quote the file, so it is kept with the upload and not with the job.
        return Examination(Report(refusal=str(refusal)))


def _mapping(sheet: Sheet, sheets: list[str], findings: Findings) -> Mapping:
    answers, recalled = findings.answers, findings.recalled
    if answers.sheet not in sheets and len(sheets) > (0 if answers.sheet else 1):
        findings.ask("sheet", f"Which sheet should be imported: {', '.join(f'“{name}”' for name in sheets)}?")
    kind, certain = (
        (answers.kind or recalled.kind, True) if answers.kind or recalled.kind else recognise_kind(sheet)
    )
    if not certain:
        findings.ask("kind", "What does this file hold?")
    if strangers := (answers.targets | answers.units).keys() - sheet.headings.keys():
        findings.ask("targets", f"The file has no column “{min(strangers)}”. Which is meant?")
    mapping = map_columns(sheet, kind, recalled.targets | answers.targets)
    findings.questions += mapping.questions
    return mapping


def _checked(
    report: Report, reading: Reading, mapping: Mapping, findings: Findings, places: dict[int, str],
    actor: access.Actor, unit: Unit,
) -> Examination:  # fmt: skip
    own_problems = findings.all_problems()
    rows = reading.rows
    if own_problems.height:
        rows = rows.join(own_problems, on="row", how="anti", maintain_order="left")
    if mapping.kind == "readings":
        rows, repeats = machine_logs.without_repeated_cuffs(rows)
        if repeats:
            findings.notes.append(
                f"Rows that repeat the last cuff reading: {repeats:,}. Each reading is kept once, at its first row."
            )
    checked = records.check(mapping.kind, rows, actor, unit)
    sessions = _sessions_to_create(rows, checked, findings) if mapping.kind == "readings" else None

    def located(found: pl.DataFrame) -> pl.DataFrame:
        """By the sheet's own rows and headings."""
        heading = pl.col("column").replace(
            {column.target: column.heading for column in reversed(mapping.columns)}
        )
        if labs.is_wide(mapping):
            result = (pl.col("row") % limits.COLUMNS).replace_strict(places, return_dtype=pl.String)
            heading = pl.when(pl.col("column") == "value").then(result).otherwise(heading)
        return found.with_columns(row=sheet_row(mapping), column=heading)

    theirs = located(checked.problems)
    if labs.is_wide(mapping):
        twin = pl.col("message").str.extract(r"^Row (\d+) ").cast(pl.Int64) // limits.COLUMNS
        theirs = theirs.with_columns(
            pl.col("message").str.replace(r"^Row \d+", pl.format("Row {}", twin.fill_null(0)))
        )
    problems = pl.concat([own_problems.with_columns(row=sheet_row(mapping)), theirs])
    problems = problems.unique(maintain_order=True).sort("row", maintain_order=True)
    conflicts, counts = located(checked.conflicts), checked.counts
    warnings = located(checked.warnings).unique(maintain_order=True)
    report = replace(
        report,
        new=counts.new,
        filled=counts.filled,
        unchanged=counts.unchanged,
        conflicting=counts.conflicting,
        rejected=counts.rejected + own_problems["row"].n_unique(),
        problems=problems.head(LISTED).to_dicts(),
        conflicts=conflicts.head(LISTED).to_dicts(),
        warnings=[*map(_remark, findings.notes), *warnings.head(LISTED).to_dicts()],
        warning_counts=dict(warnings.group_by("message").len().iter_rows()),
        matches=[asdict(match) for match in reading.matches],
        sessions_offered=sessions.counts.new if sessions else 0,
    )
    said = pl.format("{} is already stored; the file has {}.", "stored", "incoming")
    reasons = pl.concat([problems, conflicts.select("row", "column", message=said)])
    return Examination(report, checked, sessions, reasons)


def _sessions_to_create(
    rows: pl.DataFrame, checked: records.Checked, findings: Findings
) -> records.Checked | None:
    if checked.problems.height:
        rows = rows.join(checked.problems, on="row", how="anti", maintain_order="left")
    if rows.is_empty():
        return None
    missing, uncovered = machine_logs.missing_sessions(rows, access.patients(checked.actor))
    if uncovered:
        findings.notes.append(
            f"Readings that fall in no recorded session: {uncovered:,}. No model uses them until one covers their time."
        )
    return records.check("sessions", missing, checked.actor, checked.unit) if missing.height else None


def _remark(message: str) -> dict:
    return {"row": None, "column": None, "message": message}
