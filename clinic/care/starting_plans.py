"""Each session's plan and prescription as they stood at its start, worked back from its corrections.

Staff lower the goal or cool the dialysate because of hypotension. A model that read the result would learn
that gentle plans cause it.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta

import polars as pl
from django.db.models import OuterRef, QuerySet, Subquery

from clinic.models import Correction, Patient, Session
from predictors import clock
from predictors.dialysis.session_span import LONGEST_OPEN_SESSION
from predictors.history import History
from predictors.hypotension.labels import SESSION_KEY
from predictors.schema.kinds import PLAN, PRESCRIPTION

# The reason that the session's chart records when its plan is saved.
PLAN_CHANGED = "Plan changed during the session"
# What staff can change once a session runs. Any other value that they overwrite was wrong all along.
ADJUSTABLE = (*PLAN, *PRESCRIPTION)
# Until now staff are still setting up, and what they save is the starting plan.
SETTING_UP = timedelta(minutes=10)
# Nobody starts a session on such a plan, so putting it right mends a slip.
MAX_GOAL_SHARE = 0.1
MIN_PLANNED_MINUTES = 60

StartingValues = dict[str, object]


def with_starting_plans(history: History, patients: QuerySet[Patient]) -> History:
    """The history with every change made during a session taken back. A slip that was corrected stays so."""
    starting: dict[tuple[str, datetime], StartingValues] = {}
    for session, replaced in _changes_during_sessions(patients):
        # The earliest change holds the starting value.
        starting[session] = replaced | starting.get(session, {})

    if not starting:
        return history

    schema = {"patient_id": pl.String(), "started_at": clock.INSTANT}
    schema |= {code: history.sessions.schema[code] for code in ADJUSTABLE}
    rows = [dict(zip(SESSION_KEY, session, strict=True)) | values for session, values in starting.items()]

    # `update` leaves a column alone where the new value is null.
    sessions = history.sessions.update(pl.DataFrame(rows, schema=schema), on=SESSION_KEY)
    return replace(history, sessions=sessions)


def _changes_during_sessions(
    patients: QuerySet[Patient],
) -> Iterator[tuple[tuple[str, datetime], StartingValues]]:
    """Each change, oldest first, as its session's key and the values that it replaced."""
    session = Session.objects.filter(pk=OuterRef("record_id"))
    corrections = (
        Correction.objects.filter(
            patient__in=patients,
            kind="sessions",
            action=Correction.Action.CORRECTED,
            undone=False,
            old__has_any_keys=ADJUSTABLE,
        )
        .annotate(
            started_at=Subquery(session.values("started_at")),
            ended_at=Subquery(session.values("ended_at")),
            weight_kg=Subquery(session.values("pre_weight_kg")),
        )
        .exclude(started_at=None)
        .order_by("at", "pk")
        .values("patient__identifier", "started_at", "ended_at", "weight_kg", "at", "reason", "old")
    )

    for change in corrections:
        started_at = change["started_at"]
        ended_at = change["ended_at"] or started_at + LONGEST_OPEN_SESSION
        # The end is charted afterwards, and may be put before the last change of plan.
        was_running = change["at"] <= ended_at or change["reason"] == PLAN_CHANGED

        if was_running and change["at"] > started_at + SETTING_UP:
            replaced = {
                code: value
                for code, value in change["old"].items()
                if code in ADJUSTABLE and value is not None and not _is_slip(code, value, change["weight_kg"])
            }
            yield (change["patient__identifier"], started_at), replaced


def _is_slip(code: str, value: float, weight_kg: float | None) -> bool:
    if code == "uf_goal_ml":
        return weight_kg is not None and value > 1000 * MAX_GOAL_SHARE * weight_kg
    return code == "planned_minutes" and value < MIN_PLANNED_MINUTES
