"""A file's cells as text, exactly where they stood. Nothing here knows what they mean."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

import charset_normalizer
import polars as pl

from clinic.intake.files import limits, workbooks
from clinic.intake.files.workbook_survey import UNREADABLE
from clinic.refusal import Refusal

SEPARATORS = "\t;,|"
CHUNK_CELLS = 500_000
DATED = r"\d[-/.]\d\d?[-/.]\d"
# Enough to read figures and units by, and to show the rest to someone who can say. Latin-1 fits any bytes.
UNSTATED_CODE_PAGES = ("cp1252", "latin_1")
# Programs give these a spreadsheet's name, because a spreadsheet opens them.
OTHER_FORMATS = {
    r"\s*(<\?xml.*?)?<(!doctype html|html|head|meta|style|body|div|table)\b|mime-version:": (
        "This is a web page: open it in a spreadsheet, and save it as xlsx."
    ),
    r"\s*<\?xml": "This is an XML file: open it in a spreadsheet, and save it as xlsx.",
    r"%PDF|.{0,20}[\x01-\x08]": UNREADABLE,
}


@dataclass(frozen=True)
class Grid:
    # `row` as a spreadsheet numbers it, `width` (the row's count of fields), then columns "0", "1", …
    # of trimmed text, held as categories. An empty cell is null.
    cells: pl.DataFrame

    # Of a text file. It has a code page only if it is not Unicode.
    separator: str = ""
    code_page: str = ""

    # Of a workbook's sheet.
    name: str = ""
    hidden_rows: list[int] = field(default_factory=list)
    # Counted from 0, as the columns of `cells` are.
    hidden_columns: set[int] = field(default_factory=set)
    has_merged_cells: bool = False
    counts_days_from_1904: bool = False


def grids(data: bytes, code_page: str) -> list[Grid]:
    """Each sheet of a workbook, or the one table of a text. The content decides, since many a “.xls” is text."""
    limits.check_size(len(data))
    if data.startswith((workbooks.ZIP, workbooks.OLD_WORKBOOK)):
        return [_of_worksheet(sheet) for sheet in workbooks.worksheets(data)]
    return [_of_text(data, code_page)]


def _of_text(data: bytes, code_page: str) -> Grid:
    lines = max(data.count(b"\n"), data.count(b"\r"))
    limits.check_shape(lines, 1, limits.CELLS)

    # Names and figures are not prose: judged by how it looks, a ° passes for Chinese and ñ for ń. So the
    # sample is as small as can be, and the first of these encodings that fits every byte wins.
    decoded = charset_normalizer.from_bytes(
        data,
        cp_isolation=["utf_8", "utf_16", "utf_32", *([code_page] if code_page else UNSTATED_CODE_PAGES)],
        steps=1,
        chunk_size=1,
        threshold=100,
        preemptive_behaviour=False,
    ).best()
    if decoded is None:
        raise Refusal(f"The file is not in the encoding {code_page}. Upload it again, and choose another.")
    text, encoding = str(decoded).replace("\0", ""), decoded.encoding
    del decoded

    for signature, cause in OTHER_FORMATS.items():
        if re.match(signature, text[:1000], re.IGNORECASE | re.DOTALL):
            raise Refusal(cause)

    separator, width = _separator_and_width(text)
    limits.check_shape(lines, width, limits.CELLS)
    # One spare column keeps whatever runs past the table.
    names = [str(index) for index in range(width + 1)]
    chunks = (_quoted if '"' in text else _unquoted)(text, separator, names)
    return Grid(
        _packed(chunks), separator=separator, code_page="" if encoding.startswith("utf") else encoding
    )


def _packed(chunks: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Values repeat, so as categories they take a quarter of the memory."""
    packed = pl.Categorical(pl.Categories.random())
    tidy = pl.exclude("width").str.strip_chars().replace("", None).cast(packed)
    cells = pl.concat(chunk.with_columns(tidy, pl.col("width").cast(pl.Int32)) for chunk in chunks)
    return cells.select(pl.int_range(1, pl.len() + 1).alias("row"), pl.all())


def _separator_and_width(text: str) -> tuple[str, int]:
    """The separator that cuts most opening lines as it cuts the headings, and the widest of those lines."""
    lines = re.sub(r'(?<![^\s,;|])"[^"]*"', "", text[:500_000]).splitlines()[:200] or [""]
    could_be_headings = [line for line in lines if not re.search(DATED, line)] or lines

    def regularity(separator: str) -> int:
        counts = Counter(line.count(separator) for line in lines)
        alike = max(counts[line.count(separator)] * (separator in line) for line in could_be_headings)
        # Commas are common in titles and numbers too.
        return alike if separator == "," else 2 * alike

    separator = max(SEPARATORS, key=regularity)
    return separator, max(line.count(separator) for line in lines) + 1


def _split(lines: pl.Series, separator: str, names: list[str]) -> pl.DataFrame:
    fields = lines.str.splitn(separator, len(names)).struct.rename_fields(names).struct.unnest()
    return fields.insert_column(0, (lines.str.count_matches(separator, literal=True) + 1).alias("width"))


def _unquoted(text: str, separator: str, names: list[str]) -> Iterator[pl.DataFrame]:
    lines = pl.read_lines(text.replace("\r\n", "\n").replace("\r", "\n").encode() or b"\n")
    for chunk in lines.iter_slices(CHUNK_CELLS // len(names)):
        yield _split(chunk.to_series(), separator, names)


def _quoted(text: str, separator: str, names: list[str]) -> Iterator[pl.DataFrame]:
    """Unlike Polars, `csv` reads an inch mark or a space before a quote as a spreadsheet does."""
    lines = (line.group() for line in re.finditer(r"[^\r\n]*(\r\n?|\n)|.+", text))
    rows, done = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    row_of_fields = rf"\n([^\n\x00]*[{separator}]){{{max(len(names) - 3, 1)}}}"
    try:
        while len(chunk := pl.Series(list(map("\0".join, islice(rows, CHUNK_CELLS // len(names)))))):
            # An unclosed quotation mark swallows the rows below it into one cell.
            swallowed = chunk.str.contains(row_of_fields) & chunk.str.contains(rf"\n[^\x00]*{DATED}")
            if swallowed.any():
                raise Refusal(
                    f"A quotation mark in row {done + swallowed.arg_true()[0] + 1} is never closed."
                )
            done += len(chunk)
            yield _split(chunk, "\0", names).with_columns(pl.col(names[-1]).str.replace_all("\0", separator))
    except csv.Error:
        raise Refusal(f"A quotation mark before line {rows.line_num} is never closed.") from None


def _of_worksheet(sheet: workbooks.Worksheet) -> Grid:
    return Grid(
        _packed([sheet.cells.select(pl.lit(sheet.cells.width).alias("width"), pl.all())]),
        name=sheet.name,
        hidden_rows=[row + 1 for row in sheet.appearance.hidden_rows],
        hidden_columns=sheet.appearance.hidden_columns,
        has_merged_cells=bool(sheet.appearance.merged),
        counts_days_from_1904=sheet.counts_days_from_1904,
    )
