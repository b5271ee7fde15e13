"""How each running session stands, and who is sickest. The board and the wall display both show this."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from math import inf

from clinic.care.alerts import Call
from clinic.care.chairs import Chair
from clinic.care.live_risk import Predicting, Risk, risk_beside
from clinic.models import Prediction
from predictors.hypotension.definitions import NEAR_LIMIT

FAMILY = "idh-live"


class Urgency(IntEnum):
    """The most urgent first. A measured low outranks every prediction."""

    LOW = 0
    ALERT = 1
    RAISED = 2
    # Nobody knows how the patient is: the pressure is overdue, or the feed has fallen silent.
    UNWATCHED = 3
    STEADY = 4


@dataclass(frozen=True)
class Bedside:
    chair: Chair
    call: Call | None
    risk: Risk | None
    # Why no risk is shown; empty where one is.
    no_risk: str

    @property
    def urgency(self) -> Urgency:
        if self.chair.is_low:
            return Urgency.LOW
        if self.call and self.call.loudness:
            return Urgency.ALERT
        if self.risk and self.risk.is_raised:
            return Urgency.RAISED
        return Urgency.UNWATCHED if self.chair.is_overdue or self.chair.is_silent else Urgency.STEADY


def bedsides(chairs: Sequence[Chair], calls: Sequence[Call], predicting: Predicting) -> list[Bedside]:
    """Each chair with its call and its risk, in the same order. It takes one query."""
    current = Prediction.objects.current(FAMILY).filter(patient__in=[chair.patient.pk for chair in chairs])
    predictions = {prediction.patient_id: prediction for prediction in current}
    called = {call.alert.patient_id: call for call in calls}

    found = []
    for chair in chairs:
        answer = risk_beside(chair, predictions.get(chair.patient.pk), predicting)
        risk, no_risk = (None, answer) if isinstance(answer, str) else (answer, "")
        found.append(Bedside(chair, called.get(chair.patient.pk), risk, no_risk))
    return found


def sickest_first(bedsides: Sequence[Bedside]) -> list[Bedside]:
    """By urgency; then those near their limit; then by risk, and by how far the systolic is from its limit."""

    def rank(bedside: Bedside) -> tuple[Urgency, bool, float, float, str]:
        chair = bedside.chair
        margin = chair.pressure.sbp - chair.low_limit if chair.pressure else inf
        # To the percent that is shown, so that tiles do not change places for nothing.
        risk = round(bedside.risk.value, 2) if bedside.risk else 0
        return bedside.urgency, margin >= NEAR_LIMIT, -risk, margin, chair.patient.sort_name

    return sorted(bedsides, key=rank)
