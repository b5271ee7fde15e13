"""Overhydration against fluid removed, for a session's chart and its replay."""

from typing import NamedTuple

from django.utils import timezone

from clinic.care import session_hydration
from clinic.care.session_hydration import Measured, Predicted
from clinic.models import Session
from predictors.reporting.report import Axis, Chart, Rule, Series

# How far past the goal a curve is drawn.
MARGIN = 1.2


class HydrationPanel(NamedTuple):
    measured: list[Measured]
    # None until there is a measurement or an estimate to draw.
    chart: Chart | None


def hydration_panel(session: Session) -> HydrationPanel | None:
    """None for a session that has no such panel: see `session_hydration.through`."""
    course = session_hydration.through(session)
    if course is None:
        return None

    placed = [(each.removed_l, each.oh_l) for each in course.measured if each.removed_l is not None]
    volumes_l = [ml / 1000 for ml in (session.uf_goal_ml, session.uf_removed_ml) if ml]
    furthest_l = max([*volumes_l, *(removed for removed, _ in placed)], default=0)
    reach_l = MARGIN * furthest_l if volumes_l else None

    series = [_curve(each, reach_l, is_first=not place) for place, each in enumerate(course.predicted)]
    if placed and not series and furthest_l > placed[0][0]:
        series.append(_litre_for_litre(*placed[0], furthest_l))
    if placed:
        removed, oh = zip(*placed, strict=True)
        series.append(Series("Measured", removed, oh, "points", "measured"))
    if not series:
        return HydrationPanel(course.measured, None)

    rules = [Rule("", y=0)]
    if session.uf_goal_ml:
        rules.append(Rule("Goal", x=session.uf_goal_ml / 1000))
    chart = Chart("OH against fluid removed", Axis("Fluid removed (L)"), Axis("OH (L)"), series, rules)
    return HydrationPanel(course.measured, chart)


def _curve(predicted: Predicted, reach_l: float | None, *, is_first: bool) -> Series:
    curve = predicted.curve
    removed = [litres for litres in curve["goal_l"] if reach_l is None or litres <= reach_l]
    oh = curve["oh_l"][: len(removed)]
    name = f"{curve['basis'].capitalize()} at {timezone.localtime(predicted.at):%H:%M}"

    if not is_first:
        return Series(name, removed, oh, "line")
    if not (half_width := curve["half_width_l"]):
        return Series(name, removed, oh, "line", curve["basis"])

    low, high = [each - half_width for each in oh], [each + half_width for each in oh]
    return Series(name, removed, oh, "line", curve["basis"], low, high)


def _litre_for_litre(removed_l: float, oh_l: float, until_l: float) -> Series:
    """The simple rule, for a session that had no estimate at the time."""
    ends = [oh_l, oh_l - (until_l - removed_l)]
    return Series("Calculated, litre for litre", [removed_l, until_l], ends, "line", "calculated")
