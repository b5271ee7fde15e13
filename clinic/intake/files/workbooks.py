"""A workbook's sheets as a person sees them in a spreadsheet.

`fastexcel` gives the values alone, and holds each sheet as a full rectangle. So the workbook is surveyed first.
"""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from xml.parsers import expat

import polars as pl

from clinic.intake.files import limits
from clinic.intake.files.workbook_survey import (
    UNREADABLE,
    WORDED_FORMAT,
    Appearance,
    survey_xls,
    survey_xlsx,
    unquoted,
)
from clinic.refusal import Refusal

ZIP, OLD_WORKBOOK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


@dataclass(frozen=True)
class Worksheet:
    name: str
    # Text, in columns "0", "1", … from the sheet's first cell.
    cells: pl.DataFrame
    appearance: Appearance
    counts_days_from_1904: bool


def worksheets(data: bytes) -> Iterator[Worksheet]:
    """The visible sheets that hold anything."""
    # The site imports this module, and seldom reads a workbook.
    import fastexcel

    try:
        appearances, from_1904 = survey_xlsx(data) if data.startswith(ZIP) else survey_xls(data)
        book = fastexcel.read_excel(data)
        for name, appearance in appearances.items():
            sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            if sheet.width:
                cells = sheet.to_polars()
                cells.columns = [str(column.absolute_index) for column in sheet.selected_columns]
                yield Worksheet(name, _as_shown(cells, appearance), appearance, from_1904)
    except (
        fastexcel.FastExcelError,
        zipfile.BadZipFile,
        zlib.error,
        expat.ExpatError,
        EOFError,
        LookupError,
        RuntimeError,
        ValueError,
    ):
        raise Refusal(UNREADABLE) from None


def _as_shown(values: pl.DataFrame, appearance: Appearance) -> pl.DataFrame:
    height, width = max(appearance.height, values.height), appearance.width
    empty = pl.Series(dtype=pl.String)
    columns = [values.get_column(str(index), default=empty) for index in range(width)]
    columns = [column.extend_constant(None, height - len(column)) for column in columns]
    edited: dict[int, list[str | None]] = {}

    def cells_of(column: int) -> list[str | None]:
        if column not in edited:
            edited[column] = columns[column].to_list()
        return edited[column]

    for (row, column), number_format in appearance.formats.items():
        if value := cells_of(column)[row]:
            edited[column][row] = _formatted(value, number_format)
    for (row, column), failure in appearance.failures.items():
        cells_of(column)[row] = failure

    # A merged cell holds for all that it covers.
    covered = text = 0
    for (top, left), (bottom, right) in appearance.merged:
        rows, spanned = range(top, min(bottom + 1, height)), range(left, min(right + 1, width))
        covered += len(rows) * len(spanned)
        if covered > height * width:
            raise Refusal(UNREADABLE)
        for column in spanned if rows else ():
            text += len(cells_of(left)[top] or "") * len(rows)
            limits.check_text(text)
            cells_of(column)[rows.start : rows.stop] = [cells_of(left)[top]] * len(rows)

    return pl.DataFrame(
        [pl.Series(str(index), edited.get(index, column), pl.String) for index, column in enumerate(columns)]
    )


def _formatted(value: str, number_format: str) -> str:
    worded = WORDED_FORMAT.fullmatch(number_format)
    if worded and worded["number"] != number_format:
        figures = value.zfill(len(worded["number"])) if set(worded["number"]) == {"0"} else value
        # A negative number has a format of its own, in which a minus stands for any plus.
        before = "" if value.startswith("-") else worded["before"]
        return unquoted(before) + figures + unquoted(worded["after"])

    if number_format.endswith("%"):
        with suppress(InvalidOperation, ArithmeticError):
            return f"{float(Decimal(value) * 100):.10g}%"
    elif value.isdecimal():
        digits = list(value.zfill(number_format.count("0")))
        shown = [digits.pop() if mark == "0" else mark for mark in reversed(number_format)]
        return "".join([*digits, *reversed(shown)])
    return value
