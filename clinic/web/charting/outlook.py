"""What a plan would mean for a session. The risks are read from stored curves, so no model is loaded."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import ceil
from typing import Any

from clinic.care.sessions import Treatment
from clinic.models import Correction, ModelVersion, Prediction, Stale
from predictors.dialysis.ultrafiltration import LARGEST_GOAL_SHARE
from predictors.schema.kinds import CLOSING_COLUMNS, PLAN
from predictors.schema.variables import VARIABLES

USUAL_WEIGHT_KG = 70
SMALL_CHILD_KG = 25


@dataclass
class Outlook:
    rate: dict[str, Any] | None
    end_weight_kg: float | None = None
    # A `Quantity`, with `basis`: whether it is predicted or calculated.
    end_oh: dict[str, Any] | None = None
    prediction: Prediction | None = None
    # The prediction's quantities under this plan. A value is None beyond the stored curves.
    risks: list[dict[str, Any]] = field(default_factory=list)
    follows_plan: bool = False
    # Why there is no prediction.
    absent: str = ""
    is_waiting: bool = False


def outlook_of(treatment: Treatment, goal_ml: float | None, minutes: float | None) -> Outlook:
    session, patient = treatment.session, treatment.patient
    stale = set(Stale.objects.filter(patient=patient).values_list("topic", flat=True).distinct())
    outlook = Outlook(treatment.rate(goal_ml, minutes))
    outlook.is_waiting = treatment.is_running and not stale.isdisjoint(["idh-pre", "hydration"])
    # A prediction made before the pre-dialysis values were corrected is about values that were never true.
    corrections = patient.corrections.filter(kind="sessions", record_id=session.pk)

    def trusted(prediction: Prediction | None) -> bool:
        return prediction is not None and not (
            prediction.family in stale and _outdates(corrections, prediction)
        )

    predictions = patient.predictions.order_by("-pk")
    if treatment.is_running:
        predictions = predictions.filter(is_current=True)
    risk = predictions.filter(family="idh-pre", at=session.started_at).first()
    if risk and trusted(risk):
        _add_risks(outlook, risk, goal_ml if treatment.is_running else None, minutes)
    else:
        outlook.absent = _why_absent(treatment, "idh-pre" in stale)

    if treatment.is_running and goal_ml is not None:
        outlook.end_weight_kg = session.pre_weight_kg and session.pre_weight_kg - goal_ml / 1000
        hydration = predictions.filter(family="hydration", at__gte=session.started_at).first()
        if hydration and trusted(hydration):
            outlook.end_oh = _end_oh(hydration, goal_ml)
    return outlook


def slider_ranges(treatment: Treatment) -> dict[str, dict[str, float]]:
    session, weight = treatment.session, treatment.reference_kg or USUAL_WEIGHT_KG
    step = 10 if weight < SMALL_CHILD_KG else 50
    largest = max(1000 * LARGEST_GOAL_SHARE * weight, 1.2 * (session.uf_goal_ml or 0))
    possible = (VARIABLES["uf_goal_ml"].possible or (0, largest))[1]
    middle = 30 * round((session.planned_minutes or 240) / 30)
    return {
        "uf_goal_ml": {"min": 0, "max": min(possible, step * ceil(largest / step)), "step": step},
        "planned_minutes": {"min": max(60, middle - 60), "max": middle + 60, "step": 15},
    }


def _outdates(corrections: Sequence[Correction], prediction: Prediction) -> bool:
    later = (correction for correction in corrections if correction.at > prediction.made_at)
    return any(set(correction.new) - {*PLAN, *CLOSING_COLUMNS} for correction in later)


def _why_absent(treatment: Treatment, is_stale: bool) -> str:
    if not ModelVersion.objects.filter(family="idh-pre", status=ModelVersion.Status.APPROVED).exists():
        return "No model for hypotension before a session has been approved."
    if treatment.is_running and is_stale:
        return "The risk is waiting for a worker. You can go on charting."
    return "None was made for this session."


def _add_risks(
    outlook: Outlook, prediction: Prediction, goal_ml: float | None, minutes: float | None
) -> None:
    outlook.prediction, outlook.risks = prediction, prediction.quantities
    details = prediction.idh_pre_details
    curves = details["what_if"] if details else None
    if not curves or goal_ml is None or minutes is None:
        return

    def under_plan(by_goal: list[list[float | None]]) -> float | None:
        at_duration = [_between(minutes, curves["minutes"], by_duration) for by_duration in by_goal]
        return _between(goal_ml, curves["goals_ml"], at_duration)

    outlook.follows_plan = True
    outlook.risks = [
        risk | {"value": under_plan(curves["risk"][risk["name"]])} for risk in prediction.quantities
    ]


def _end_oh(hydration: Prediction, goal_ml: float) -> dict[str, Any] | None:
    details = hydration.hydration_details
    curve = details["end_of_session"] if details else None
    if not curve or not curve["running"]:
        return None
    value, width = _between(goal_ml / 1000, curve["goal_l"], curve["oh_l"]), curve["half_width_l"]
    if value is None:
        return None
    interval = {"low": value - width, "high": value + width} if width else {}
    return {"value": value, "basis": curve["basis"], **interval}


def _between(x: float, xs: Sequence[float], ys: Sequence[float | None]) -> float | None:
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
