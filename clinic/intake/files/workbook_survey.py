"""Surveys a workbook before it is loaded: for its size, and for all that makes a cell show other than its value."""

import io
import re
import struct
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from operator import itemgetter
from pathlib import PurePosixPath
from xml.parsers import expat

from clinic.intake.files import limits
from clinic.refusal import Refusal

UNREADABLE = "This is not a CSV, TSV, xlsx or xls file, or it is damaged or protected by a password."
# It reads as a spreadsheet's own errors do, so whatever rejects the cell names the cause.
UNCALCULATED = "#FORMULA never calculated"
# Number formats that change what a cell says: a percentage, and an identifier's zeros, as in 00000 or 000-000.
TELLING_FORMAT = re.compile(r"[0#.,]+ ?%|0[-0 /]*0")
# Or words beside the number, as in "HD"0000, "<"0 and 0.0" lb".
_WORDS = r'(?:"[^"]*"|\\.|[<> ])*'
WORDED_FORMAT = re.compile(rf"(?P<before>{_WORDS})(?P<number>[0#.,]+|General)(?P<after>{_WORDS})")
MAX_FORMAT_LENGTH = 64
BUILT_IN_FORMATS = {"9": "0%", "10": "0.00%"}
TRUE = ("1", "true")
# As Excel writes them: a cell with a value, and a row of cells with no formula or error.
FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,7})"[^<>/]*+><v>')
PLAIN_ROW = re.compile(
    rb'(<row [^<>]*+(?<!/)>)(?:<c r="[A-Z]{1,3}\d{1,7}"(?: s="\d++")?(?: t="[sn]")?(?:/>|><v>[^<]*+</v></c>))++</row>'
)
SHARED_CELL = re.compile(rb' t="s"><v>([^<]*+)')
# Excel has no more, even for cells that are only formatted.
MAX_SHEET_COLUMNS = 16_384
CHUNK_BYTES = 1_000_000

# A cell's row and column, each counted from 0.
Place = tuple[int, int]
Attributes = dict[str, str]


@dataclass
class Appearance:
    """What a sheet shows beyond its cells' values."""

    height: int = 0
    width: int = 0
    hidden_rows: list[int] = field(default_factory=list)
    hidden_columns: set[int] = field(default_factory=set)
    # The first and last cell of each merged range.
    merged: list[tuple[Place, Place]] = field(default_factory=list)
    formats: dict[Place, str] = field(default_factory=dict)
    # Formulas with no result, which would read as empty or as 0.
    failures: dict[Place, str] = field(default_factory=dict)


def _telling(number_format: str) -> str:
    """The format of a positive number, if it changes what the number says."""
    positive = number_format.split(";")[0]
    if len(positive) > MAX_FORMAT_LENGTH:
        return ""

    bare = unquoted(positive)
    if TELLING_FORMAT.fullmatch(bare):
        return bare
    worded = WORDED_FORMAT.fullmatch(positive)
    return positive if worded and unquoted(worded["before"] + worded["after"]).strip() else ""


def unquoted(number_format: str) -> str:
    return re.sub(r'[\\"]', "", number_format)


def survey_xlsx(data: bytes) -> tuple[dict[str, Appearance], bool]:
    """The visible sheets by name, and whether the workbook counts its days from 1904."""
    with zipfile.ZipFile(io.BytesIO(data)) as book:
        limits.check_unpacked(sum(part.file_size for part in book.infolist()))
        # Readers find a part whatever the case of its name, so two such parts would be read differently.
        parts = {name.lower().replace("\\", "/"): name for name in book.namelist()}
        if len(parts) < len(book.namelist()):
            raise Refusal(UNREADABLE)

        def elements(path: str) -> list[tuple[str, Attributes]]:
            return _elements(book.read(parts[path])) if path in parts else []

        workbook = elements("xl/workbook.xml")
        if not workbook:
            raise Refusal(UNREADABLE)
        settings = {name: value for _, attributes in workbook for name, value in attributes.items()}
        formats = _formats_by_style(elements("xl/styles.xml"))
        paths = {
            attributes["Id"]: str(PurePosixPath("/xl", attributes["Target"].removeprefix("xl/")))[1:].lower()
            for tag, attributes in elements("xl/_rels/workbook.xml.rels")
            if tag == "Relationship"
        }

        shared = _SharedTexts(book, parts.get("xl/sharedstrings.xml"))

        appearances: dict[str, Appearance] = {}
        cells = 0
        for sheet in (attributes for tag, attributes in workbook if tag == "sheet"):
            if sheet["name"] in appearances:
                raise Refusal(UNREADABLE)
            if sheet.get("state", "visible") == "visible":
                survey = _SheetSurvey(formats, shared, settings.get("fullCalcOnLoad") in TRUE, cells)
                appearances[sheet["name"]] = found = survey.of(book, parts[paths[sheet["id"]]])
                cells += found.height * found.width
    return appearances, settings.get("date1904") in TRUE


@cache
def _local(name: str) -> str:
    return name.rpartition(":")[2]


