"""What was charted in one session: its pressures as a chart, and every entry as a list."""

from datetime import datetime
from typing import Literal, NamedTuple

from django.utils import timezone

from clinic.care.sessions import ChartedSession, Cuff
from clinic.models import SessionEvent
from predictors.reporting.report import Axis, Chart, Rule, Series


class Entry(NamedTuple):
    """A line of the chart: either a pressure, or a symptom, action or note."""

    at: datetime
    cuff: Cuff | None = None
    event: SessionEvent | None = None


def pressure_chart(charted: ChartedSession) -> Chart | None:
    """The pressures from before the session to after it. None until one has been taken during it."""
    if not charted.cuffs:
        return None

    lows = [cuff for cuff in charted.cuffs if cuff["is_low"]]
    low_times = [timezone.make_naive(cuff["measured_at"]) for cuff in lows]
    series = [
        _pressure_line(charted, "Systolic", "sbp"),
        _pressure_line(charted, "Diastolic", "dbp"),
        Series("Hypotension", low_times, [cuff["sbp"] for cuff in lows], role="alert"),
    ]

    limit = charted.cuffs[0]["low_limit"]
    return Chart(
        "Blood pressure",
        Axis("Time"),
        Axis("mmHg"),
        [one for one in series if one.x],
        rules=[Rule(f"Systolic limit, {limit:g}", y=limit)],
    )


def entries(charted: ChartedSession) -> list[Entry]:
    """Pressures, symptoms and actions, newest first."""
    pressures = [Entry(cuff["measured_at"], cuff=cuff) for cuff in charted.cuffs]
    events = [Entry(event.at, event=event) for event in charted.events]
    return sorted([*pressures, *events], key=lambda entry: entry.at)[::-1]


def _pressure_line(charted: ChartedSession, name: str, code: Literal["sbp", "dbp"]) -> Series:
    session = charted.session
    points = [
        (session.started_at, getattr(session, f"pre_{code}")),
        *((cuff["measured_at"], cuff[code]) for cuff in charted.cuffs),
        (session.ended_at, getattr(session, f"post_{code}")),
    ]
    known = [(timezone.make_naive(at), value) for at, value in points if at and value is not None]
    return Series(name, [at for at, _ in known], [value for _, value in known], "line+points")
