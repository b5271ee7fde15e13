"""What the live model and the ward must agree on: the spans of an estimate, and when it becomes an alert."""

from typing import NamedTuple

HORIZON_MINUTES = 10
# How many earlier sessions a live estimate draws on.
EARLIER_SESSIONS = 40
# Training keeps the latest windows. The paper trained on as many, and it bounds time and memory.
MAX_WINDOWS = 100_000
# For this long after an alert is answered, only a new reading with a higher risk raises another.
QUIET_MINUTES = 30
# An alert is true if a low cuff reading follows within this time; many units measure only hourly.
FOLLOW_UP_MINUTES = 60


class Answered(NamedTuple):
    """A session's last alert, which someone has answered."""

    minutes_ago: float
    # None for a measured low.
    risk: float | None


def is_due(
    risk: float,
    threshold: float,
    *,
    already_low: bool,
    answered: Answered | None,
    forecast_age: float | None,
) -> bool:
    """Whether a risk raises an alert. Alerts are for onsets: once a reading is low, the staff know.

    `forecast_age` is the minutes since the reading that a forecast follows, and None for a ten-minute risk.
    """
    if risk < threshold or already_low:
        return False
    if answered is None:
        return True

    is_quiet = answered.minutes_ago < QUIET_MINUTES
    if forecast_age is None:
        return not is_quiet

    # An answer covers the forecast then standing. A recheck that is no worse must not sound at once.
    follows_new_reading = forecast_age < answered.minutes_ago
    is_worse = answered.risk is not None and risk > answered.risk
    return follows_new_reading and (is_worse or not is_quiet)
