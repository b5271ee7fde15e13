"""Puts a file's rows before the writer, and words its verdict in the file's own rows and headings."""

from dataclasses import asdict, replace

import polars as pl

from clinic import records
from clinic.accounts import access
from clinic.accounts.actors import Actor
from clinic.intake.files import labs, limits, machine_logs
from clinic.intake.files.findings import Findings
from clinic.intake.files.mapping import Mapping
from clinic.intake.files.reading import Reading, sheet_row
from clinic.intake.files.report import LISTED, Examination, Report, remark
from clinic.models import Unit
from predictors import clock
from predictors.schema.kinds import KINDS
from predictors.schema.variables import VARIABLES


def check(
    report: Report, reading: Reading, mapping: Mapping, findings: Findings, actor: Actor, unit: Unit
) -> Examination:
    unread = findings.all_problems()
    rows = _without(reading.rows, unread)
    sessions, sessionless = None, 0
    if mapping.kind == "readings":
        rows, repeats = machine_logs.without_repeated_cuffs(rows)
        if repeats:
            findings.notes.append(
                f"Rows that repeat the last cuff reading: {repeats:,}. Each reading is kept once."
            )
    checked = records.check(mapping.kind, rows, actor, unit)
    if mapping.kind == "readings" and (sound := _without(rows, checked.problems)).height:
        missing, sessionless = machine_logs.missing_sessions(sound, access.patients(actor))
        sessions = records.check("sessions", missing, actor, unit)
        findings.notes += [
            f"No session can be made from the readings that begin in row {row}. {message}"
            for row, _, message in sessions.problems.head(5).iter_rows()
        ]

    problems = pl.concat([unread.with_columns(row=sheet_row(mapping)), _located(checked.problems, mapping)])
    problems = problems.unique(maintain_order=True).sort("row", maintain_order=True)
    warnings = _located(checked.warnings, mapping).unique(maintain_order=True)
    counts = checked.counts
    report = replace(
        report,
        new=counts.new,
        filled=counts.filled,
        unchanged=counts.unchanged,
        conflicting=counts.conflicting,
        rejected=counts.rejected + unread["row"].n_unique(),
        problems=problems.head(LISTED).to_dicts(),
        conflicts=_located(
            _with_record(checked.conflicts.head(LISTED), rows, mapping.kind, unit), mapping
        ).to_dicts(),
        warnings=[*map(remark, findings.notes), *warnings.head(LISTED).to_dicts()],
        warning_counts=dict(warnings.group_by("message").len().iter_rows()),
        repeats=records.uploads_repeated(checked),
        matches=[asdict(match) for match in reading.matches],
        sessionless=sessionless,
        sessions_offered=sessions.counts.new if sessions else 0,
    )
    conflict = pl.format("{} conflicts with the stored {}.", "incoming", "stored")
    conflicts = _located(checked.conflicts.select("row", "column", message=conflict), mapping)
    return Examination(report, checked, sessions, pl.concat([problems, conflicts]))


def _without(rows: pl.DataFrame, problems: pl.DataFrame) -> pl.DataFrame:
    return rows.join(problems, on="row", how="anti", maintain_order="left") if problems.height else rows


def _located(found: pl.DataFrame, mapping: Mapping) -> pl.DataFrame:
    heading = pl.col("column").replace(
        {column.target: column.heading for column in reversed(mapping.columns)}
    )
    if labs.is_wide(mapping):
        places = {column.place: column.heading for column in mapping.columns}
        result = (pl.col("row") % limits.COLUMNS).replace_strict(places, return_dtype=pl.String)
        heading = pl.when(pl.col("column") == "value").then(result).otherwise(heading)
        if "message" in found:
            twin = pl.col("message").str.extract(r"^Row (\d+) ").cast(pl.Int64) // limits.COLUMNS
            found = found.with_columns(
                pl.col("message").str.replace(r"^Row \d+", pl.format("Row {}", twin.fill_null(0)))
            )
    return found.with_columns(row=sheet_row(mapping), column=heading)


def _with_record(conflicts: pl.DataFrame, rows: pl.DataFrame, kind: str, unit: Unit) -> pl.DataFrame:
    """Says which record each conflict is in, and the unit of its two values."""
    key = [name for name in KINDS[kind].key if name in rows]
    records = rows.select("row", *key).join(conflicts, on="row", how="semi")
    local = records.with_columns(
        clock.wall_clock(pl.col(name), unit.time_zone).dt.strftime("%F %R")
        for name, dtype in records.schema.items()
        if dtype == clock.INSTANT
    )
    named = local.select(
        "row",
        *(["test"] if kind == "labs" else []),
        record=pl.concat_str(key, separator=", ", ignore_nulls=True),
    )
    units = {code: variable.unit for code, variable in VARIABLES.items()}
    measured = pl.col("test" if kind == "labs" else "column")
    return conflicts.join(named, on="row", maintain_order="left").select(
        *conflicts.columns, "record", unit=measured.replace_strict(units, default="")
    )
