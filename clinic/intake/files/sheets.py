"""Finds the table in a grid: its headings, and its rows without titles, gaps or totals."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cache

import polars as pl

from clinic.intake.files import headings
from clinic.intake.files.grids import DATED, Grid
from predictors.schema.kinds import KINDS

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
    name: str = ""
    separator: str = ""
    encoding: str = ""
    notes: list[str] = field(default_factory=list)

    def column(self, heading: str) -> pl.Series:
        return self.cells[self.headings[heading]].cast(pl.String)


@cache
def _is_known(heading: str) -> bool:
    return any(headings.recognise(kind, heading)[0] for kind in KINDS)


def _is_figure(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+<>\d\s.,:/TZ]*\d[-+\d\s.,:/TZ]*", cell))


def _tidy(cell: str | None) -> str:
    return " ".join((cell or "").split())[:200]


def _likeness_to_headings(row: list[str]) -> int:
    return sum(-2 if _is_figure(cell) else 2 if _is_known(cell) else 1 for cell in set(row) if cell)


def find_table(grid: Grid) -> Sheet | None:
    """None where no row looks like headings."""
    names = grid.cells.columns[2:]
    cells = grid.cells.filter(pl.any_horizontal(pl.col(names).is_not_null()))
    opening = [[_tidy(cell) for cell in row] for row in cells.select(names).head(OPENING_ROWS).rows()]
    if not opening:
        return None
    top = max(range(len(opening)), key=lambda index: _likeness_to_headings(opening[index]))
    titles = opening[top]
    if sum(map(bool, titles)) < 2 or (any(map(_is_figure, titles)) and sum(map(_is_known, titles)) < 2):
        return None
    width, body = cells["width"][top], cells.slice(top + 1)

    # Files that were pasted together repeat their headings.
    titled = [name for name, title in zip(names, titles, strict=True) if title]
    body = body.filter(~pl.all_horizontal(pl.col(name).eq_missing(cells[name][top]) for name in titled))
    if _is_units_row(below := opening[top + 1] if len(body) and top + 1 < len(opening) else []):
        titles = [_with_unit(title, unit) for title, unit in zip(titles, below, strict=True)]
        body = body.slice(1)
    notes = []
    last = " ".join(filter(None, body.select(names).row(-1))) if len(body) > 1 else ""
    if re.match(TOTALS, last) and not re.search(DATED, last):
        notes.append(f"Row {body['row'][-1]} holds totals, and is left out.")
        body = body.head(-1)

    overflow = pl.concat_str(
        pl.lit(None), pl.col(names[width:]).cast(pl.String), separator=grid.separator, ignore_nulls=True
    )
    ragged = body.filter(pl.col("width") != width).select(
        "row",
        surplus=pl.col("width").cast(pl.Int64) - width,
        overflow=overflow.str.strip_chars(grid.separator + " ").replace("", None),
    )
    kept = {
        name: title or f"Column {int(name) + 1}"
        for name, title in zip(names[:width], titles, strict=False)
        if title or body[name].null_count() < len(body)
    }
    by_heading = dict(zip(_distinct(list(kept.values())), kept, strict=True))
    return Sheet(
        body.select("row", *kept), by_heading, ragged, grid.name, grid.separator, grid.encoding, notes
    )


def _is_units_row(row: list[str]) -> bool:
    """A rule of dashes passes too."""
    filled = [cell for cell in row if cell.strip("-–=")]
    has_numbers = any(re.match(r"[-+<>]?\d(?!/min)", cell) for cell in filled)
    units = [
        cell
        for cell in filled
        if headings.is_unit(cell) or headings.stated_order(cell) or "hh:mm" in cell.lower()
    ]
    return any(row) and not has_numbers and len(units) >= len(filled) / 2


def _with_unit(title: str, unit: str) -> str:
    unit = unit.strip("()[]-–=")
    is_stated = headings.folded_unit(headings.split_unit(title)[1]) == headings.folded_unit(unit)
    return f"{title} [{unit}]" if title and unit and not is_stated else title


def _distinct(titles: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    found = []
    for title in titles:
        seen[title] += 1
        found.append(title if seen[title] == 1 else f"{title} #{seen[title]}")
    return found
