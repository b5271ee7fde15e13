"""The week that a patient's recent sessions imply."""

from collections import Counter, defaultdict
from datetime import datetime, timedelta

import polars as pl

from clinic.models import Unit
from clinic.models.schedules import NO_SESSION
from predictors import clock

# Long enough to see past a holiday or a stay in hospital.
LOOK_BACK = timedelta(weeks=8)
WEEKS_COMPARED = 3
# After this long without a session, a patient is no longer expected.
LONGEST_ABSENCE = timedelta(weeks=4)


def usual(sessions: pl.DataFrame, unit: Unit) -> dict[str, str]:
    """The `Schedule.usual_week` of each patient who has had a session lately."""
    today = unit.today()
    local = sessions.with_columns(clock.wall_clock(pl.col("started_at"), unit.time_zone))
    lately = local.filter(pl.col("started_at").dt.date() > today - LOOK_BACK)

    return {
        patient: _week(starts, unit)
        for patient, starts in lately.group_by("patient_id").agg("started_at").iter_rows()
        if today - starts[-1].date() <= LONGEST_ABSENCE
    }


def _week(starts: list[datetime], unit: Unit) -> str:
    """A weekday counts if it had a session in at least half of the last three weeks that had any."""
    weeks: dict[int, dict[int, str]] = defaultdict(dict)
    for start in reversed(starts):
        weeks_ago = (starts[-1].date() - start.date()).days // 7
        weeks[weeks_ago][start.weekday()] = unit.shift_at(start.time())
    compared = list(weeks.values())[:WEEKS_COMPARED]

    days = []
    for weekday in range(7):
        shifts = Counter(week[weekday] for week in compared if weekday in week)
        is_usual = 2 * shifts.total() >= len(compared)
        # On a tie, the most recent shift was counted first and wins.
        days.append(shifts.most_common(1)[0][0] if is_usual else NO_SESSION)
    return "".join(days)
