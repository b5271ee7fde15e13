"""Dates and times as people spell them. Each date is read in every order of day, month and year.

A column has few distinct days and times of day, however long it is, so those alone are read in Python.
"""

import re
from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import NamedTuple

import polars as pl

from clinic.intake.files.headings import folded
from clinic.intake.files.numbers import BLANK

# How each month's name begins in English, German, French, Spanish, Portuguese, Italian and Dutch.
MONTHS = (
    "jan ene gen", "feb fev", "mar mrz mrt maa", "apr avr abr", "may mai mag mei", "jun juin giu",
    "jul juil lug", "aug aou ago", "sep set", "oct okt out ott", "nov", "dec dez dic",
)  # fmt: skip
# A spreadsheet gives a time of day one of these dates.
NO_DAY = ("1899-12-30", "1899-12-31", "1900-01-00", "1904-01-01")

_PARTS = (
    r"^(?<day>.*?)"
    r"(?:(?:^|[\s,t_]+)(?<clock>\d\d?[:h]\d\d.*|\d\d? ?[ap]\.?m\.?)| (?<dotted>\d\d?\.\d\d(?:\.\d\d)?))?$"
)
# A log has a million such times, and cutting them at a fixed place is ten times quicker than `_PARTS`.
_MACHINE_WRITTEN = r"(?-u)^(20\d\d-\d\d-\d\d|\d\d[./]\d\d[./]20\d\d)[ T]\d\d:\d\d(:\d\d)?(Z|[-+]\d\d:\d\d)?$"
_CLOCK = re.compile(
    r"(?P<hour>\d\d?)(?:[:h.,]?(?P<minute>[0-5]\d)(?:[:.](?P<second>[0-5]\d(?:[.,]\d+)?))?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?|h|uhr)?"
    r" ?(?P<zone>z|utc|gmt)? ?(?:(?P<sign>[-+])(?P<hours>[01]\d):?(?P<minutes>[0-5]\d)?)?"
)
_DAYS = pl.Schema(
    {"dmy": pl.Date, "mdy": pl.Date, "ymd": pl.Date, "precision": pl.String, "year_first": pl.Boolean}
)
_CLOCKS = pl.Schema({"clock": pl.Duration("us"), "offset": pl.Duration("us")})
_DOTTED_TIME = r"^([1-9]\d?[.,]\d\d?|0[.,][0-5]\d)$"
_FILLERS = r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\b|(?<=\d)(st|nd|rd|th)\b|\b(of|de|at)\b|[年月日년월일]"


class Day(NamedTuple):
    dmy: date | None
    mdy: date | None
    ymd: date | None
    precision: str
    year_first: bool


def spellings(table: pl.DataFrame, *, timed: bool, today: date, from_1904: bool = False) -> pl.DataFrame:
    """Read each distinct `text` of the table. With `timed`, 0640 is a time of day and not a year.

    Adds its date by `dmy`, `mdy` and `ymd`, that date's `precision`, whether it has a full `year_first`, its `clock`
    and `offset`, and whether it is `blank` or `unreadable`.
    """
    regular = table["text"].str.contains(_MACHINE_WRITTEN)
    stamps = table.filter(regular).with_columns(
        blank=False, day_text=pl.col("text").str.head(10), clock_text=pl.col("text").str.slice(11)
    )

    text = pl.col("text").str.normalize("NFKC").str.to_lowercase()
    tidy = (
        _from_serial(text, timed, from_1904)
        .str.replace(r"^(\d{8})[t ]?(\d\d)(\d\d)(?:(\d\d)|\b)", "$1 $2:$3:${4}")
        .str.replace(r":(z|[-+]|$)", "$1")
    )
    day, clock = pl.col("day"), pl.coalesce("clock", "dotted")
    bare_clock = clock.is_null() & day.str.contains(r"^\d\d?[.,]?\d\d( ?([ap]\.?m\.?|h|uhr))?$") & timed
    others = (
        table.filter(~regular)
        .with_columns(tidy.str.extract_groups(_PARTS).struct.unnest(), blank=text.str.contains(BLANK))
        .select(
            *table.columns,
            "blank",
            day_text=pl.when(~bare_clock & (day != "") & ~(day.is_in(NO_DAY) & timed)).then(day),
            clock_text=pl.when(bare_clock).then(day).otherwise(clock),
        )
    )

    table = _read(pl.concat([stamps, others]), "day_text", lambda text: _day(text, today), _DAYS)
    table = _read(table, "clock_text", _clock, _CLOCKS)

    bad_day = pl.col("day_text").is_not_null() & pl.coalesce("dmy", "mdy", "ymd").is_null()
    bad_clock = pl.col("clock_text").is_not_null() & pl.col("clock").is_null()
    nothing = pl.coalesce("day_text", "clock_text").is_null()
    unreadable = (bad_day | bad_clock | nothing) & ~pl.col("blank")
    return table.with_columns(unreadable=unreadable).drop("day_text", "clock_text")


