"""What was charted in one session: its pressures and the machine's values as charts, and every entry as a list."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from django.utils import timezone

from clinic.care.sessions import ChartedSession, Cuff
from clinic.models import SessionEvent
from predictors.reporting.report import Axis, Chart, Rule, Series

# By each panel's axis, the readings' columns that it draws, with their names.
MACHINE_PANELS = {
    "Removed (mL)": {"uf_volume": "Fluid removed"},
    "Lines (mmHg)": {"arterial_pressure": "Arterial", "venous_pressure": "Venous", "tmp": "Transmembrane"},
}
# Longer than a file's hourly rows are apart.
LINE_BREAKS_AFTER = timedelta(minutes=70)
MAX_POINTS_MARKED = 30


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


def machine_chart(charted: ChartedSession) -> Chart | None:
    """Fluid removed and the line pressures, each in a panel if the machine has sent it."""
    session = charted.session
    codes = [code for panel in MACHINE_PANELS.values() for code in panel]
    readings = charted.patient.readings.filter(measured_at__range=session.span.covered)
    rows = list(
        readings.exclude(**dict.fromkeys(codes)).order_by("measured_at").values("measured_at", *codes)
    )

    axes: list[Axis] = []
    series: list[Series] = []
    for title, names in MACHINE_PANELS.items():
        lines = [_machine_line(name, code, rows, panel=len(axes)) for code, name in names.items()]
        if drawn := [line for line in lines if line.x]:
            axes.append(Axis(title))
            series += drawn
    if not series:
        return None

    goal, has_volume = session.uf_goal_ml, any(row["uf_volume"] is not None for row in rows)
    rules = []
    if goal and has_volume:
        rules.append(Rule(f"Goal, {goal:,.0f} mL", y=goal))
        # With room above the goal for its label.
        highest = max(goal, *(row["uf_volume"] or 0 for row in rows))
        axes[0] = Axis(axes[0].title, range=(0, 1.2 * highest))
    return Chart("From the machine", Axis("Time"), axes, series, rules=rules)


def _machine_line(name: str, code: str, rows: Sequence[Mapping[str, object]], panel: int) -> Series:
    """A line that breaks where the machine was not heard from."""
    times: list[datetime] = []
    values: list[object] = []
    last_at = None
    for row in rows:
        at = row["measured_at"]
        if row[code] is None or not isinstance(at, datetime):
            continue

        if last_at and at - last_at > LINE_BREAKS_AFTER:
            times.append(times[-1])
            values.append(None)
        times.append(timezone.make_naive(at))
        values.append(row[code])
        last_at = at
    return Series(
        name, times, values, "line" if len(times) > MAX_POINTS_MARKED else "line+points", panel=panel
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
