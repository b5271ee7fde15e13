"""What a plan would mean for a session. The risks are read from stored curves, so no model is loaded."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import ceil
from typing import NamedTuple

from django.utils import timezone

from clinic.care.session_figures import Rate
from clinic.care.session_risk import FAMILY, SESSIONS, risks_of
from clinic.care.sessions import ChartedSession
from clinic.models import ModelVersion, Prediction, Stale
from predictors.dialysis.ultrafiltration import LARGEST_GOAL_SHARE, USUAL_MINUTES
from predictors.reporting.details import PlanGrid, WhatIf
from predictors.schema.kinds import CLOSING_COLUMNS, PLAN
from predictors.schema.variables import VARIABLES

USUAL_WEIGHT_KG = 70
SMALL_CHILD_KG = 25


class EndOverhydration(NamedTuple):
    """Overhydration at the end of the session, in litres."""

    value: float
    # "predicted" or "calculated".
    basis: str
    interval: tuple[float, float] | None


class SliderRange(NamedTuple):
    min: float
    max: float
    step: float


@dataclass
class Outlook:
    rate: Rate | None
    end_weight_kg: float | None = None
    end_oh: EndOverhydration | None = None

    prediction: Prediction | None = None
    # The prediction's quantities under this plan. A value is None beyond the stored curves.
    risks: list[dict[str, object]] = field(default_factory=list)
    follows_plan: bool = False
    # Whether this plan differs from the one that the session began with, which the reasons are for.
    is_another_plan: bool = False
    # The labels of the values that have been amended since the prediction was made.
    amended: list[str] = field(default_factory=list)
    # Why there is no prediction.
    absent: str = ""
    # Whether a new prediction is on its way.
    is_waiting: bool = False


def outlook_of(charted: ChartedSession, goal_ml: float | None, minutes: float | None) -> Outlook:
    """The rate, the risks and the state at the end under a plan. A finished session has only its stored risk."""
    session = charted.session
    stale = set(Stale.objects.filter(patient=session.patient).values_list("topic", flat=True).distinct())
    outlook = Outlook(charted.figures.planned_rate(goal_ml, minutes))
    outlook.is_waiting = charted.is_unfinished and not stale.isdisjoint([FAMILY, "hydration"])

    risk = risks_of([session], timezone.now()).get(session.pk)
    # While it could still guide care, a risk made from values that were never true is not shown at all.
    if risk is None or (charted.is_unfinished and not risk.holds_but_for_plan):
        outlook.absent = _why_absent(charted, is_stale=FAMILY in stale)
    else:
        outlook.prediction = risk.prediction
        outlook.risks = risk.prediction.quantities
        if charted.is_unfinished:
            _follow_plan(outlook, risk.prediction, goal_ml, minutes)
        if not outlook.follows_plan:
            outlook.amended = sorted(VARIABLES[code].label.lower() for code in risk.changed)

    if charted.is_unfinished and goal_ml is not None:
        # The washback returns part of what is removed.
        patient = charted.patient
        net_ml = max(0, goal_ml - patient.unit.washback_for(patient.age_on(patient.unit.today())))
        if session.pre_weight_kg is not None:
            outlook.end_weight_kg = session.pre_weight_kg - net_ml / 1000
        if hydration := _hydration(charted, is_stale="hydration" in stale):
            outlook.end_oh = _end_overhydration(hydration, net_ml)

    return outlook


def slider_ranges(charted: ChartedSession) -> dict[str, SliderRange]:
    """The range of each of the plan's sliders, around this patient's weight and saved plan."""
    session = charted.session
    weight = charted.figures.reference_kg or USUAL_WEIGHT_KG

    step = 10 if weight < SMALL_CHILD_KG else 50
    wanted = max(1000 * LARGEST_GOAL_SHARE * weight, 1.2 * (session.uf_goal_ml or 0))
    largest_goal: float = step * ceil(wanted / step)
    if possible := VARIABLES["uf_goal_ml"].possible:
        largest_goal = min(largest_goal, possible[1])

    middle = 30 * round((session.planned_minutes or USUAL_MINUTES) / 30)
    return {
        "uf_goal_ml": SliderRange(0, largest_goal, step),
        "planned_minutes": SliderRange(max(60, middle - 60), middle + 60, 15),
    }


def _why_absent(charted: ChartedSession, *, is_stale: bool) -> str:
    if not ModelVersion.objects.approved().filter(family=FAMILY).exists():
        return "No model for hypotension before a session has been approved."
    if charted.is_unfinished and is_stale:
        return "The risk is being worked out. You can go on charting."
    return "None was made for this session."


def _follow_plan(
    outlook: Outlook, prediction: Prediction, goal_ml: float | None, minutes: float | None
) -> None:
    """Put the risks under this plan in place of the stored ones, where the prediction has curves."""
    details = prediction.idh_pre_details
    curves = details["what_if"] if details else None
    if not curves or goal_ml is None or minutes is None:
        return

    outlook.follows_plan = True
    outlook.is_another_plan = (goal_ml, minutes) != (curves["goal_ml"], curves["planned_minutes"])
    outlook.risks = [
        quantity | {"value": _under_plan(curves, curves["risk"][quantity["name"]], goal_ml, minutes)}
        for quantity in prediction.quantities
    ]


def _under_plan(curves: WhatIf, grid: PlanGrid, goal_ml: float, minutes: float) -> float | None:
    by_goal = [_interpolate(minutes, curves["minutes"], by_duration) for by_duration in grid]
    return _interpolate(goal_ml, curves["goals_ml"], by_goal)


def _hydration(charted: ChartedSession, *, is_stale: bool) -> Prediction | None:
    """The estimate made in this session, unless the values before dialysis have since been amended."""
    session, patient = charted.session, charted.patient
    prediction = patient.predictions.current("hydration").filter(at__gte=session.started_at).first()
    if prediction is None or not is_stale:
        return prediction

    later = patient.corrections.filter(kind=SESSIONS, record_id=session.pk, at__gt=prediction.made_at)
    amended = {code for correction in later for code in correction.new}
    return prediction if amended <= {*PLAN, *CLOSING_COLUMNS} else None


def _end_overhydration(hydration: Prediction, goal_ml: float) -> EndOverhydration | None:
    details = hydration.hydration_details
    curve = details["end_of_session"] if details else None
    if not curve or not curve["running"]:
        return None

    value = _interpolate(goal_ml / 1000, curve["goal_l"], curve["oh_l"])
    if value is None:
        return None

    half_width = curve["half_width_l"]
    interval = (value - half_width, value + half_width) if half_width else None
    return EndOverhydration(value, curve["basis"], interval)


def _interpolate(x: float, xs: Sequence[float], ys: Sequence[float | None]) -> float | None:
    """Linear interpolation that never reaches past the curve, or across a gap in it."""
    if not xs[0] <= x <= xs[-1]:
        return None

    right = bisect_left(xs, x)
    if xs[right] == x:
        return ys[right]

    low, high = ys[right - 1], ys[right]
    if low is None or high is None:
        return None
    return low + (high - low) * (x - xs[right - 1]) / (xs[right] - xs[right - 1])
