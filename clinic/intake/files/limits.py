"""The most that one file may hold. A year of one unit's minute-by-minute readings comes in a few such files."""

from clinic.refusal import Refusal

MB = 1_000_000

FILE_BYTES = 200 * MB
UNPACKED_BYTES = 250 * MB
ROWS = 2_000_000
COLUMNS = 500
CELLS = 40_000_000
# Over all its sheets. Each is held as a full rectangle, however few of its cells are filled.
WORKBOOK_CELLS = 12_000_000
# What its cells say. A workbook holds a text once, however many cells show it, and reading copies it to each.
WORKBOOK_TEXT = 100 * MB
# Excel allows 65,490 cell styles, of a few elements each.
STYLE_ELEMENTS = 400_000

SPLIT_IT = "Split it into smaller files."


def check_size(size: int) -> None:
    if size == 0:
        raise Refusal("The file is empty.")
    if size > FILE_BYTES:
        raise Refusal(f"The file is {size / MB:,.0f} MB, and the limit is {FILE_BYTES // MB} MB. {SPLIT_IT}")


def check_unpacked(size: int) -> None:
    if size > UNPACKED_BYTES:
        raise Refusal(
            f"The workbook unpacks to {size / MB:,.0f} MB, and the limit is {UNPACKED_BYTES // MB} MB. "
            "Save it as CSV."
        )


def check_shape(rows: int, columns: int, max_cells: int, cells_before: int = 0) -> None:
    """Refuse a table that is too large, alone or with the cells of the sheets before it."""
    for count, limit, what in (
        (rows, ROWS, "rows"),
        (columns, COLUMNS, "columns"),
        (cells_before + rows * columns, max_cells, "cells"),
    ):
        if count > limit:
            raise Refusal(f"The file spans {count:,} {what}, and the limit is {limit:,}. {SPLIT_IT}")


def check_text(size: int) -> None:
    if size > WORKBOOK_TEXT:
        raise Refusal(f"The workbook's cells hold over {WORKBOOK_TEXT // MB} MB of text. {SPLIT_IT}")
