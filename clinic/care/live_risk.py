"""Whether a risk may be shown beside a chair's latest pressure. The board and the wall display both ask here.

A risk is shown only if it was made from that very pressure, and still speaks of the future. It is always the
risk of a low systolic: a fall of 20 is common, and no reason to look up.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from clinic.care.chairs import Chair, Pressure
from clinic.models import AlertThreshold, ModelVersion, Prediction
from predictors.hypotension.definitions import ACTED_ON, NEXT_LOW, low_limit_for
from predictors.hypotension.live_rules import HORIZON_MINUTES

# A model with no forecast speaks of the next ten minutes, so after that it says nothing.
HORIZON = timedelta(minutes=HORIZON_MINUTES)
NOT_YET = "The latest reading has no risk yet."


class Predicting(NamedTuple):
    """How a unit's live predictions stand."""

    version: ModelVersion | None
    threshold: AlertThreshold | None
    is_running: bool


@dataclass(frozen=True)
class Risk:
    """The risk of a systolic under `limit`, at the next reading or else within ten minutes."""

    value: float
    limit: float
    is_forecast: bool
    # At or over the unit's threshold for early warnings.
    is_raised: bool
    prediction: Prediction

    @property
    def when(self) -> str:
        return "at the next reading" if self.is_forecast else f"in {HORIZON_MINUTES} min"

    @property
    def reasons(self) -> list[str]:
        return self.prediction.idh_live_details["reasons"].get(NEXT_LOW if self.is_forecast else ACTED_ON, [])


def risk_beside(chair: Chair, prediction: Prediction | None, predicting: Predicting) -> Risk | str:
    """The risk to show, given the patient's current prediction; or else why there is none, in a sentence."""
    if predicting.version is None:
        return "No model is approved."
    if not predicting.is_running:
        return "Predictions have stopped."
    if chair.pressure is None:
        return "No pressure is charted."
    # What was measured outranks what is predicted, so a low never sits beside a reassuring number.
    if chair.is_low:
        return "The pressure is low now."
    if chair.is_overdue:
        return "A reading is overdue."

    if prediction is None or prediction.version_id != predicting.version.pk:
        return NOT_YET
    if prediction.at < chair.pressure.at:
        return NOT_YET
    return _from_prediction(chair, chair.pressure, prediction, predicting.threshold)


def _from_prediction(
    chair: Chair, pressure: Pressure, prediction: Prediction, threshold: AlertThreshold | None
) -> Risk | str:
    # Being later than the pressure is not enough: that may have been charted late, or corrected since.
    if forecast := prediction.idh_live_details.get("forecast"):
        definition, limit = NEXT_LOW, forecast["low_limit"]
        follows_it = (forecast["follows_at"], forecast["follows_sbp"]) == (pressure.at, pressure.sbp)
        if not follows_it or limit != chair.low_limit:
            return NOT_YET
    else:
        definition, limit = ACTED_ON, low_limit_for(chair.age, None)
        # Beside a forecast, a refusal is only of the ten-minute risks.
        if prediction.refusal:
            return prediction.refusal
        if chair.now - prediction.at > HORIZON:
            return "It is unknown until the next reading."
        if not _was_made_from(prediction, pressure):
            return NOT_YET

    if definition not in prediction.values:
        return "The model gives no risk of a low systolic."

    value = prediction.values[definition]["value"]
    is_raised = threshold is not None and threshold.is_reached(definition, value)
    return Risk(value, limit, bool(forecast), is_raised, prediction)


def _was_made_from(prediction: Prediction, pressure: Pressure) -> bool:
    systolic = prediction.inputs_by_code.get("sbp")
    if systolic is None or systolic["measured"] is None:
        return False
    return (datetime.fromisoformat(systolic["measured"]), systolic["value"]) == (pressure.at, pressure.sbp)