def _parser(on_start: Callable[[str, Attributes], None]) -> "expat.XMLParserType":
    def refuse_entities(*declaration: object) -> None:
        raise Refusal(UNREADABLE)

    parser = expat.ParserCreate()
    parser.StartElementHandler = on_start
    parser.StartDoctypeDeclHandler = refuse_entities
    return parser


def _elements(xml: bytes) -> list[tuple[str, Attributes]]:
    """Each element of a small part, in order, with no namespace prefixes."""
    found: list[tuple[str, Attributes]] = []

    def on_start(tag: str, attributes: Attributes) -> None:
        found.append((_local(tag), {_local(name): value for name, value in attributes.items()}))
        if len(found) > limits.STYLE_ELEMENTS:
            raise Refusal("The workbook has too many styles or names. Save it as CSV.")

    _parser(on_start).Parse(xml, True)
    return found


def _formats_by_style(styles: list[tuple[str, Attributes]]) -> dict[str, str]:
    codes, of_cells, section = dict(BUILT_IN_FORMATS), [], ""
    for tag, attributes in styles:
        if tag in ("numFmts", "cellStyleXfs", "cellXfs", "dxfs"):
            section = tag
        elif (section, tag) == ("numFmts", "numFmt"):
            codes[attributes["numFmtId"]] = _telling(attributes.get("formatCode", ""))
        elif (section, tag) == ("cellXfs", "xf"):
            of_cells.append(codes.get(attributes.get("numFmtId", "")))
    return {str(style): code for style, code in enumerate(of_cells) if code}


@cache
def _column_index(letters: str) -> int:
    if not re.fullmatch("[A-Za-z]{1,9}", letters):
        raise ValueError(letters)
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(letters.upper()[::-1])) - 1


def _place(reference: str) -> Place:
    letters = reference.rstrip("0123456789")
    return int(reference[len(letters) :]) - 1, _column_index(letters)


def _is_hidden(row_or_column: Attributes, size: str) -> bool:
    return row_or_column.get("hidden") in TRUE or float(row_or_column.get(size) or 1) == 0


def _chunks(book: zipfile.ZipFile, part: str) -> Iterator[bytes]:
    with book.open(part) as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk


