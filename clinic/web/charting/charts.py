"""The course of one session: its pressures as a chart, and everything charted as a list."""

from datetime import datetime
from typing import Any

from django.utils import timezone

from clinic.care.sessions import Treatment
from predictors.reporting.report import Axis, Chart, Rule, Series


def pressure_chart(treatment: Treatment) -> Chart | None:
    session, cuffs = treatment.session, treatment.cuffs
    if not cuffs:
        return None

    def line(name: str, code: str) -> Series:
        points = [
            (session.started_at, getattr(session, f"pre_{code}")),
            *((cuff["measured_at"], cuff[code]) for cuff in cuffs),
            (session.ended_at, getattr(session, f"post_{code}")),
        ]
        known = [(_wall_clock(at), value) for at, value in points if at and value is not None]
        return Series(name, [at for at, _ in known], [value for _, value in known], "line+points")

    low = [cuff for cuff in cuffs if cuff["nadir90"]]
    limit = cuffs[0]["nadir_limit"]
    series = [
        line("Systolic", "sbp"),
        line("Diastolic", "dbp"),
        Series(
            "Hypotension", [_wall_clock(c["measured_at"]) for c in low], [c["sbp"] for c in low], role="alert"
        ),
    ]
    return Chart(
        "Blood pressure",
        Axis("Time"),
        Axis("mmHg"),
        [one for one in series if one.x],
        rules=[Rule(f"Systolic limit, {limit:g}", y=limit)],
    )


def entries(treatment: Treatment) -> list[dict[str, Any]]:
    """Pressures, symptoms and actions, newest first."""
    found = [{"at": cuff["measured_at"], "cuff": cuff} for cuff in treatment.cuffs]
    found += [{"at": event.at, "event": event} for event in treatment.events]
    return sorted(found, key=lambda entry: entry["at"])[::-1]


def _wall_clock(at: datetime) -> datetime:
    return timezone.make_naive(at)
