"""Time zones as a heading or a column names them."""

import re
from datetime import datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

_OFFSET = r"(?:utc|gmt|z(?:ulu)?)? ?(?:(?P<sign>[-+−])(?P<hours>[01]?\d):?(?P<minutes>[0-5]\d)?)?"
_IN_TEXT = (
    r"(?i:\b(?:utc|gmt|zulu)(?: ?[-+−][\d:]+)?)|[-+−]\d\d:?\d\d|\b[A-Z][a-z]+/[A-Z][\w/-]+|\b[A-Z]{2,3}[TZ]\b"
)


def named_in(note: str) -> str:
    """The part of a heading's note that looks like a zone, or nothing."""
    return next((found for found in re.findall(_IN_TEXT, note) if len(set(found)) > 2), "")


def offset_of(written: str) -> timedelta | None:
    """The fixed offset that “UTC”, “GMT+1” or “-05:00” states."""
    if not written or not (parts := re.fullmatch(_OFFSET, written, re.IGNORECASE)):
        return None
    offset = timedelta(hours=int(parts["hours"] or 0), minutes=int(parts["minutes"] or 0))
    return offset if parts["sign"] == "+" else -offset


def zone_of(written: str, local_zone: str) -> str | None:
    """The zone with that name. An abbreviation such as CST stands for many, so only the local one's are known."""
    if written.lower() == "local" or written.upper() in _abbreviations(local_zone):
        return local_zone
    return _zones().get(written.lower()) if "/" in written else None


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


@cache
def _abbreviations(zone: str) -> set[str | None]:
    return {datetime(2025, month, 1, tzinfo=ZoneInfo(zone)).tzname() for month in (1, 7)}
