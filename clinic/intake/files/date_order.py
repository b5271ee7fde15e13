"""Settles whether a sheet's dates have the day, the month or the year first. One odd date never does."""

from collections import Counter
from datetime import date, timedelta

import polars as pl

from clinic.intake.files import headings
from clinic.intake.files.answers import DATE_ORDERS
from clinic.intake.files.doubts import Doubts, majority
from clinic.intake.files.layout import Column

ORDERS = tuple(DATE_ORDERS)
YEAR = timedelta(days=366)


class DateOrder:
    def __init__(self, tables: list[tuple[Column, pl.DataFrame]], doubts: Doubts) -> None:
        """Each table is a column's `dates.spellings`, with the number of `rows` that have each."""
        self.doubts = doubts
        self.days = {column.heading: _days(table, column) for column, table in tables}
        self.shown = {
            heading: _shown(days, headings.stated_order(heading)) for heading, days in self.days.items()
        }

        # A column speaks for itself. Where it is silent the rest of the file does, if with one voice.
        voices = set(self.shown.values()) - {""}
        self.of_file = voices.pop() if len(voices) == 1 else ""
        if order := doubts.answers.date_order or self.of_file:
            doubts.conventions["date_order"] = order

    def of(self, column: Column) -> str:
        """The order in which to read the column. If that is open, it is asked."""
        doubts, days, heading = self.doubts, self.days[column.heading], column.heading
        if order := doubts.answers.date_order or self.shown[heading]:
            return order

        votes, doubtful = _votes(days), _doubtful(days)
        if self.of_file and days[self.of_file].count():
            return self.of_file
        if doubtful.is_empty() and len(votes) < 2:
            return next(iter(votes), "dmy")

        if len(votes) > 1:
            first, second = (_witnesses(days, order)["text"].min() for order in list(votes)[:2])
            doubts.ask(
                "date_order", f"“{heading}” has both “{first!s}” and “{second!s}”. Which order is right?"
            )
            return "dmy"

        example = doubtful.sort("text").row(0, named=True)
        readings = {order: _spelt(example[order]) for order in ORDERS if example[order]}
        # A date that only another order fits is a slip, or the source has changed.
        if (order := doubts.recalled.date_order) in readings and votes.keys() <= {order}:
            first = DATE_ORDERS[order].lower()
            doubts.assume(f"“{heading}” has the {first}: “{example['text']}” is {readings[order]}.")
            return order

        either = " or ".join(dict.fromkeys(readings.values()))
        doubts.ask("date_order", f"Is the date “{example['text']}” in “{heading}” {either}?")
        return "dmy"


def _spelt(day: date) -> str:
    return f"{day.day} {day:%B %Y}"


def _days(table: pl.DataFrame, column: Column) -> pl.DataFrame:
    """The column's distinct readable days, with no year-first reading unless that is a real rival."""
    days = (
        table.filter(pl.coalesce(ORDERS).is_not_null())
        .group_by(ORDERS)
        .agg(pl.col("text").min(), pl.col("rows").sum())
    )
    usual = pl.coalesce("dmy", "mdy")
    rivals = days.filter(pl.col("ymd") != usual)
    if headings.stated_order(column.heading) == "ymd" or rivals.is_empty():
        return days

    # Nearly every dd/mm/yy could be yy/mm/dd. The wrong one scatters the dates over the years, or makes them old.
    as_usual, year_first = rivals.select(usual).to_series(), rivals["ymd"]
    fits_most = 2 * days["ymd"].count() > days.height
    is_newer = year_first.sort()[-1] > as_usual.sort()[-1] and column.target != "birth_date"
    if fits_most and (is_newer or _span(year_first) + YEAR < _span(as_usual)):
        return days
    return days.with_columns(ymd=pl.when(usual.is_null() | (usual == pl.col("ymd"))).then("ymd"))


def _span(days: pl.Series) -> timedelta:
    ordered = days.drop_nulls().sort()
    return ordered[-1] - ordered[0] if len(ordered) else timedelta(0)


def _witnesses(days: pl.DataFrame, order: str) -> pl.DataFrame:
    """The days that only this order can read."""
    others = [other for other in ORDERS if other != order]
    return days.filter(pl.col(order).is_not_null(), pl.coalesce(others).is_null())


def _doubtful(days: pl.DataFrame) -> pl.DataFrame:
    return days.filter(pl.min_horizontal(ORDERS) != pl.max_horizontal(ORDERS))


def _votes(days: pl.DataFrame) -> Counter[str]:
    return +Counter({order: _witnesses(days, order).height for order in ORDERS})


def _shown(days: pl.DataFrame, stated: str) -> str:
    """The order that the column's own dates show, or else the one that its heading states, or nothing."""
    votes, doubtful = _votes(days), _doubtful(days)
    order = majority(votes)
    if order and (votes[order] > 1 or doubtful.is_empty()):
        return order
    if stated or not order:
        return stated

    # One day may be a slip. It is believed unless it is outnumbered, and the rest lie closer in another order.
    is_outnumbered = _witnesses(days, order)["rows"].sum() < doubtful["rows"].sum()
    either = pl.concat([_witnesses(days, order), doubtful])
    rival_spans = [_span(doubtful[other]) for other in ORDERS if other != order and doubtful[other].count()]
    return "" if is_outnumbered and min(rival_spans) < _span(either[order]) else order
