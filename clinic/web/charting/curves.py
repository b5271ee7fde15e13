"""Reads a session's stored what-if curves at any plan, so that no model is loaded."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from django.utils import timezone

from clinic.care.session_risk import FAMILY, SESSIONS, SessionRisk, risks_of
from clinic.care.sessions import ChartedSession
from clinic.care.starting_plans import MAX_GOAL_SHARE
from clinic.models import Prediction, Stale
from predictors.reporting.details import EndOfSession, PlanGrid, WhatIf
from predictors.schema.kinds import CLOSING_COLUMNS, PLAN


class EndOverhydration(NamedTuple):
    """Overhydration at the end of the session, in litres."""

    value: float
    # "predicted" or "calculated".
    basis: str
    interval: tuple[float, float] | None


@dataclass(frozen=True)
class Curves:
    """Each prediction is read once, however many plans are asked about."""

    charted: ChartedSession

    @cached_property
    def stale_topics(self) -> set[str]:
        stale = Stale.objects.filter(patient=self.charted.patient)
        return set(stale.values_list("topic", flat=True).distinct())

    @property
    def is_waiting(self) -> bool:
        """Whether a new prediction is on its way."""
        return self.charted.is_unfinished and not self.stale_topics.isdisjoint([FAMILY, "hydration"])

    @cached_property
    def risk(self) -> SessionRisk | None:
        """While it could still guide care, a risk made from values that were never true is not shown at all."""
        session = self.charted.session
        risk = risks_of([session], timezone.now()).get(session.pk)
        return None if risk and self.charted.is_unfinished and not risk.holds_but_for_plan else risk

    @property
    def what_if(self) -> WhatIf | None:
        details = self.risk.prediction.idh_pre_details if self.risk else None
        return details["what_if"] if details else None

    def risks_under(self, goal_ml: float, minutes: float) -> dict[str, float | None]:
        """By definition of hypotension. A risk is None beyond the curves, and there are none without curves."""
        curves = self.what_if
        if not curves:
            return {}
        return {name: _under_plan(curves, grid, goal_ml, minutes) for name, grid in curves["risk"].items()}

    def net_ml(self, goal_ml: float) -> float:
        """What the patient loses, since the washback returns part of what is removed."""
        patient = self.charted.patient
        return max(0, goal_ml - patient.unit.washback_for(patient.age_on(patient.unit.today())))

    def end_overhydration(self, goal_ml: float) -> EndOverhydration | None:
        curve = self._end_of_session
        if curve is None:
            return None

        # Past the end of the curve, a litre more removed is a litre less left, for any goal that could be meant.
        net_l = self.net_ml(goal_ml) / 1000
        beyond_l = max(0, net_l - curve["goal_l"][-1])
        if beyond_l and net_l > MAX_GOAL_SHARE * (self.charted.session.pre_weight_kg or 0):
            return None

        on_curve = _interpolate(min(net_l, curve["goal_l"][-1]), curve["goal_l"], curve["oh_l"])
        if on_curve is None:
            return None

        value, half_width = on_curve - beyond_l, curve["half_width_l"]
        interval = (value - half_width, value + half_width) if half_width else None
        return EndOverhydration(value, "calculated" if beyond_l else curve["basis"], interval)

    @cached_property
    def _end_of_session(self) -> EndOfSession | None:
        hydration = self._hydration()
        details = hydration.hydration_details if hydration else None
        return details["end_of_session"] if details and details["end_of_session"]["running"] else None

    def _hydration(self) -> Prediction | None:
        """The estimate made in this session, unless the values before dialysis have since been amended."""
        session, patient = self.charted.session, self.charted.patient
        prediction = patient.predictions.current("hydration").filter(at__gte=session.started_at).first()
        if prediction is None or "hydration" not in self.stale_topics:
            return prediction

        later = patient.corrections.filter(kind=SESSIONS, record_id=session.pk, at__gt=prediction.made_at)
        amended = {code for correction in later for code in correction.new}
        return prediction if amended <= {*PLAN, *CLOSING_COLUMNS, "cap_reason", "chair"} else None


def _under_plan(curves: WhatIf, grid: PlanGrid, goal_ml: float, minutes: float) -> float | None:
    by_goal = [_interpolate(minutes, curves["minutes"], by_duration) for by_duration in grid]
    return _interpolate(goal_ml, curves["goals_ml"], by_goal)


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
