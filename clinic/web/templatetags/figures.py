"""Small figures for dense tables."""

from collections.abc import Sequence
from typing import Any

from django import template
from django.utils.html import format_html

from clinic.web.templatetags.ward import NOT_RECORDED

register = template.Library()

WIDTH, HEIGHT, MARGIN = 96, 22, 3


@register.filter
def fixed(value: float | None, pattern: str = "1") -> str:
    """`|fixed:"1 kg"` gives "2.3 kg", and `|fixed:"+1 kg"` gives "+2.3 kg"."""
    if value is None or value == "":
        return NOT_RECORDED
    sign = "+" if pattern.startswith("+") else ""
    decimals, unit = pattern[len(sign)], pattern[len(sign) + 1 :]
    return f"{value:{sign}z,.{decimals}f}".replace("-", "−") + unit


@register.filter
def flagged(result: Any) -> str:
    """A result's `text`. Its `flag` encloses it, since one beside it could belong to the next column."""
    text = (
        format_html('<span class="calculated">{}</span>', result.text) if result.calculated else result.text
    )
    if not result.flag:
        return text
    return format_html('<span class="badge {}">{} <b>{}</b></span>', result.level, result.flag, text)


@register.filter
def duration(minutes: float) -> str:
    hours, rest = divmod(round(minutes), 60)
    return f"{hours} h {rest:02}" if rest else f"{hours} h"


@register.filter
def sparkline(values: Sequence[float | None] | None) -> str:
    """The shape of a series, oldest first. The figures beside it say the same, so screen readers skip it."""
    known = [(index, value) for index, value in enumerate(values or ()) if value is not None]
    if len(known) < 3:
        return ""
    low, high = min(value for _, value in known), max(value for _, value in known)
    # At least a tenth of the level, so that noise in a steady series is not drawn as a swing.
    span = max(high - low, abs(high + low) / 20, 1e-9)
    points = [
        (
            round(MARGIN + (WIDTH - 2 * MARGIN) * index / known[-1][0], 1),
            round(HEIGHT / 2 - (HEIGHT - 2 * MARGIN) * (value - (high + low) / 2) / span, 1),
        )
        for index, value in known
    ]
    return format_html(
        '<svg class="sparkline" viewBox="0 0 {} {}" aria-hidden="true"><polyline points="{}"/>'
        '<circle cx="{}" cy="{}" r="2"/></svg>',
        WIDTH,
        HEIGHT,
        " ".join(f"{x},{y}" for x, y in points),
        *points[-1],
    )