def _from_serial(text: pl.Expr, timed: bool, from_1904: bool) -> pl.Expr:
    """A cell that has lost its format shows the days since the spreadsheet's epoch."""
    if timed:
        # Among times such as 23.30, 0.30 is half past midnight. Among such as 0.3125, it is 0.3 of a day.
        is_among_fractions = text.str.contains(r"^0[.,]\d{3}").sum() >= text.str.contains(_DOTTED_TIME).sum()
        could_be_dotted = text.str.contains(r"^0[.,][0-5]\d?$") & ~is_among_fractions
        is_serial = text.str.contains(r"^(\d{5}([.,]\d+)?|0[.,]\d+)$") & ~could_be_dotted
    else:
        is_serial = text.str.contains(r"^(\d{5}|[3-9]\d{3})([.,]\d+)?$")

    days = pl.when(is_serial).then(text).str.replace(",", ".").cast(pl.Float64, strict=False)
    epoch = datetime(1904, 1, 1) if from_1904 else datetime(1899, 12, 30)
    instant = pl.lit(epoch) + pl.duration(seconds=(days * 86_400).round().cast(pl.Int64))
    return pl.coalesce(instant.dt.strftime("%F %T"), text)


def _read(
    table: pl.DataFrame, name: str, read: Callable[[str], tuple | None], schema: pl.Schema
) -> pl.DataFrame:
    rows = [(text, *found) for text in table[name].unique().drop_nulls() if (found := read(text))]
    return table.join(pl.DataFrame(rows, {name: pl.String, **schema}, orient="row"), on=name, how="left")


def _day(text: str, today: date) -> Day | None:
    text = re.sub(_FILLERS, " ", text)
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text)
    if not re.fullmatch(r"[\w\s.,/'-]{4,40}", text):
        return None

    figures, words = re.findall(r"[0-9]+", text), re.findall(r"[^\W\d_]+", text)
    months = [month for word in words if (month := _month(word))]
    if len(months) < len(words) or len(months) > 1 or not figures:
        return None

    def year_of(written: str) -> int:
        return int(written) if len(written) == 4 else today.year - (today.year - int(written)) % 100

    year_first = len(figures[0]) == 4
    could_be_ymd = len(figures) == 3 and len(figures[0]) == 2 and len(figures[2]) <= 2 and not months
    ymd = _date(year_of(figures[0]), int(figures[1]), int(figures[2])) if could_be_ymd else None

    written = figures.pop(0 if year_first else -1)
    # Two figures such as 03/04 are likelier a day with no year than a month with one.
    if len(written) != 4 and (len(written) != 2 or len(figures) + 2 * len(months) < 2):
        return Day(None, None, ymd, "day", year_first)

    year, parts = year_of(written), [*months, *map(int, figures)]
    if len(parts) > 2:
        return None
    if len(parts) < 2:
        first = _date(year, parts[0] if parts else 1, 1)
        return Day(first, first, first, "month" if parts else "year", year_first)

    month_first = _date(year, parts[0], parts[1])
    if months or year_first:
        return Day(month_first, month_first, month_first, "day", year_first)
    return Day(_date(year, parts[1], parts[0]), month_first, ymd, "day", year_first)


def _month(word: str) -> int | None:
    return next(
        (number for number, starts in enumerate(MONTHS, 1) if folded(word).startswith(tuple(starts.split()))),
        None,
    )


def _date(year: int, month: int, day: int) -> date | None:
    try:
        return date(year, month, day)
    except (ValueError, OverflowError):
        return None


def _clock(text: str) -> tuple[timedelta, timedelta | None] | None:
    if not (parts := _CLOCK.fullmatch(text.lower())):
        return None
    hour = int(parts["hour"])
    if parts["half"]:
        if hour > 12:
            return None
        hour = hour % 12 + 12 * (parts["half"] == "p")

    seconds = float((parts["second"] or "0").replace(",", "."))
    clock = timedelta(hours=hour, minutes=int(parts["minute"] or 0), seconds=seconds)
    offset = timedelta(hours=int(parts["hours"] or 0), minutes=int(parts["minutes"] or 0))
    if clock > timedelta(hours=24):
        return None
    return clock, (-offset if parts["sign"] == "-" else offset) if parts["sign"] or parts["zone"] else None
