"""Reads the date and time columns of a sheet."""

from collections.abc import Callable
from datetime import date, timedelta
from functools import partial

import polars as pl

from clinic.intake.files import dates, headings
from clinic.intake.files.answers import DATE_ORDERS
from clinic.intake.files.doubts import Doubts, by_row, evidence, settled
from clinic.intake.files.layout import Column, Layout
from clinic.intake.files.sheets import Sheet
from clinic.records.columns import IMPRECISE_DATES
from clinic.refusal import Refusal
from predictors.clock import to_instant, wall_clock

ORDERS = ("dmy", "mdy")
NO_TIME = timedelta(0)
# How long ago, in years, a patient on record may have been born.
OLDEST = 120


class DatetimeColumns:
    def __init__(self, sheet: Sheet, layout: Layout, doubts: Doubts, today: date) -> None:
        self.sheet, self.layout, self.doubts, self.today = sheet, layout, doubts, today
        self.tables = {
            column.heading: dates.spellings(
                sheet.column(column.heading), timed=column.variable.type == "time", today=today
            )
            for column in layout.columns
            if column.variable.type in ("date", "time")
        }
        self.orders = set().union(*(evidence(table, ORDERS) for table in self.tables.values()))
        if order := doubts.answers.date_order or settled(set(), self.orders):
            doubts.conventions["date_order"] = order

    def day(self, column: Column) -> pl.DataFrame:
        """A date column, with its precision where it may be a month or a year."""
        cells, code = self._read(column), column.target
        broken = pl.col("day").is_null() & pl.col("clock").is_not_null() & ~pl.col("faulty")
        self.doubts.reject(cells, broken, column.heading, "has no date.")
        if code == "birth_date" and self.layout.kind == "patients":
            either_century = ~pl.col("text").str.contains(r"\d{4}") & (
                pl.col("day").dt.year() - 100 >= self.today.year - OLDEST
            )
            self.doubts.reject(
                cells, either_century, column.heading, "could be in either century. Write the year in full."
            )
        precision = {f"{code}_precision": "precision"} if code in IMPRECISE_DATES else {}
        return cells.select(pl.col("day").alias(code), **precision)

    def time(
        self, code: str, patients: pl.Series, zones: pl.Series, start: pl.Series | None = None
    ) -> pl.Series:
        """One column or two, in UTC. A time with no date is the first such time after `start`."""
        columns, reject = self.layout.holding(code), self.doubts.reject
        parts = sorted(map(self._read, columns), key=lambda part: -part["day"].count())
        cells, heading = parts[0].with_columns(patient=patients, zone=zones), columns[-1].heading
        if len(parts) == 2:
            cells = self._joined(cells, parts[1], heading)
        elif (code == "measured_at" and self.layout.kind == "readings") or cells["clock"].count():
            self._reject_untimed(cells, heading)
        if (
            cells["day"].count()
            and not (cells["clock"] != NO_TIME).any()
            and self.layout.kind in ("sessions", "bcm")
            and code != "ended_at"
        ):
            self.doubts.notes.append(f"“{heading}” has no time of day, so midnight is recorded.")
        day, clock = pl.col("day").cast(pl.Datetime("us")), pl.col("clock").fill_null(NO_TIME)
        if start is not None:
            began = pl.lit(_by_zone(start, zones, wall_clock))
            same_day = began.dt.truncate("1d")
            following = (
                pl.when(same_day + clock < began).then(same_day + timedelta(days=1)).otherwise(same_day)
            )
            day = pl.coalesce(day, pl.when(pl.col("clock").is_not_null()).then(following))
        cells = cells.with_columns(local=day + clock)
        local, sound = pl.col("local"), ~pl.col("faulty")
        reject(cells, sound & local.is_null() & pl.col("clock").is_not_null(), heading, "has no date.")

        placed = _by_zone(cells["local"], zones, partial(to_instant, repeated="null"))
        cells = cells.with_columns(
            utc=pl.coalesce((local - pl.col("offset")).dt.replace_time_zone("UTC"), placed)
        )
        if cells["utc"].null_count() > cells["local"].null_count():
            cells = _placed_by_order(cells)
        message = "is skipped or repeated when the clocks change in {zone}. Write its offset after it, as in +01:00."
        reject(cells, local.is_not_null() & pl.col("utc").is_null(), heading, message)
        return cells["utc"].alias(code)

    def _joined(self, dated: pl.DataFrame, timed: pl.DataFrame, heading: str) -> pl.DataFrame:
        other = {name: pl.lit(timed[name]) for name in timed.columns}
        clock = pl.col("clock")
        differ = (pl.col("day") != other["day"]) | (
            (clock != other["clock"]) & (clock != NO_TIME) & (other["clock"] != NO_TIME)
        )
        cells = dated.with_columns(
            text=pl.concat_str("text", other["text"], separator=" ", ignore_nulls=True).replace("", None),
            differ=differ,
            day=pl.coalesce("day", other["day"]),
            # A spreadsheet shows midnight beside a date that has no time.
            clock=pl.when(clock != NO_TIME).then(clock).otherwise(other["clock"]),
            offset=pl.coalesce(other["offset"], "offset"),
            faulty=pl.col("faulty") | other["faulty"],
        )
        self.doubts.reject(cells, pl.col("differ"), heading, "gives two different times.")
        self._reject_untimed(cells, heading)
        return cells

    def _reject_untimed(self, cells: pl.DataFrame, heading: str) -> None:
        if self.layout.kind != "labs":
            untimed = pl.col("day").is_not_null() & pl.col("clock").is_null() & ~pl.col("faulty")
            self.doubts.reject(cells, untimed, heading, "has no time of day.")

    def _read(self, column: Column) -> pl.DataFrame:
        """By row: `text`, `day`, `precision`, `clock`, `offset`, and whether the cell is `faulty`."""
        table, heading = self.tables[column.heading], column.heading
        _refuse_half_converted(table, heading)
        order = self._order(table, column)
        unreadable = pl.col("unreadable")
        contrary = pl.col(order).is_null() & pl.coalesce(ORDERS).is_not_null()
        vague = (pl.col("precision") != "day").fill_null(False) & (column.target not in IMPRECISE_DATES)
        table = table.with_columns(
            day=order, contrary=contrary, vague=vague, faulty=unreadable | contrary | vague
        )
        cells = by_row(
            self.sheet.cells["row"], self.sheet.column(heading), table.drop(*ORDERS, "blank", "year_first")
        )
        example = "2026-04-22 06:40" if column.variable.type == "time" else "2026-04-22"
        for broken, message in (
            (unreadable, f"is not a {column.variable.type} that can be read, such as {example}."),
            (pl.col("contrary"), f"is not a date with the {DATE_ORDERS[order].lower()}."),
            (pl.col("vague"), "needs a day, a month and a year."),
        ):
            self.doubts.reject(cells, broken, heading, message)
        return cells.drop("unreadable", "contrary", "vague").with_columns(pl.col("faulty").fill_null(False))

    def _order(self, table: pl.DataFrame, column: Column) -> str:
        doubts, heading = self.doubts, column.heading
        own = evidence(table, ORDERS) or {headings.stated_order(heading)} - {""}
        if order := doubts.answers.date_order or settled(own, self.orders):
            return order
        if len(own) > 1:
            readable = table.filter(pl.coalesce(ORDERS).is_not_null())
            month_first, day_first = (
                readable.filter(pl.col(each).is_null())["text"].min() for each in ORDERS
            )
            doubts.ask(
                "date_order",
                f"“{heading}” has both “{day_first!s}” and “{month_first!s}”. Which order is right?",
            )
        elif (doubtful := table.filter(pl.col("dmy") != pl.col("mdy")).sort("text")).height:
            text = doubtful["text"][0]
            read = {order: f"{doubtful[order][0].day} {doubtful[order][0]:%B %Y}" for order in ORDERS}
            if (order := doubts.recalled.date_order) and not self.orders:
                doubts.assume(f"“{heading}” has the {DATE_ORDERS[order].lower()}: “{text}” is {read[order]}.")
                return order
            doubts.ask("date_order", f"Is the date “{text}” in “{heading}” {read['dmy']} or {read['mdy']}?")
        return "dmy"


