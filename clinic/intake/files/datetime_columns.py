"""Reads the date and time columns of a sheet."""

from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from functools import partial
from typing import Literal
from zoneinfo import ZoneInfo

import polars as pl

from clinic.intake.files import dates, zones
from clinic.intake.files.answers import DATE_ORDERS
from clinic.intake.files.date_order import ORDERS, DateOrder
from clinic.intake.files.doubts import Doubts, by_row
from clinic.intake.files.layout import Column, Layout
from clinic.intake.files.sheets import Sheet
from clinic.models import Unit
from clinic.records.columns import IMPRECISE_DATES
from predictors.clock import to_instant, wall_clock

NO_TIME, HOUR, NOON, DAY = (timedelta(hours=hours) for hours in (0, 1, 12, 24))
# How long ago, in years, a patient on record may have been born.
MAX_AGE = 120
# A chart whose times step from evening to morning within this has run past midnight.
MAX_STEP_PAST_MIDNIGHT = timedelta(hours=3)


class DatetimeColumns:
    def __init__(self, sheet: Sheet, layout: Layout, doubts: Doubts, unit: Unit) -> None:
        self.sheet, self.layout, self.doubts, self.unit = sheet, layout, doubts, unit
        columns = [column for column in layout.columns if column.variable.type in ("date", "time")]
        self.tables = {column.heading: self._spellings(column) for column in columns}
        self.order = DateOrder([(column, self.tables[column.heading]) for column in columns], doubts)

    def _spellings(self, column: Column) -> pl.DataFrame:
        counts = self.sheet.categories(column.heading).rename("text").drop_nulls().value_counts(name="rows")
        return dates.spellings(
            counts.with_columns(pl.col("text").cast(pl.String)),
            timed=column.variable.type == "time",
            today=self.unit.today(),
            from_1904=self.sheet.grid.counts_days_from_1904,
        )

    def day(self, column: Column) -> pl.DataFrame:
        """A date column, with its precision where it may be a month or a year."""
        cells, code, heading = self._read(column), column.target, column.heading
        has_no_date = pl.col("day").is_null() & pl.col("clock").is_not_null() & ~pl.col("faulty")
        self.doubts.reject(cells, has_no_date, heading, "has no date.")

        if cells["offset"].count():
            cells = self._on_local_days(cells, column)

        if code == "birth_date" and self.layout.kind == "patients":
            has_short_year = ~pl.col("text").cast(pl.String).str.contains(r"\d{4}")
            could_be_older = pl.col("day").dt.year() - 100 >= self.unit.today().year - MAX_AGE
            message = "could be in either century. Write the year in full."
            self.doubts.reject(cells, has_short_year & could_be_older, heading, message)

        precision = {f"{code}_precision": "precision"} if code in IMPRECISE_DATES else {}
        return cells.select(pl.col("day").alias(code), **precision)

    def _on_local_days(self, cells: pl.DataFrame, column: Column) -> pl.DataFrame:
        """A database may write a date as the instant of its local midnight, in UTC: the evening before."""
        is_instant = pl.col("offset").is_not_null() & ~pl.col("clock").is_in([NO_TIME, NOON])
        instants = cells.select(pl.when(is_instant).then(_local_time() - pl.col("offset"))).to_series()
        # Births reach back before 1970, where the clock's table of offsets begins.
        zone = ZoneInfo(self.unit.time_zone)
        walls = {at: _on_the_wall(at, zone) for at in instants.unique().drop_nulls()}
        wall = pl.lit(pl.Series([walls.get(at) for at in instants], dtype=instants.dtype))

        if column.target != "birth_date":
            return cells.with_columns(day=pl.coalesce(wall.dt.date(), "day"))
        # Systems disagree by an hour about the summer times of long ago.
        near_midnight = (wall + HOUR).dt.hour() <= 2
        message = f"is not midnight in {zone}, so its day is in doubt. Write the date alone."
        self.doubts.reject(cells, ~near_midnight, column.heading, message)
        return cells.with_columns(day=pl.coalesce((wall + HOUR).dt.date(), "day"))

    def time(
        self, code: str, patients: pl.Series, local_zones: pl.Series, start: pl.Series | None
    ) -> pl.Series:
        """One column or two, in UTC. A time with no date is the first such time after `start`."""
        columns, kind = self.layout.holding(code), self.layout.kind
        heading = columns[-1].heading
        parts = sorted(map(self._read, columns), key=lambda part: -part["day"].count())
        cells = parts[0] if len(parts) == 1 else self._joined(parts[0], parts[1], heading)
        cells = self._with_zones(cells.with_columns(patient=patients, zone=local_zones), columns)
        sound = ~pl.col("faulty")

        if kind == "readings" or (kind != "labs" and (len(parts) == 2 or cells["clock"].count())):
            untimed = pl.col("day").is_not_null() & pl.col("clock").is_null()
            self.doubts.reject(cells, sound & untimed, heading, "has no time of day.")
        is_all_midnight = cells["day"].count() and not (cells["clock"] != NO_TIME).any()
        if is_all_midnight and kind in ("sessions", "bcm") and code != "ended_at":
            self.doubts.notes.append(f"“{heading}” has no time of day, so midnight is recorded.")

        cells = cells.with_columns(local=_local_time())
        if start is not None:
            cells = cells.with_columns(local=pl.coalesce("local", _next_such_time(start, cells)))
        if kind == "readings":
            cells = self._past_midnight(cells)
            self._reject_afternoons_as_mornings(cells, heading)
        local = pl.col("local")
        self.doubts.reject(
            cells, sound & local.is_null() & pl.col("clock").is_not_null(), heading, "has no date."
        )

        cells = _placed(cells)
        message = pl.format(
            "is skipped or repeated when the clocks change in {}. Write its offset after it, as in +01:00.",
            "zone",
        )
        self.doubts.reject(cells, local.is_not_null() & pl.col("utc").is_null(), heading, message)
        return cells["utc"].alias(code)

    def _joined(self, dated: pl.DataFrame, timed: pl.DataFrame, heading: str) -> pl.DataFrame:
        other = {name: pl.lit(timed[name]) for name in timed.columns}
        clock = pl.col("clock")
        clocks_differ = (clock != other["clock"]) & (clock != NO_TIME) & (other["clock"] != NO_TIME)
        texts = (text.cast(pl.String) for text in (pl.col("text"), other["text"]))

        cells = dated.with_columns(
            text=pl.concat_str(texts, separator=" ", ignore_nulls=True).replace("", None),
            differ=(pl.col("day") != other["day"]) | clocks_differ,
            day=pl.coalesce("day", other["day"]),
            # A spreadsheet shows midnight beside a date that has no time.
            clock=pl.when(clock != NO_TIME).then(clock).otherwise(other["clock"]),
            offset=pl.coalesce(other["offset"], "offset"),
            faulty=pl.col("faulty") | other["faulty"],
        )
        self.doubts.reject(cells, pl.col("differ"), heading, "gives two different times.")
        return cells

    def _with_zones(self, cells: pl.DataFrame, columns: list[Column]) -> pl.DataFrame:
        """A cell's own offset outranks a column of zones, which outranks a heading, and that the patient's unit."""
        doubts, written = self.doubts, []
        for column in self.layout.holding("zone"):
            written.append((column.heading, self.sheet.column(column.heading)))
        for column in columns:
            heading = column.heading
            if name := doubts.answers.over(doubts.recalled).units.get(heading) or zones.named_in(column.note):
                doubts.units[heading] = name
                if zones.offset_of(name) is None and not zones.zone_of(name, self.unit.time_zone):
                    doubts.ask("units", f"In which time zone is “{heading}”: local or UTC?", heading)
                written.append((heading, pl.repeat(name, cells.height, eager=True)))

        unsettled = pl.col("offset").is_null()
        cells = cells.with_columns(is_zoned=False) if written else cells
        for heading, names in written:
            found = [
                (name, zones.offset_of(name), zones.zone_of(name, self.unit.time_zone))
                for name in names.unique().drop_nulls()
            ]
            schema = pl.Schema({"text": pl.String(), "offset": pl.Duration("us"), "zone": pl.String()})
            stated = by_row(cells["row"], names, pl.DataFrame(found, schema, orient="row"))
            is_unknown = pl.col("text").is_not_null() & pl.col("offset").is_null() & pl.col("zone").is_null()
            doubts.reject(
                stated, is_unknown, heading, "is not a time zone such as UTC, +01:00 or Europe/Berlin."
            )

            applies = unsettled & ~pl.col("is_zoned") & pl.lit(names).is_not_null()
            cells = cells.with_columns(
                offset=pl.when(applies).then(stated["offset"]).otherwise("offset"),
                zone=pl.coalesce(pl.when(applies).then(stated["zone"]), "zone"),
                is_zoned=pl.col("is_zoned") | applies,
            )
        return cells

    def _past_midnight(self, cells: pl.DataFrame) -> pl.DataFrame:
        """A night's chart may give the session's date on every row. Its order shows where the next day begins."""
        step = pl.col("local").diff()
        wraps = (step <= MAX_STEP_PAST_MIDNIGHT - DAY) & pl.col("offset").is_null()
        if not cells.select((pl.col("clock") <= MAX_STEP_PAST_MIDNIGHT).any()).item():
            return cells

        # A file in any other order steps back more than once.
        next_day = (wraps.fill_null(False).cum_sum() > 0) & ((step < NO_TIME).sum() == 1)
        cells = cells.with_columns(next_day=next_day.over("patient", "day"))
        if len(moved := cells.filter("next_day")["row"]):
            self.doubts.notes.append(
                f"Readings after midnight that carry the date of the evening before: {len(moved):,}, "
                f"from row {moved[0]}. They are put on the next day."
            )
        return cells.with_columns(local=pl.when("next_day").then(pl.col("local") + DAY).otherwise("local"))

    def _reject_afternoons_as_mornings(self, cells: pl.DataFrame, heading: str) -> None:
        """A chart kept by a 12-hour clock, with no AM or PM, runs from 12:30 to 1:30."""
        clock, step = pl.col("clock"), pl.col("local").diff()
        if cells.select(((clock >= NOON + HOUR) | (clock < HOUR)).any()).item():
            return

        wraps = step.is_between(-NOON, MAX_STEP_PAST_MIDNIGHT - NOON, closed="right")
        # A file in any other order steps back more than once.
        is_afternoon = (wraps.fill_null(False).cum_sum() > 0) & ((step < NO_TIME).sum() == 1)
        message = "comes after a later hour, as on a 12-hour clock. Write AM or PM, or use a 24-hour clock."
        self.doubts.reject(cells, is_afternoon.over("patient", "day"), heading, message)

    def _read(self, column: Column) -> pl.DataFrame:
        """By row: `text`, `day`, `precision`, `clock`, `offset`, and whether the cell is `faulty`."""
        table, heading = self.tables[column.heading], column.heading
        order = self.order.of(column)
        table = self._unswapped(table.with_columns(day=order), heading)

        example = "2026-04-22 06:40" if column.variable.type == "time" else "2026-04-22"
        is_contrary = pl.col("day").is_null() & pl.coalesce(ORDERS).is_not_null()
        is_vague = (pl.col("precision") != "day") & (column.target not in IMPRECISE_DATES)
        faults = {
            f"is not a {column.variable.type} that can be read, such as {example}.": pl.col("unreadable"),
            f"is not a date with the {DATE_ORDERS[order].lower()}.": is_contrary,
            "needs a day, a month and a year.": is_vague,
        }
        fault = pl.coalesce(pl.when(broken).then(index) for index, broken in enumerate(faults.values()))
        table = table.select("text", "day", "precision", "clock", "offset", fault=fault)

        cells = by_row(self.sheet.cells["row"], self.sheet.categories(heading), table)
        for index, message in enumerate(faults):
            self.doubts.reject(cells, pl.col("fault") == index, heading, message)
        cells = cells.with_columns(faulty=pl.col("fault").is_not_null()).drop("fault")
        return self._with_half_day(cells, column.half_day_in) if column.half_day_in else cells

    def _with_half_day(self, cells: pl.DataFrame, heading: str) -> pl.DataFrame:
        written = pl.lit(self.sheet.column(heading))
        half = written.str.to_lowercase().str.extract(r"^([ap])(?:\.? ?m\.?)?$")
        clock = pl.col("clock")
        is_24_hour = (clock >= NOON + HOUR) | (clock < HOUR)
        disagrees = is_24_hour & ((clock >= NOON) != (half == "p"))
        # Where other rows say which half of the day they mean, an empty cell is no AM.
        unsaid = half.is_null() & clock.is_not_null() & (written.is_not_null() | ~is_24_hour)
        self.doubts.reject(cells, disagrees | unsaid, heading, "does not go with the AM or PM beside it.")

        morning = pl.when(clock >= NOON).then(clock - NOON).otherwise(clock)
        return cells.with_columns(
            clock=pl.when(half == "p").then(morning + NOON).when(half == "a").then(morning).otherwise(clock)
        )

    def _unswapped(self, table: pl.DataFrame, heading: str) -> pl.DataFrame:
        """A spreadsheet in the other date order swaps every date that it can, and leaves the rest as text."""
        day = pl.col("day")
        left = table.filter(~pl.col("year_first"), precision="day").filter(
            pl.coalesce("dmy", "mdy").is_not_null()
        )
        if left.is_empty() or (left["dmy"].is_not_null() & left["mdy"].is_not_null()).any():
            return table
        made = table.filter("year_first", precision="day")["day"].drop_nulls()
        if (made.dt.day() > 12).any() or made.filter(made.dt.day() != made.dt.month()).n_unique() < 2:
            return table

        answer = self.doubts.answers.swapped_dates
        if not answer:
            self.doubts.ask(
                "swapped_dates",
                f"In “{heading}”, only the dates that could be read either way were made into dates, and the rest, "
                f"such as “{left['text'].min()!s}”, are text. Has a spreadsheet swapped their days and months?",
            )
        if answer != "swap":
            return table
        swapped = day.dt.strftime("%Y-%d-%m").str.to_date("%F", strict=False)
        return table.with_columns(day=pl.when("year_first").then(swapped).otherwise(day))


