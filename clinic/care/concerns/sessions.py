"""Do the recent sessions show frequent hypotension, or fast ultrafiltration?"""

import math
from datetime import date, timedelta

from django.db.models import Q

from clinic.care.concerns.concern import Concern, Direction, Evidence
from clinic.models import Summary, Unit
from predictors.reporting import wording

# One monthly review to the next, with a few days to spare.
SHELF_LIFE = timedelta(days=35)
# A share is taken of at least this many, so that one bad session of one is no pattern, and three of three is.
MIN_SESSIONS_FOR_A_SHARE = 4
# The share of sessions over the limit that makes a pattern.
FAST_SHARE = 0.5


def are_current(summary: Summary, today: date) -> bool:
    """Whether the summary's sessions still say how the patient is."""
    return summary.last_session_on is not None and today - summary.last_session_on <= SHELF_LIFE


def is_often_fast(summary: Summary, today: date) -> bool:
    sessions = max(summary.rate_sessions, MIN_SESSIONS_FOR_A_SHARE)
    return are_current(summary, today) and summary.fast_sessions >= FAST_SHARE * sessions


def is_often_hypotensive(summary: Summary, unit: Unit, today: date) -> bool:
    sessions = max(summary.cuff_sessions, MIN_SESSIONS_FOR_A_SHARE)
    return are_current(summary, today) and summary.nadir_sessions >= _frequent_share(unit) * sessions


def with_enough_pressures(path: str, today: date) -> Q:
    """Picks the rows whose summary, reached by `path`, can say that hypotension is not frequent."""
    return Q(
        (f"{path}__last_session_on__gte", today - SHELF_LIFE),
        (f"{path}__cuff_sessions__gte", MIN_SESSIONS_FOR_A_SHARE),
    )


def often_hypotensive(path: str, unit: Unit, today: date) -> Q:
    """`is_often_hypotensive` for the database, which ranks a shift without reading it."""
    share = _frequent_share(unit)
    return Q(
        (f"{path}__last_session_on__gte", today - SHELF_LIFE),
        (f"{path}__nadir_share__gte", share),
        (f"{path}__nadir_sessions__gte", math.ceil(share * MIN_SESSIONS_FOR_A_SHARE)),
    )


def concerns(summary: Summary, unit: Unit, today: date) -> list[Concern]:
    found = []
    if is_often_hypotensive(summary, unit, today):
        detail = f"a low systolic in {summary.nadir_sessions} of the last {summary.cuff_sessions} sessions"
        found.append(
            Concern("Frequent hypotension", detail, Evidence.SESSIONS, urgent=True, points=Direction.HIGHER)
        )

    if is_often_fast(summary, today):
        detail = f"over the limit in {summary.fast_sessions} of the last {summary.rate_sessions} sessions"
        found.append(Concern("Fast ultrafiltration", detail, Evidence.SESSIONS))
    return found


def absence(summary: Summary, today: date) -> list[Concern]:
    """Says so where the sessions have stopped, since they then raise no other concern."""
    if summary.last_session_on is None or are_current(summary, today):
        return []
    detail = f"the last was on {wording.day(summary.last_session_on)}"
    return [Concern("No recent session", detail, Evidence.SESSIONS)]


def _frequent_share(unit: Unit) -> float:
    """A hair under the setting, so that 3 of 10 is 30% whatever the rounding."""
    return unit.frequent_hypotension_percent / 100 - 1e-9
