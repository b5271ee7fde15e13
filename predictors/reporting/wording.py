"""How every report and estimate writes its numbers and dates."""

from datetime import date
from math import isnan

from predictors.numerics.interval import Interval

UNDEFINED = "not defined"
SMALLEST_P = 0.001


def number(value: float | None, decimals: int = 2) -> str:
    """A number with a true minus sign; a dash for None, and words for NaN."""
    if value is None:
        return "–"
    return UNDEFINED if isnan(value) else f"{value:z.{decimals}f}".replace("-", "−")


def span(ends: tuple[float, float] | None, decimals: int = 2) -> str:
    """A range, as “1.20 to 1.50”."""
    return "–" if ends is None else " to ".join(number(end, decimals) for end in ends)


def with_interval(figure: Interval, decimals: int = 3) -> str:
    """A figure with its interval in brackets, where it has one."""
    value = number(figure.value, decimals)
    return value if isnan(figure.low) else f"{value} ({span((figure.low, figure.high), decimals)})"


def percent_with_interval(share: Interval) -> str:
    """A share, as “81% (76–85%)”."""
    return f"{share.value:.0%} ({100 * share.low:.0f}–{share.high:.0%})"


def p_value(p: float | None) -> str:
    if p is None:
        return UNDEFINED
    return f"<{SMALLEST_P}" if p < SMALLEST_P else number(p, 3)


def day(when: date) -> str:
    return f"{when.day} {when:%b %Y}"
