"""Finds the table in a grid: its headings, and its rows without titles, gaps or totals."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace

import polars as pl

from clinic.intake.files import heading_rows, limits
from clinic.intake.files.grids import DATED, Grid

OPENING_ROWS = 40
TOTALS = r"(?i)^((grand )?totals?|sum|summe|mean|average):?( [-\d., ]*)?$"


@dataclass(frozen=True)
class Sheet:
    # `row`, then the grid's columns that have a heading or a value.
    cells: pl.DataFrame
    # Each is distinct and none is empty. They map to their columns in `cells`.
    headings: dict[str, str]
    # For rows with more or fewer fields than the headings: `row`, `surplus`, and any `overflow` text.
    ragged: pl.DataFrame
    # How the file was saved. Its cells are gone.
    grid: Grid
    heading_row: int
    notes: list[str] = field(default_factory=list)
    # Rows under other headings than the sheet's, further down: `row`, and the row of their `headings`.
    other_tables: pl.DataFrame = field(default_factory=pl.DataFrame)
    # Those of `headings` that are labels above the table, as in “MRN: 123”.
    banner: tuple[str, ...] = ()
    # Whether a column for each date was turned into a row for each. Then `row` counts cells, as in a wide sheet.
    is_unpivoted: bool = False

    def column(self, heading: str) -> pl.Series:
        return self.categories(heading).cast(pl.String)

    def categories(self, heading: str) -> pl.Series:
        """The column as it is held, which is quicker to look things up by."""
        return self.cells[self.headings[heading]]

    def distinct(self, heading: str) -> pl.Series:
        return self.categories(heading).unique().drop_nulls().cast(pl.String).sort()

    @property
    def hidden_headings(self) -> list[str]:
        # Not those past the table, where an unpivoted sheet numbers its own.
        hidden = {str(place) for place in self.grid.hidden_columns if place < self.grid.cells.width - 2}
        return [heading for heading, name in self.headings.items() if name in hidden]

    def filter(self, wanted: pl.Series) -> "Sheet":
        cells = self.cells.filter(wanted)
        return replace(self, cells=cells, ragged=self.ragged.join(cells, on="row", how="semi"))

    @property
    def source_row(self) -> pl.Expr:
        """The number that a spreadsheet shows for each `row`."""
        return pl.col("row") // limits.COLUMNS if self.is_unpivoted else pl.col("row")


def find_table(grid: Grid, heading_row: int | None = None) -> Sheet | None:
    """The table under the given row, or under the one most like headings. None where there is no such row."""
    names = grid.cells.columns[2:]
    cells = grid.cells.filter(pl.any_horizontal(pl.col(names).is_not_null()))
    chosen = None if heading_row is None else cells["row"].index_of(min(heading_row, limits.ROWS))
    opening = [heading_rows.tidy(row) for row in cells.select(names).head(OPENING_ROWS).rows()]

    found = heading_rows.find(opening, chosen, spans_are_merged=grid.has_merged_cells)
    if found is None or (heading_row is not None and chosen is None):
        return None
    width = int(cells["width"][found.first : found.last + 1].to_numpy().max())
    body, other_tables = _without_later_headings(
        cells.slice(found.last + 1), cells[found.first : found.last + 1]
    )

    notes = []
    last = " ".join(dict.fromkeys(filter(None, body.select(names).row(-1)))) if len(body) > 1 else ""
    if re.match(TOTALS, last) and not re.search(DATED, last):
        notes.append(f"Row {body['row'][-1]} holds totals, and is left out.")
        body = body.head(-1)

    titles = {
        name: title or f"Column {int(name) + 1}"
        for name, title in zip(names[:width], found.titles, strict=False)
        if title or body[name].null_count() < len(body)
    }
    sheet = Sheet(
        body.select("row", *titles),
        dict(zip(_distinct(list(titles.values())), titles, strict=True)),
        _ragged(body, names[width:], width, grid.separator),
        replace(grid, cells=grid.cells.clear()),
        cells["row"][found.top],
        notes,
        other_tables,
    )
    if heading_rows.has_dates_as_columns(found.titles):
        sheet = _unpivoted(sheet)
    return _with_banner(sheet, heading_rows.banner(opening[: found.first], found.titles))


def _without_later_headings(body: pl.DataFrame, heading: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Files that were pasted together repeat their headings. Where those differ, the columns may too.

    Returns the body without the repeats, and the rows that stand under other headings.
    """
    cells = pl.exclude("row", "width")
    own = [heading_rows.tidy(row) for row in heading.select(cells).rows()]
    words = [cell for row in heading.select(cells).rows() for cell in row if cell]
    suspects = body.filter(pl.any_horizontal(cells.is_in(words)))

    repeats, starts = [], {}
    for number, *row in suspects.drop("width").iter_rows():
        titles = heading_rows.tidy(row)
        if titles in own:
            repeats.append(number)
            starts[number] = 0
        elif heading_rows.are_headings(titles):
            starts[number] = number
    if not starts:
        return body, pl.DataFrame(schema={"row": pl.Int64, "headings": pl.Int64})

    under = pl.col("row").replace_strict(starts, default=None, return_dtype=pl.Int64).forward_fill()
    others = body.select("row", headings=under).filter(pl.col("headings") > 0)
    return body.filter(~pl.col("row").is_in(repeats)), others


def _ragged(body: pl.DataFrame, beyond: list[str], width: int, separator: str) -> pl.DataFrame:
    overflow = pl.concat_str(
        pl.lit(None), pl.col(beyond).cast(pl.String), separator=separator, ignore_nulls=True
    )
    return body.filter(pl.col("width") != width).select(
        "row",
        surplus=pl.col("width").cast(pl.Int64) - width,
        overflow=overflow.str.strip_chars(separator + " ").replace("", None),
    )


def _unpivoted(sheet: Sheet) -> Sheet:
    """A cumulative report, with a column for each date, as a row for each result."""
    dated = {heading: name for heading, name in sheet.headings.items() if heading_rows.is_date(heading)}
    shared = {heading: name for heading, name in sheet.headings.items() if heading not in dated}
    date, result = (str(limits.COLUMNS - back) for back in (2, 1))

    def of_cells(frame: pl.DataFrame, name: str) -> pl.DataFrame:
        return frame.with_columns(pl.col("row") * limits.COLUMNS + int(name))

    cells = pl.concat(
        of_cells(sheet.cells, name)
        .select(
            "row",
            *shared.values(),
            pl.lit(re.sub(r" #\d+$", "", heading)).alias(date),
            pl.col(name).alias(result),
        )
        .drop_nulls(result)
        for heading, name in dated.items()
    )
    return replace(
        sheet,
        cells=cells.sort("row"),
        headings=shared | {"Date": date, "Result": result},
        ragged=pl.concat(of_cells(sheet.ragged, name) for name in dated.values()).join(
            cells, on="row", how="semi"
        ),
        other_tables=pl.concat(of_cells(sheet.other_tables, name) for name in dated.values()),
        is_unpivoted=True,
    )


def _with_banner(sheet: Sheet, banner: dict[str, str]) -> Sheet:
    """What is said above the table of whose it is holds for every row."""
    names = {label: str(limits.COLUMNS + place) for place, label in enumerate(banner)}
    cells = sheet.cells.with_columns(pl.lit(banner[label]).alias(name) for label, name in names.items())
    return replace(sheet, cells=cells, headings=sheet.headings | names, banner=tuple(banner))


def _distinct(titles: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    found = []
    for title in titles:
        seen[title] += 1
        found.append(title if seen[title] == 1 else f"{title} #{seen[title]}")
    return found