def _refuse_half_converted(table: pl.DataFrame, heading: str) -> None:
    """A spreadsheet in the other date order swaps every date that it can, and leaves the rest as text."""
    days = table.filter(precision="day")
    converted, left = days.filter("year_first")["dmy"], days.filter(~pl.col("year_first"))
    swappable = (converted.dt.day() <= 12).all() and converted.filter(
        converted.dt.day() != converted.dt.month()
    ).n_unique() > 1
    if swappable and left.height and (left["dmy"].is_null() | left["mdy"].is_null()).all():
        raise Refusal(
            f"In “{heading}”, only the dates that could be read either way were made into dates, and the rest, such "
            f"as “{left['text'].min()!s}”, are text. A spreadsheet has probably swapped their days and months. "
            "Upload the file as it was before the spreadsheet opened it."
        )


def _placed_by_order(cells: pl.DataFrame) -> pl.DataFrame:
    """A log that runs forwards, and steps back once in the repeated hour, shows where the clocks went back."""
    first, second = (
        _by_zone(cells["local"], cells["zone"], partial(to_instant, repeated=which))
        for which in ("earliest", "latest")
    )
    local, utc, placed = pl.col("local"), pl.col("utc"), pl.col("placed")
    night = ["patient", local.dt.date()]
    steps = (pl.when(utc.is_null()).then(local).diff() < NO_TIME).fill_null(False).cum_sum()
    forwards = (placed.diff() >= NO_TIME).all() & utc.is_not_null().any() & (pl.col("steps").max() == 1)
    return (
        cells.with_columns(steps=steps.over(night))
        .with_columns(placed=pl.coalesce(utc, pl.when(steps=0).then(first).otherwise(second)))
        .with_columns(utc=pl.when(forwards.over(night)).then(placed).otherwise(utc))
    )


def _by_zone(times: pl.Series, zones: pl.Series, convert: Callable[[pl.Expr, str], pl.Expr]) -> pl.Series:
    """Each time, converted by the rules of its own patient's zone."""

    def in_zone(zone: str) -> pl.Series:
        return pl.select(convert(pl.lit(times), zone)).to_series()

    first, *others = zones.unique()
    found = in_zone(first)
    for zone in others:
        found = in_zone(zone).zip_with(zones == zone, found)
    return found
