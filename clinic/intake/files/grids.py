"""A file's cells as text, exactly where they stood. Nothing here knows what they mean."""

import csv
import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import charset_normalizer
import polars as pl

from clinic.intake.files import limits
from clinic.refusal import Refusal

SEPARATORS = "\t;,|"
CHUNK_CELLS = 500_000
DATED = r"\d[-/.]\d\d?[-/.]\d"
ZIP, OLD_WORKBOOK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
UNREADABLE = "This is not a CSV, TSV, xlsx or xls file, or it is damaged or protected by a password."


@dataclass(frozen=True)
class Grid:
    # `row` as a spreadsheet numbers it, `width` (the row's count of fields), then columns "0", "1", …
    # of trimmed text, held as categories. An empty cell is null.
    cells: pl.DataFrame
    # A workbook's sheet has a name, and a text file a separator and an encoding.
    name: str = ""
    separator: str = ""
    encoding: str = ""


def grids(data: bytes, code_page: str) -> list[Grid]:
    """The content decides, since many a “.xls” is really text."""
    limits.check_size(len(data))
    return _workbook(data) if data.startswith((ZIP, OLD_WORKBOOK)) else [_text(data, code_page)]


def _text(data: bytes, code_page: str) -> Grid:
    lines = max(data.count(b"\n"), data.count(b"\r"))
    limits.check_shape(lines, 1, limits.CELLS)
    # Names and figures are not prose: judged by how it looks, a ° passes for Chinese and ñ for ń. So the
    # sample is as small as can be, and the first of these encodings that fits every byte wins.
    decoded = charset_normalizer.from_bytes(
        data,
        cp_isolation=["utf_8", "utf_16", "utf_32", code_page or "cp1252"],
        steps=1,
        chunk_size=1,
        threshold=100,
        preemptive_behaviour=False,
    ).best()
    if decoded is None or data.startswith(b"%PDF"):
        raise Refusal(f"{UNREADABLE} If a spreadsheet opens it, save it from there as xlsx or as CSV UTF-8.")
    text, encoding = str(decoded).replace("\0", ""), decoded.encoding
    del decoded
    separator, width = _layout(text)
    limits.check_shape(lines, width, limits.CELLS)
    # One spare column keeps whatever runs past the table.
    names = [str(index) for index in range(width + 1)]
    chunks = (_quoted if '"' in text else _unquoted)(text, separator, names)
    return Grid(_packed(chunks), separator=separator, encoding=encoding)


def _packed(chunks: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Values repeat, so as categories they take a quarter of the memory."""
    packed = pl.Categorical(pl.Categories.random())
    tidy = pl.exclude("width").str.strip_chars().replace("", None).cast(packed)
    cells = pl.concat(chunk.with_columns(tidy, pl.col("width").cast(pl.Int32)) for chunk in chunks)
    return cells.select(pl.int_range(1, pl.len() + 1).alias("row"), pl.all())


def _layout(text: str) -> tuple[str, int]:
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


def _workbook(data: bytes) -> list[Grid]:
    # The site imports this module, and seldom reads a workbook.
    import fastexcel

    try:
        book = fastexcel.read_excel(_vetted(data) if data.startswith(ZIP) else data)
        sheets = (
            book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in book.sheet_names
        )
        frames = {
            sheet.name: sheet.to_polars() for sheet in sheets if sheet.visible == "visible" and sheet.width
        }
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        raise Refusal(UNREADABLE) from None
    found = []
    for name, frame in frames.items():
        limits.check_shape(*frame.shape, limits.WORKBOOK_CELLS)
        frame.columns = [str(index) for index in range(frame.width)]
        found.append(Grid(_packed([frame.select(pl.lit(frame.width).alias("width"), pl.all())]), name))
    return found


def _vetted(data: bytes) -> bytes:
    """The workbook, if it is within the limits, with errors such as #DIV/0! as text. They would read as empty."""
    repacked = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as book, zipfile.ZipFile(repacked, "w") as copy:
        if "xl/workbook.xml" not in book.namelist():
            raise Refusal(UNREADABLE)
        unpacked = sum(part.file_size for part in book.infolist())
        if unpacked > limits.UNPACKED_BYTES:
            raise Refusal(
                f"The workbook unpacks to {unpacked / limits.MB:,.0f} MB, and the limit is "
                f"{limits.UNPACKED_BYTES // limits.MB} MB. Save it as CSV."
            )
        for name in book.namelist():
            part = book.read(name)
            if "worksheets/" in name:
                limits.check_shape(*_extent(part), limits.WORKBOOK_CELLS)
                part = re.sub(rb'(<c [^>]*t=")e"', rb'\1str"', part) if b't="e"' in part else part
            copy.writestr(name, part)
    return repacked.getvalue()


def _extent(sheet: bytes) -> tuple[int, int]:
    """The last row and column that hold a value. Cells that are only formatted do not count."""
    letters, row = set(), b"0"
    for cell in re.finditer(rb'<c r="([A-Z]+)(\d+)"[^>/]*>', sheet):
        letters.add(cell[1])
        row = cell[2]
    columns = (sum((letter - 64) * 26**place for place, letter in enumerate(name[::-1])) for name in letters)
    return int(row), max(columns, default=0)
