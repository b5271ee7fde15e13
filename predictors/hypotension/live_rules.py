"""What the live model and the ward must agree on: the spans of an estimate, and when it becomes an alert."""

HORIZON_MINUTES = 10
# How many earlier sessions a live estimate draws on.
EARLIER_SESSIONS = 40
# Training keeps the latest windows. The paper trained on as many, and it bounds time and memory.
MAX_WINDOWS = 100_000
# After an alert, the same session raises no other for this long.
QUIET_MINUTES = 30
# An alert is true if a low cuff reading follows within this time; many units measure only hourly.
FOLLOW_UP_MINUTES = 60


def is_due(risk: float, threshold: float, *, already_low: bool, minutes_since_alert: float | None) -> bool:
    """Alerts are for onsets: once a reading is low, the staff know."""
    quiet = minutes_since_alert is not None and minutes_since_alert < QUIET_MINUTES
    return risk >= threshold and not already_low and not quiet
