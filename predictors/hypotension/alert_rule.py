"""When a live estimate becomes an alert. The board and the report's alert rates both follow this rule."""

HORIZON_MINUTES = 10
# After an alert, the same session raises no other for this long.
QUIET_MINUTES = 30
# An alert is true if a low cuff reading follows within this time; many units measure only hourly.
FOLLOW_UP_MINUTES = 60


def is_due(risk: float, threshold: float, *, already_low: bool, minutes_since_alert: float | None) -> bool:
    """Alerts are for onsets: once a reading is low, the staff know."""
    quiet = minutes_since_alert is not None and minutes_since_alert < QUIET_MINUTES
    return risk >= threshold and not already_low and not quiet
