"""Which of a sheet's opening rows are its headings, and what they say together."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise, starmap

from clinic.intake.files import headings
from predictors.schema.kinds import FILE_KINDS

# A row's cells, with "" for an empty one.
Cells = list[str]

# Above or below a quantity, these make it another one.
QUALIFYING = re.compile(
    r"(pre|post|before|after)(dialysis|hd)?(results|bloods|labs|values)?"
    r"|(24h|24hour)?(urine|urinary|urinalysis|dialysate|effluent|csf|(ascitic|pleural|peritoneal|pd)(fluid)?)"
)
DATE = re.compile(
    r"(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?\W?[^\W\d]{3,9}\W?\d{2,4}|[^\W\d]{3,9} \d\d?, \d{4})\b.*"
)


@dataclass(frozen=True)
class HeadingRows:
    titles: Cells
    # Among the opening rows: the main row of headings, and the first and last that belong to them.
    top: int
    first: int
    last: int


def tidy(row: Iterable[str | None]) -> Cells:
    return [" ".join((cell or "").split())[:200] for cell in row]


def find(opening: list[Cells], chosen: int | None, *, spans_are_merged: bool) -> HeadingRows | None:
    """The headings in the chosen row, or in the likeliest, joined with a band above and a row of units below."""
    if not opening or (chosen or 0) >= len(opening):
        return None
    top = max(range(len(opening)), key=lambda index: _likeness(opening[index])) if chosen is None else chosen
    titles, first, last = opening[top], top, top

    if top + 1 < len(opening) and (joined := _joined(titles, opening[top + 1], spans_are_merged)):
        titles, last = joined, top + 1
    elif top and (joined := _joined(opening[top - 1], titles, spans_are_merged)):
        titles, first = joined, top - 1
    if last + 1 < len(opening) and _is_units_row(units := opening[last + 1], titles):
        titles, last = [_with_unit(title, unit) for title, unit in zip(titles, units, strict=True)], last + 1

    has_figures = any(map(_is_figure, titles)) and not has_dates_as_columns(titles)
    if sum(map(bool, titles)) < 2 or (has_figures and sum(map(_is_known, titles)) < 2):
        return None
    return HeadingRows(titles, top, first, last)


def are_headings(row: Cells) -> bool:
    has_figures = any(map(_is_figure, row)) and not has_dates_as_columns(row)
    return not has_figures and sum(map(_is_known, set(row))) >= 2


def is_date(cell: str) -> bool:
    return bool(DATE.fullmatch(cell))


def has_dates_as_columns(row: Cells) -> bool:
    held = (
        {target for cell in row for target in headings.recognise("labs", cell)[0]}
        if any(map(is_date, row))
        else ()
    )
    return "test" in held and "value" not in held and "sampled_at" not in held


def banner(rows: list[Cells], titles: Cells) -> dict[str, str]:
    """The ID and date of birth that stand above a table which names no patient, by their labels."""
    identity = {"patient_id", *headings.IDENTITY}
    if any(identity.intersection(headings.recognise("labs", title)[0]) for title in titles):
        return {}

    found = {}
    for row in rows:
        for cell, following in pairwise([*dict.fromkeys(filter(None, row)), ""]):
            label, colon, value = (part.strip() for part in cell.partition(":"))
            is_wanted = headings.recognise("labs", label)[0] in (["patient_id"], ["birth_date"])
            if colon and is_wanted and (value := value or following) and not value.endswith(":"):
                # It is copied to every row, and no ID or date is nearly as long.
                found[label] = value[:200]
    return found


@lru_cache(maxsize=10_000)
def _is_known(heading: str) -> bool:
    for kind in FILE_KINDS:
        targets, note = headings.recognise(kind, heading)
        if any(headings.is_understood(kind, target, note) for target in targets):
            return True
    return False


def _is_quantity(heading: str) -> bool:
    return any(
        headings.variable_of(kind, target).type == "number"
        for kind in FILE_KINDS
        for target in headings.recognise(kind, heading)[0]
    )


def _is_figure(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+<>\d\s.,:/TZ]*", cell) and re.search(r"\d", cell))


def _likeness(row: Cells) -> int:
    """How much the row looks like headings, and not like values or a banner of “Label: value”."""
    filled = list(dict.fromkeys(filter(None, row)))
    labels = {
        cell for cell, following in pairwise(filled) if cell.endswith(":") and not following.endswith(":")
    }
    dates = set(filter(is_date, filled)) if has_dates_as_columns(row) else set()

    def score(cell: str) -> int:
        if cell in dates:
            return 2
        if _is_figure(cell) or cell in labels:
            return -2
        return 2 if _is_known(cell) else 1

    return sum(map(score, filled))


def _joined(upper: Cells, lower: Cells, spans_are_merged: bool) -> Cells | None:
    """The headings that two rows make together, as “Urea” over “Pre” and “Post”. None if they are not one."""
    if any(map(_is_figure, upper + lower)) or any(map(is_date, lower)) or _is_units_row(lower, upper):
        return None
    # Without merged cells, a heading that spans columns stands over the first of them.
    spanning = list(upper)
    if not spans_are_merged:
        for place in range(1, len(upper)):
            spanning[place] = upper[place] or spanning[place - 1]

    titles, is_joined = [], False
    for own, above, below in zip(upper, spanning, lower, strict=True):
        (first, first_unit), (second, second_unit) = headings.split_unit(above), headings.split_unit(below)
        both = _with_unit(f"{first} {second}", second_unit or first_unit)
        qualifies = any(
            QUALIFYING.fullmatch(headings.folded(one)) and _is_quantity(other)
            for one, other in ((above, below), (below, above))
        )
        if above and below and above != below and (qualifies or _is_known(both)):
            titles.append(both)
            is_joined = True
        else:
            titles.append(own if not below or (_is_known(own) and not _is_known(below)) else below)
    return titles if is_joined else None


def _is_units_row(row: Cells, titles: Cells) -> bool:
    """Whether the row gives the units of the headings above it. A rule of dashes passes too."""

    def is_unit(cell: str, title: str) -> bool:
        # Under “Sex”, an F is no Fahrenheit.
        could_have_one = _is_quantity(title) or not _is_known(title)
        return (
            (could_have_one and headings.is_unit(cell))
            or bool(headings.stated_order(cell))
            or "hh:mm" in cell.lower()
        )

    filled = [(cell, title) for cell, title in zip(row, titles, strict=True) if cell.strip("-–=")]
    has_numbers = any(re.match(r"[-+<>]?\d(?!/min)", cell) for cell, _ in filled)
    return any(row) and not has_numbers and 2 * sum(starmap(is_unit, filled)) >= len(filled)


def _with_unit(title: str, unit: str) -> str:
    unit = unit.strip("()[]-–=")
    is_stated = headings.folded_unit(headings.split_unit(title)[1]) == headings.folded_unit(unit)
    return f"{title} [{unit}]" if title and unit and not is_stated and unit != title else title
