"""What a plan would mean for a session."""

from dataclasses import dataclass, field
from math import ceil
from typing import NamedTuple

from django.utils import timezone

from clinic.care.alerts import low_so_far
from clinic.care.session_figures import Rate
from clinic.care.session_risk import FAMILY, SessionRisk
from clinic.care.sessions import ChartedSession
from clinic.models import Alert, ModelVersion
from clinic.web.charting.curves import Curves, EndOverhydration
from predictors.dialysis.ultrafiltration import LARGEST_GOAL_SHARE, USUAL_MINUTES
from predictors.schema.variables import VARIABLES

USUAL_WEIGHT_KG = 70
SMALL_CHILD_KG = 25


class SliderRange(NamedTuple):
    min: float
    max: float
    step: float


@dataclass
class Outlook:
    rate: Rate | None
    is_past_cap: bool = False
    end_weight_kg: float | None = None
    end_oh: EndOverhydration | None = None

    # Once a low has been measured, it is shown in place of any risk.
    low: Alert | None = None
    risk: SessionRisk | None = None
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


def outlook_of(curves: Curves, goal_ml: float | None, minutes: float | None) -> Outlook:
    """The rate, the risks and the state at the end under a plan. A finished session has only its stored risk."""
    charted, risk = curves.charted, curves.risk
    outlook = Outlook(charted.figures.planned_rate(goal_ml, minutes), is_waiting=curves.is_waiting)
    if charted.is_unfinished:
        outlook.low = low_so_far(charted.session, timezone.now())

    if risk is None:
        outlook.absent = _why_absent(charted, is_stale=FAMILY in curves.stale_topics)
    else:
        outlook.risk = risk
        outlook.risks = risk.prediction.quantities
        if charted.is_unfinished and goal_ml is not None and minutes is not None:
            _follow_plan(outlook, curves, goal_ml, minutes)
        if not outlook.follows_plan:
            outlook.amended = sorted(VARIABLES[code].label.lower() for code in risk.changed)

    if charted.is_unfinished and goal_ml is not None:
        if (weight_kg := charted.session.pre_weight_kg) is not None:
            outlook.end_weight_kg = weight_kg - curves.net_ml(goal_ml) / 1000
        outlook.end_oh = curves.end_overhydration(goal_ml)

        if prescription := charted.patient.prescriptions.in_force(timezone.now()).first():
            rate = outlook.rate.value if outlook.rate else None
            outlook.is_past_cap = prescription.caps.are_exceeded(goal_ml, rate)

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


def _follow_plan(outlook: Outlook, curves: Curves, goal_ml: float, minutes: float) -> None:
    """Put the risks under this plan in place of the stored ones, where the prediction has curves."""
    what_if = curves.what_if
    if not what_if:
        return

    risks = curves.risks_under(goal_ml, minutes)
    outlook.follows_plan = True
    outlook.is_another_plan = (goal_ml, minutes) != (what_if["goal_ml"], what_if["planned_minutes"])
    outlook.risks = [quantity | {"value": risks[str(quantity["name"])]} for quantity in outlook.risks]
