"""Between instants and the ward's wall clock, by one time zone database: that of Python's `zoneinfo`.

Polars carries rules of its own, which are older. Given a zone whose rules have since changed, it reads the
wrong hour, and hands Python the wrong instant. So frames hold every instant in UTC, and only this module
turns one into a local time, or back.
"""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from typing import Any, Literal
from zoneinfo import ZoneInfo

import polars as pl

INSTANT = pl.Datetime("us", "UTC")
WALL_CLOCK = pl.Datetime("us")

# Outside these years a zone keeps the offset that it has at the nearer end.
FIRST_YEAR, LAST_YEAR = 1970, 2070
# Since 1970, no zone has changed its offset and changed it back within this time.
SEARCH_STEP = timedelta(days=6)


def instants_at(wall_clock: datetime, time_zone: str) -> list[datetime]:
    """When the clock showed this time: never in the hour that it skips, twice in the hour that it repeats."""
    zone = ZoneInfo(time_zone)
    candidates = {wall_clock.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1)}
    return sorted(at for at in candidates if at.astimezone(zone).replace(tzinfo=None) == wall_clock)


def start_of_day(day: date, time_zone: str) -> datetime:
    """The first instant of a local day."""
    return datetime.combine(day, time.min, ZoneInfo(time_zone)).astimezone(UTC)


def day_span(day: date, time_zone: str) -> tuple[datetime, datetime]:
    """The first and last instants of a local day, as Django's `__range` takes them."""
    next_day = start_of_day(day + timedelta(days=1), time_zone)
    return start_of_day(day, time_zone), next_day - timedelta.resolution


def utc_offset(instant: pl.Expr, time_zone: str) -> pl.Expr:
    """How far the wall clock is ahead of UTC at each instant."""
    changes, offsets = _offset_changes(time_zone)
    return _offset_at(_as_utc_clock(instant), changes, offsets)


def wall_clock(instant: pl.Expr, time_zone: str) -> pl.Expr:
    """What the ward's clock showed at each instant, as a naive time."""
    return _as_utc_clock(instant) + utc_offset(instant, time_zone)


def local_date(instant: pl.Expr, time_zone: str) -> pl.Expr:
    """The ward's day at each instant."""
    return wall_clock(instant, time_zone).dt.date()


def csv_text(instant: pl.Expr, time_zone: str) -> pl.Expr:
    """Each instant as ISO 8601 text, in local time with its offset: 2026-06-01T08:30:00+01:00."""
    offset = utc_offset(instant, time_zone).dt.total_minutes()
    sign = pl.when(offset < 0).then(pl.lit("-")).otherwise(pl.lit("+"))
    hours, minutes = (part.cast(pl.String).str.zfill(2) for part in (offset.abs() // 60, offset.abs() % 60))

    local = wall_clock(instant, time_zone).dt.strftime("%FT%T%.f")
    return pl.concat_str(local, sign, hours, pl.lit(":"), minutes)


def local_rows(frame: pl.DataFrame, time_zone: str) -> Iterator[dict[str, Any]]:
    """The frame's rows by column name, with every instant, alone or in a list, in local time."""
    zone = ZoneInfo(time_zone)
    single = [name for name, dtype in frame.schema.items() if dtype == INSTANT]
    listed = [name for name, dtype in frame.schema.items() if dtype == pl.List(INSTANT)]

    for row in frame.iter_rows(named=True):
        for name in single:
            row[name] = row[name] and row[name].astimezone(zone)
        for name in listed:
            row[name] = row[name] and [at.astimezone(zone) for at in row[name]]
        yield row


def to_instant(
    wall: pl.Expr, time_zone: str, repeated: Literal["earliest", "latest", "null"] = "earliest"
) -> pl.Expr:
    """The instant at which the clock showed each naive time; null for a time that it skipped.

    `repeated` chooses between the two instants of a time in the hour that the clock repeats.
    """
    changes, offsets = _offset_changes(time_zone)
    wall = wall.cast(WALL_CLOCK)

    # Each change shows on the wall twice: by the offset before it, and by the offset after it.
    by_old = wall - _offset_at(wall, changes + offsets[:-1], offsets)
    by_new = wall - _offset_at(wall, changes + offsets[1:], offsets)
    gap_or_repeat = by_old != by_new
    skipped = by_old + _offset_at(by_old, changes, offsets) != wall

    chosen = {"earliest": by_old, "latest": by_new, "null": pl.lit(None, WALL_CLOCK)}[repeated]
    found = pl.when(~gap_or_repeat).then(by_old).when(~skipped).then(chosen)
    return found.dt.replace_time_zone("UTC")


def _as_utc_clock(instant: pl.Expr) -> pl.Expr:
    return instant.dt.convert_time_zone("UTC").dt.replace_time_zone(None).cast(WALL_CLOCK)


def _offset_at(clock: pl.Expr, changes: pl.Series, offsets: pl.Series) -> pl.Expr:
    def look_up(times: pl.Series) -> pl.Series:
        return offsets.gather(changes.search_sorted(times, side="right"))

    return clock.map_batches(look_up, pl.Duration("us"), is_elementwise=True)


@cache
def _offset_changes(time_zone: str) -> tuple[pl.Series, pl.Series]:
    """The UTC times at which the zone's offset changes, and its offsets: one more, beginning with the first."""
    zone = ZoneInfo(time_zone)

    def offset(at: datetime) -> timedelta | None:
        return at.replace(tzinfo=UTC).astimezone(zone).utcoffset()

    at = datetime(FIRST_YEAR, 1, 1)
    changes, offsets = [], [offset(at)]
    while at.year < LAST_YEAR:
        before, at = at, at + SEARCH_STEP
        if offset(at) == offsets[-1]:
            continue

        # `zoneinfo` does not list its changes, so each is found by halving.
        while (seconds := (at - before).total_seconds()) > 1:
            middle = before + timedelta(seconds=seconds // 2)
            before, at = (middle, at) if offset(middle) == offsets[-1] else (before, middle)
        changes.append(at)
        offsets.append(offset(at))
    return pl.Series(changes, dtype=WALL_CLOCK), pl.Series(offsets, dtype=pl.Duration("us"))
