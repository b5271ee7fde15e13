"""Puts a file's rows before the writer, and words its verdict in the file's own rows and headings."""

from dataclasses import asdict, replace

import polars as pl

from clinic import records
from clinic.accounts import access
from clinic.accounts.actors import Actor
from clinic.intake.files import labs, limits, machine_logs
from clinic.intake.files.doubts import Doubts
from clinic.intake.files.layout import Layout
from clinic.intake.files.parsing import Parsed, sheet_row
from clinic.intake.files.report import LISTED, Examination, Report, remark
from clinic.models import Unit
from predictors import clock
from predictors.schema.kinds import KINDS
from predictors.schema.variables import LAB_TESTS, VARIABLES


def check(
    report: Report, reading: Parsed, layout: Layout, doubts: Doubts, actor: Actor, unit: Unit
) -> Examination:
    unread = doubts.all_problems()
    rows = _without(reading.rows, unread)
    sessions, sessionless = None, 0
    checked = records.check(layout.kind, rows, actor, unit)
    if repeats := checked.machine_repeats:
        doubts.notes.append(
            f"Rows that repeat the last cuff reading: {repeats:,}. Each reading is kept once."
        )
    if layout.kind == "readings" and (sound := _without(rows, checked.problems)).height:
        missing, sessionless = machine_logs.missing_sessions(sound, access.patients(actor))
        sessions = records.check("sessions", missing, actor, unit)
        doubts.notes += [
            f"No session can be made from the readings that begin in row {row}. {message}"
            for row, _, message in sessions.problems.head(5).iter_rows()
        ]

    problems = pl.concat([unread.with_columns(row=sheet_row(layout)), _located(checked.problems, layout)])
    problems = problems.unique(maintain_order=True).sort("row", maintain_order=True)
    warnings = _located(checked.warnings, layout).unique(maintain_order=True)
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
            _with_record(checked.conflicts.head(LISTED), rows, layout.kind, unit), layout
        ).to_dicts(),
        warnings=[*map(remark, doubts.notes), *warnings.head(LISTED).to_dicts()],
        warning_counts=dict(warnings.group_by("message").len().iter_rows()),
        repeats=records.uploads_repeated(checked),
        matches=[asdict(match) for match in reading.matches],
        sessionless=sessionless,
        sessions_offered=sessions.counts.new if sessions else 0,
    )
    conflict = pl.format("{} conflicts with the stored {}.", "incoming", "stored")
    conflicts = _located(checked.conflicts.select("row", "column", message=conflict), layout)
    return Examination(report, checked, sessions, pl.concat([problems, conflicts]))


def _without(rows: pl.DataFrame, problems: pl.DataFrame) -> pl.DataFrame:
    return rows.join(problems, on="row", how="anti", maintain_order="left") if problems.height else rows


def _located(found: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    heading = pl.col("column").replace({column.target: column.heading for column in reversed(layout.columns)})
    if labs.is_wide(layout):
        places = {column.place: column.heading for column in layout.columns}
        result = (pl.col("row") % limits.COLUMNS).replace_strict(places, return_dtype=pl.String)
        heading = pl.when(pl.col("column") == "value").then(result).otherwise(heading)
        if "message" in found:
            twin = pl.col("message").str.extract(r"^Row (\d+) ").cast(pl.Int64) // limits.COLUMNS
            found = found.with_columns(
                pl.col("message").str.replace(r"^Row \d+", pl.format("Row {}", twin.fill_null(0)))
            )
    return found.with_columns(row=sheet_row(layout), column=heading)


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
    units |= {test: unit.lab(test).variable.unit for test in LAB_TESTS}
    measured = pl.col("test" if kind == "labs" else "column")
    return conflicts.join(named, on="row", maintain_order="left").select(
        *conflicts.columns, "record", unit=measured.replace_strict(units, default="")
    )
