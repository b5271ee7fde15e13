"""A few values of each column, as the file has them and as they will be stored."""

from datetime import date, datetime
from typing import Any

import polars as pl

from clinic.intake.files import headings, labs
from clinic.intake.files.doubts import Doubts
from clinic.intake.files.layout import UNIT_OF_PREVIOUS, Column, Layout
from clinic.intake.files.parsing import Parsed, sheet_row
from clinic.intake.files.report import Row
from clinic.intake.files.sheets import Sheet
from clinic.models import Unit
from predictors.schema.variables import LAB_TESTS, PRESSURE_PAIRS, Variable

EXAMPLES = 3
SEARCHED_ROWS = 2_000


def columns(sheet: Sheet, layout: Layout, doubts: Doubts, reading: Parsed | None, unit: Unit) -> list[Row]:
    opening = sheet.cells.head(SEARCHED_ROWS)
    mapped = {column.heading: column for column in layout.columns}
    read = None
    if reading is not None and not doubts.questions:
        read = reading.rows.filter(sheet_row(layout) <= opening["row"].max()).with_columns(
            row=sheet_row(layout)
        )
    found = []
    for heading, name in sheet.headings.items():
        column, examples = mapped.get(heading), []
        for row, text in (
            opening.select("row", name)
            .drop_nulls()
            .unique(name, keep="first", maintain_order=True)
            .head(EXAMPLES)
            .rows()
        ):
            value = (
                _as_read(read, row, int(name), column, layout, unit) if column and read is not None else ""
            )
            examples.append({"written": text.removeprefix("1899-12-31 ")[:60], "read": value[:60]})
        label = (
            column.variable.label
            if column
            else "Unit of the column before" * (layout.targets[heading] == UNIT_OF_PREVIOUS)
        )
        found.append(
            {
                "heading": heading,
                "target": layout.targets[heading],
                "label": label,
                "unit": doubts.units.get(heading),
                "stored_unit": column.variable.unit if column else "",
                "examples": examples,
            }
        )
    return found


def _as_read(rows: pl.DataFrame, row: int, place: int, column: Column, layout: Layout, unit: Unit) -> str:
    is_result = column.target == "value" or column.target in headings.lab_targets()
    rows = rows.filter(row=row, **({"place": place} if is_result and labs.is_wide(layout) else {}))
    if rows.is_empty():
        return ""
    record, code = rows.row(0, named=True), column.target
    if layout.kind == "labs" and (is_result or code in ("test", "unit")):
        test = LAB_TESTS.get(record.get("test") or "")
        if test is None or not is_result:
            return "" if test is None else test.label if code == "test" else test.unit
        return (record["qualifier"] or "") + _shown(record["value"], test, unit) or "no value"
    if code in PRESSURE_PAIRS:
        pair = [record[code.replace("bp", side)] for side in ("sbp", "dbp")]
        return "" if None in pair else "{:g}/{:g} mmHg".format(*pair)
    return _shown(record[code], column.variable, unit, record.get(f"{code}_precision") or "day")


def _shown(value: Any, variable: Variable, unit: Unit, precision: str = "day") -> str:
    match value:
        case None:
            return ""
        case bool():
            return "Yes" if value else "No"
        case float():
            return f"{value:.10g} {variable.unit}".strip().replace("-", "−")
        case datetime():
            local = value.astimezone(unit.zone)
            return f"{local.day} {local:%b %Y, %H:%M}"
        case date():
            return {"day": f"{value.day} {value:%b %Y}", "month": f"{value:%b %Y}", "year": f"{value:%Y}"}[
                precision
            ]
        case _:
            return variable.choices.get(value, value)
