"""Rewrite the lab values in a model's text into the units that a reader has chosen.

Families write in stored units, because one pooled report is read by units with different settings, and a
setting can change after the text was stored. Text is converted as it is shown, so a family has nothing to call.
It must only name the test first, and put the unit after each value or range: "Albumin 3.1 g/dL". The first
cell of a table's row, or the title of a table or chart, can name the test for the text under it.
"""

import re
from collections.abc import Callable, Mapping

from predictors.reporting.stored import Coordinate, StoredBlock, StoredChart, StoredSeries, StoredTable
from predictors.schema.lab_units import LabDisplay
from predictors.schema.variables import LAB_TESTS

# How the reader sees each test, by its code.
LabUnits = Callable[[str], LabDisplay]

_TESTS_BY_LABEL = {test.label.lower(): test for test in LAB_TESTS.values()}
_UNITS = "|".join(sorted({re.escape(test.unit) for test in LAB_TESTS.values() if test.si_unit}))

_LABEL = re.compile(rf"\b(?:{'|'.join(map(re.escape, _TESTS_BY_LABEL))})\b", re.IGNORECASE)
_NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")
_AMOUNT = re.compile(
    rf"(?P<per>per )?(?P<numbers>{_NUMBER.pattern}(?:(?: to | and |–){_NUMBER.pattern})?) (?P<unit>{_UNITS})"
)


def reword(text: str, lab: LabUnits, *, heading: str = "", exact: Mapping[str, float] | None = None) -> str:
    """Convert each lab value in the text, as a value of the test last named before it.

    `exact` holds unrounded results by test. With them, a creatinine typed as 730 µmol/L reads 730 again, and
    not the 734 that its rounded 8.3 mg/dL would give.
    """

    def convert(amount: re.Match[str]) -> str:
        named = _LABEL.findall(f"{heading} {text[: amount.start()]}")
        test = _TESTS_BY_LABEL[named[-1].lower()] if named else None
        if test is None or test.unit != amount["unit"]:
            return amount[0]

        shown = lab(test.code)
        if shown.variable.unit == test.unit:
            return amount[0]

        step, result = amount["per"] or "", (exact or {}).get(test.code)
        numbers = _NUMBER.sub(
            lambda number: _converted(number[0], shown, result, is_step=bool(step)), amount["numbers"]
        )
        return f"{step}{numbers} {shown.variable.unit}"

    def rename(label: re.Match[str]) -> str:
        test = _TESTS_BY_LABEL[label[0].lower()]
        shown = lab(test.code).variable.label
        return shown if label[0] == test.label else shown.lower()

    return _LABEL.sub(rename, _AMOUNT.sub(convert, text))


def _converted(written: str, shown: LabDisplay, result: float | None, *, is_step: bool) -> str:
    """A result gets the decimals of its new unit. A cut or a hazard ratio's step keeps four figures."""
    value = float(written.replace(",", ""))
    decimals = LAB_TESTS[shown.variable.code].decimals
    if is_step or len(written.partition(".")[2]) != decimals:
        return f"{shown.convert(value):.4g}"

    if result is not None and round(result, decimals) == value:
        return shown.number(result)
    return shown.number(value)


def reword_block(block: StoredBlock, lab: LabUnits) -> StoredBlock:
    """Convert the text of a report's sentence, table or chart. Plotted numbers stay as their axis labels them."""
    if isinstance(block, str):
        return reword(block, lab)
    return _reword_chart(block, lab) if block["kind"] == "chart" else _reword_table(block, lab)


def _reword_table(table: StoredTable, lab: LabUnits) -> StoredTable:
    title = table["title"]
    return table | {
        "title": reword(title, lab),
        "columns": [reword(column, lab, heading=title) for column in table["columns"]],
        "rows": [[reword(cell, lab, heading=f"{title} {row[0]}") for cell in row] for row in table["rows"]],
        "note": reword(table["note"], lab, heading=title),
    }


def _reword_chart(chart: StoredChart, lab: LabUnits) -> StoredChart:
    def under_title(text: str) -> str:
        return reword(text, lab, heading=chart["title"])

    def categories(values: list[Coordinate]) -> list[Coordinate]:
        return [under_title(value) if isinstance(value, str) else value for value in values]

    def reword_series(series: StoredSeries) -> StoredSeries:
        # Categories run down the y axis; text along x is dates.
        return series | {
            "name": under_title(series["name"]),
            "group": under_title(series["group"]),
            "y": categories(series["y"]),
        }

    return chart | {
        "title": reword(chart["title"], lab),
        "series": [reword_series(series) for series in chart["series"]],
        "note": under_title(chart["note"]),
    }