def _check_tags(book: zipfile.ZipFile, part: str) -> None:
    """A cell takes a few tags, and counting them is far quicker than reading them."""
    tags = 0
    for xml in _chunks(book, part):
        tags += xml.count(b"<")
        limits.check_shape(0, 0, limits.WORKBOOK_CELLS, cells_before=tags // 4)


class _SharedTexts:
    """The texts that cells refer to by number, and how much they come to once each cell has its own copy."""

    def __init__(self, book: zipfile.ZipFile, part: str | None) -> None:
        self.sizes = [0]
        self.copied = 0
        if part:
            _check_tags(book, part)
            parser = _parser(self._on_start)
            parser.buffer_text = True
            parser.CharacterDataHandler = self._on_text
            for xml in _chunks(book, part):
                parser.Parse(xml)

        del self.sizes[0]
        self.largest = max(self.sizes, default=0)

    def _on_start(self, tag: str, attributes: Attributes) -> None:
        if _local(tag) == "si":
            self.sizes.append(0)
        elif (stated := attributes.get("uniqueCount", "")).isdecimal():
            # The reader makes room for as many texts as the workbook claims to have.
            limits.check_shape(0, 0, limits.WORKBOOK_CELLS, cells_before=int(stated))

    def _on_text(self, text: str) -> None:
        self.sizes[-1] += len(text.encode())

    def copy(self, number: str | bytes, times: int = 1) -> None:
        is_known = number.isdigit() and int(number) < len(self.sizes)
        self.copied += times * (self.sizes[int(number)] if is_known else self.largest)
        limits.check_text(self.copied)


class _SheetSurvey:
    """Walks a sheet's markup once, and refuses it at the first cell past a limit."""

    def __init__(
        self, formats: dict[str, str], shared: _SharedTexts, never_calculated: bool, cells_before: int
    ) -> None:
        self.shared = shared
        self.formats, self.never_calculated, self.cells_before = formats, never_calculated, cells_before
        self.found = Appearance()
        self.parser = _parser(self._on_start)
        # The current cell's place, and the row in which it is written. Only in an odd file do they differ.
        self.row = self.column = self.enclosing_row = -1
        self.cell: Attributes = {}
        self.is_formula = False

    def of(self, book: zipfile.ZipFile, part: str) -> Appearance:
        _check_tags(book, part)
        for xml in _chunks(book, part):
            self.parser.Parse(xml if self.formats else self._without_plain_rows(xml))
        self.parser.Parse(b"", True)
        return self.found

    def _without_plain_rows(self, xml: bytes) -> bytes:
        """Measure in bulk the cells that say only where they are. Walking them takes several times as long."""
        if references := FILLED_CELL.findall(xml):
            letters, numbers = (set(map(itemgetter(half), references)) for half in (0, 1))
            self._extend(max(map(int, numbers)) - 1, max(_column_index(each.decode()) for each in letters))

        rest = PLAIN_ROW.sub(rb"\1</row>", xml)
        for number, times in (Counter(SHARED_CELL.findall(xml)) - Counter(SHARED_CELL.findall(rest))).items():
            self.shared.copy(number, times)
        return rest

    def _on_start(self, tag: str, attributes: Attributes) -> None:
        match _local(tag):
            case "c":
                self._on_cell(attributes)
            case "v" | "is":
                self._on_value()
            case "f":
                self._extend(self.row, self.column)
                self.is_formula = True
                if self.cell.get("t") != "str":
                    self.found.failures[self.row, self.column] = UNCALCULATED
            case "row":
                self._on_row(attributes)
            case "col" if _is_hidden(attributes, "width"):
                end = min(int(attributes["max"]), limits.COLUMNS)
                self.found.hidden_columns.update(range(max(int(attributes["min"]) - 1, 0), end))
            case "mergeCell":
                first, _, last = attributes["ref"].partition(":")
                self.found.merged.append((_place(first), _place(last or first)))

    def _on_row(self, attributes: Attributes) -> None:
        # A row or cell that does not give its place follows the one before.
        following = max(self.row, self.enclosing_row) + 1
        self.row = self.enclosing_row = int(attributes["r"]) - 1 if "r" in attributes else following
        self.column = -1

        if self.row > limits.ROWS:
            limits.check_shape(self.row, 1, limits.WORKBOOK_CELLS)
        if _is_hidden(attributes, "ht"):
            self.found.hidden_rows.append(self.row)

    def _on_cell(self, attributes: Attributes) -> None:
        self.cell, self.is_formula = attributes, False
        self.parser.CharacterDataHandler = None

        if "r" in attributes:
            self.row, self.column = _place(attributes["r"])
        else:
            self.row, self.column = max(self.row, self.enclosing_row), self.column + 1
        if self.column > MAX_SHEET_COLUMNS:
            limits.check_shape(1, self.column, limits.WORKBOOK_CELLS)

    def _on_value(self) -> None:
        if self.row >= self.found.height or self.column >= self.found.width:
            self._extend(self.row, self.column)
        if self.is_formula or self.cell.get("t") == "e":
            self.parser.CharacterDataHandler = self._on_result
        if self.cell.get("t") == "s":
            self.parser.CharacterDataHandler = self._on_shared
        if self.cell.get("s") in self.formats and self.cell.get("t", "n") == "n":
            self.found.formats[self.row, self.column] = self.formats[self.cell["s"]]

    def _on_shared(self, number: str) -> None:
        self.parser.CharacterDataHandler = None
        self.shared.copy(number.strip())

    def _on_result(self, text: str) -> None:
        self.parser.CharacterDataHandler = None
        if self.cell.get("t") == "e":
            self.found.failures[self.row, self.column] = text
        # A program that cannot calculate writes 0, and asks the spreadsheet to calculate on opening.
        elif text.strip() and not (text == "0" and self.never_calculated):
            self.found.failures.pop((self.row, self.column), None)

    def _extend(self, row: int, column: int) -> None:
        """Cells that are only formatted take no room, so they do not count."""
        found = self.found
        found.height, found.width = max(found.height, row + 1), max(found.width, column + 1)
        limits.check_shape(found.height, found.width, limits.WORKBOOK_CELLS, self.cells_before)


def survey_xls(data: bytes) -> tuple[dict[str, Appearance], bool]:
    import xlrd

    appearances: dict[str, Appearance] = {}
    cells = text = 0
    try:
        book = xlrd.open_workbook(
            file_contents=data, formatting_info=True, ragged_rows=True, on_demand=True, logfile=io.StringIO()
        )
        formats = [_telling(book.format_map[style.format_key].format_str or "") for style in book.xf_list]
        for sheet in book:
            found = Appearance(
                hidden_rows=[row for row, info in sheet.rowinfo_map.items() if info.hidden],
                hidden_columns={column for column, info in sheet.colinfo_map.items() if info.hidden},
                merged=[((top, left), (end - 1, edge - 1)) for top, end, left, edge in sheet.merged_cells],
            )
            for row in range(sheet.nrows):
                for column, holds in enumerate(sheet.row_types(row)):
                    if holds in (xlrd.XL_CELL_EMPTY, xlrd.XL_CELL_BLANK):
                        continue
                    found.height, found.width = row + 1, max(found.width, column + 1)
                    if holds == xlrd.XL_CELL_TEXT:
                        text += len(sheet.cell_value(row, column))
                    elif holds == xlrd.XL_CELL_ERROR:
                        found.failures[row, column] = xlrd.error_text_from_code[sheet.cell_value(row, column)]
                    elif holds == xlrd.XL_CELL_NUMBER and (code := formats[sheet.cell_xf_index(row, column)]):
                        found.formats[row, column] = code

            # In this format the hidden sheets are loaded too.
            limits.check_text(text)
            limits.check_shape(found.height, found.width, limits.WORKBOOK_CELLS, cells)
            cells += found.height * found.width
            if not sheet.visibility:
                appearances[sheet.name] = found
            book.unload_sheet(sheet.name)
    except (xlrd.XLRDError, xlrd.compdoc.CompDocError, struct.error, AssertionError):
        raise Refusal(UNREADABLE) from None
    return appearances, bool(book.datemode)