def _local_time() -> pl.Expr:
    return pl.col("day").cast(pl.Datetime("us")) + pl.col("clock").fill_null(NO_TIME)


def _on_the_wall(instant: datetime, zone: ZoneInfo) -> datetime | None:
    if not date.min.year < instant.year < date.max.year:
        return None
    return instant.replace(tzinfo=UTC).astimezone(zone).replace(tzinfo=None)


def _next_such_time(start: pl.Series, cells: pl.DataFrame) -> pl.Expr:
    in_zone = _by_zone(start, cells["zone"], wall_clock)
    began = pl.coalesce(pl.lit(start.dt.replace_time_zone(None)) + pl.col("offset"), in_zone)
    same_day = began.dt.truncate("1d") + pl.col("clock")
    return pl.when(same_day < began).then(same_day + DAY).otherwise(same_day)


def _placed(cells: pl.DataFrame) -> pl.DataFrame:
    """Add each local time's instant as `utc`, which is null where a clock change leaves it open."""
    local, utc = pl.col("local"), pl.col("utc")

    def instants(times: pl.Series, repeated: Literal["earliest", "latest", "null"]) -> pl.Series:
        return _by_zone(times, cells["zone"], partial(to_instant, repeated=repeated))

    stated = (local - pl.col("offset")).dt.replace_time_zone("UTC")
    cells = cells.with_columns(utc=pl.coalesce(stated, instants(cells["local"], "null")))
    if cells["utc"].null_count() == cells["local"].null_count():
        return cells

    # A date alone is the start of its day, which some zones begin at 01:00.
    first, second = instants(cells["local"], "earliest"), instants(cells["local"], "latest")
    start_of_day = pl.coalesce(first, instants(cells["local"] + HOUR, "earliest"))
    is_date_alone = pl.col("clock").is_null() | (pl.col("clock") == NO_TIME).all()
    cells = cells.with_columns(utc=pl.coalesce(utc, pl.when(is_date_alone).then(start_of_day)))

    # A log that runs forwards, and steps back once in the repeated hour, shows where the clocks went back.
    night, placed = ["patient", local.dt.date()], pl.col("placed")
    steps = (pl.when(utc.is_null()).then(local).diff() < NO_TIME).fill_null(False).cum_sum()
    forwards = (placed.diff() >= NO_TIME).all() & utc.is_not_null().any() & (pl.col("steps").max() == 1)
    return (
        cells.with_columns(steps=steps.over(night))
        .with_columns(placed=pl.coalesce(utc, pl.when(steps=0).then(first).otherwise(second)))
        .with_columns(utc=pl.when(forwards.over(night)).then(placed).otherwise(utc))
    )


def _by_zone(times: pl.Series, names: pl.Series, convert: Callable[[pl.Expr, str], pl.Expr]) -> pl.Series:
    """Each time, converted by the rules of its own zone."""

    def in_zone(zone: str) -> pl.Series:
        return pl.select(convert(pl.lit(times), zone)).to_series()

    first, *others = names.unique()
    found = in_zone(first)
    for zone in others:
        found = in_zone(zone).zip_with(names == zone, found)
    return found
