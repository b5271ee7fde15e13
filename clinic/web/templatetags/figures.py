"""Small figures for dense tables."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from django import template
from django.utils.html import format_html

from clinic.care.concerns.concern import Concern
from clinic.care.concerns.critical_labs import critical_labs
from clinic.care.concerns.labs import is_out_of_range
from clinic.care.lab_results import Result
from clinic.models import Patient
from clinic.web.templatetags.ward import NOT_RECORDED

register = template.Library()

# A sparkline's, in pixels.
WIDTH, HEIGHT, MARGIN = 96, 22, 3
MIN_SPARKLINE_POINTS = 3


class Figure(NamedTuple):
    """A formatted number and its flag, for `flagged`."""

    text: str
    flag: str = ""
    urgent: bool = False
    calculated: bool = False


def latest_lab(result: Result, today: date) -> Figure:
    """A result shown as how the patient is now, so with no flag once it is out of date."""
    if not is_out_of_range(result, today):
        return Figure(result.text, calculated=result.calculated)
    return _lab_figure(result)


def _lab_figure(result: Result) -> Figure:
    return Figure(result.text, result.flag_in_words, result.is_critical, result.calculated)


@register.filter
def fixed(value: float | str | None, pattern: str = "1") -> str:
    """`|fixed:"1 kg"` gives "2.3 kg", and `|fixed:"+1 kg"` gives "+2.3 kg"."""
    # A template gives an empty string for what it could not look up.
    if value is None or value == "":
        return NOT_RECORDED

    sign = "+" if pattern.startswith("+") else ""
    decimals, unit = pattern[len(sign)], pattern[len(sign) + 1 :]
    return f"{value:{sign}z,.{decimals}f}".replace("-", "−") + unit


@register.filter
def out_of(part: int | None, whole: int | None) -> str:
    return f"{part} of {whole}" if whole else NOT_RECORDED


@register.filter
def flagged(figure: Figure | Result) -> str:
    """The figure inside its flag, since a flag beside it could belong to the next column."""
    if isinstance(figure, Result):
        figure = _lab_figure(figure)

    text = figure.text
    if figure.calculated:
        text = format_html('<span class="calculated">{}</span>', text)
    if not figure.flag:
        return text

    level = "danger" if figure.urgent else "warning"
    return format_html('<span class="badge {}">{} <b>{}</b></span>', level, figure.flag, text)


@register.inclusion_tag("parts/critical_labs.html")
def critical_labs_of(patient: Patient) -> dict[str, list[Concern]]:
    return {"critical": critical_labs([patient], patient.unit).get(patient.pk, [])}


@register.filter
def duration(minutes: float) -> str:
    hours, rest = divmod(round(minutes), 60)
    return f"{hours} h {rest:02}" if rest else f"{hours} h"


@register.filter
def sparkline(values: Sequence[float | None] | None) -> str:
    """The shape of a series, oldest first. The figures beside it say the same, so screen readers skip it."""
    known = {index: value for index, value in enumerate(values or ()) if value is not None}
    if len(known) < MIN_SPARKLINE_POINTS:
        return ""

    low, high = min(known.values()), max(known.values())
    middle = (low + high) / 2
    # At least a tenth of the level, so that noise in a steady series is not drawn as a swing.
    span = max(high - low, abs(middle) / 10, 1e-9)

    x_scale = (WIDTH - 2 * MARGIN) / max(known)
    y_scale = (HEIGHT - 2 * MARGIN) / span
    points = [
        (round(MARGIN + x_scale * index, 1), round(HEIGHT / 2 - y_scale * (value - middle), 1))
        for index, value in known.items()
    ]
    return format_html(
        '<svg class="sparkline" viewBox="0 0 {} {}" aria-hidden="true"><polyline points="{}"/>'
        '<circle cx="{}" cy="{}" r="2"/></svg>',
        WIDTH,
        HEIGHT,
        " ".join(f"{x},{y}" for x, y in points),
        *points[-1],
    )
