"""What the board and the wall display both need to know of a unit's live predictions."""

from datetime import datetime

from clinic.care.live_risk import Predicting
from clinic.care.live_scoring import predictions_are_running
from clinic.modelling import alerts
from clinic.models import AlertThreshold


def predicting_now(choice: AlertThreshold | None, now: datetime) -> Predicting:
    """`choice` is the unit's latest choice of early warnings."""
    version = alerts.serving()
    threshold = alerts.in_force(choice, version.pk if version else None)
    return Predicting(version, threshold, predictions_are_running(now))
