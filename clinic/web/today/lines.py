"""What the shift list says of each patient. Weights and the plan come straight from the records, so they
are right even while the worker is down."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from types import SimpleNamespace
from typing import Any

import polars as pl
from django.db.models import OuterRef, QuerySet, Subquery

from clinic.care.checks import Checks
from clinic.care.roster import Place
from clinic.care.sessions import Treatment
from clinic.models import DryWeight, Patient, Prediction, Session, Stale, Summary, Unit
from predictors.dialysis.age import age_in_years
from predictors.hypotension.definitions import nadir_limit

# A new dry weight stays marked until every shift's staff have met it.
JUST_CHANGED = timedelta(days=7)

PARTICULARS = (
    "identifier",
    "family_name",
    "given_name",
    "birth_date",
    "birth_date_precision",
    "unit",
    "left_on",
)
PLAN = ("started_at", "ended_at", "pre_weight_kg", "pre_sbp", "pre_dbp", "uf_goal_ml", "planned_minutes")
HISTORY = ("cuff_sessions", "nadir_sessions", "baseline_sessions", "fall_sessions")


@dataclass
class Line:
    place: Place
    patient: Patient
    summary: Summary | None
    session: Session | None
    state: str = ""
    low_start: bool = False
    risk: Prediction | None = None
    # The records have changed since the risk was worked out.
    risk_is_behind: bool = False
    hydration: Prediction | None = None
    gain_kg: float | None = None
    gain_percent: float | None = None
    dry_weight_step_kg: float | None = None
    goal_ml: float | None = None
    rate: dict[str, Any] | None = None
    due: tuple[tuple[str, date | None], ...] = ()


def of(places: list[Place], unit: Unit, day: date, now: datetime) -> list[Line]:
    if not places:
        return []
    keys = [place.patient for place in places]
    patients = _with_dry_weight(Patient.objects.filter(pk__in=keys).only(*PARTICULARS), day).in_bulk()
    summaries = Summary.objects.only(*HISTORY, "last_bcm_on", "last_labs_on").in_bulk(keys)
    sessions = (
        Session.objects.only("patient", *PLAN)
        .with_neighbours()
        .in_bulk([place.session for place in places if place.session])
    )
    predictions = _predictions(keys, [session.started_at for session in sessions.values()], day < now.date())
    risks = {(row.patient_id, row.at): row for row in predictions if row.family == "idh-pre"}
    hydration = {row.patient_id: row for row in predictions if row.family == "hydration"}
    behind = set(
        Stale.objects.filter(patient__in=keys, topic="idh-pre").values_list("patient", flat=True).distinct()
    )
    checks = Checks.of(unit) if day >= now.date() else None
    born = pl.DataFrame({"on": [patients[key].birth_date for key in keys]}, {"on": pl.Date})
    limits = born.select(nadir_limit(age_in_years(pl.col("on"), pl.lit(day)), unit.nadir_limit)).to_series()

    found = []
    for place, limit in zip(places, limits, strict=True):
        patient, session = patients[place.patient], sessions.get(place.session)
        patient.unit = unit
        line = Line(place, patient, summaries.get(patient.pk), session)
        if patient.dry_weight_before is not None:
            line.dry_weight_step_kg = round(patient.dry_weight_kg - patient.dry_weight_before, 2)
        if checks:
            line.due = checks.due(line.summary, day)
        if session:
            line.risk = risks.get((patient.pk, session.started_at))
            session.patient = patient
            line.state = session.state_at(now)
            line.low_start = session.pre_sbp is not None and session.pre_sbp < limit
            line.risk_is_behind = line.state == "running" and patient.pk in behind
            _add_plan(line, session)
        # Yesterday's estimate, or one from before this session's weighing, is not today's.
        estimate = hydration.get(patient.pk)
        if estimate and day == now.date():
            since = session.started_at if session else now.replace(hour=0, minute=0, second=0, microsecond=0)
            line.hydration = estimate if estimate.at >= since else None
        found.append(line)
    return found


def _predictions(keys: list[int], starts: list[datetime], is_past: bool) -> QuerySet[Prediction]:
    """For a past day, every risk given for its sessions, the last word last."""
    theirs = Prediction.objects.filter(patient__in=keys).only(
        "patient", "family", "at", "value", "refusal", "quantities"
    )
    if is_past:
        return theirs.filter(family="idh-pre", at__in=starts).order_by("pk")
    return theirs.filter(family__in=["idh-pre", "hydration"], is_current=True)


def _add_plan(line: Line, session: Session) -> None:
    pre, dry = session.pre_weight_kg, line.patient.dry_weight_kg
    # Stand-ins with the few values needed, since a model instance for each is slow.
    previous: Any = SimpleNamespace(
        started_at=session.last_started_at, post_weight_kg=session.last_post_weight_kg
    )
    prescribed: Any = dry and SimpleNamespace(dry_weight_kg=dry)
    treatment = Treatment(session, line.patient, previous.started_at and previous, prescribed, [], [])
    if (gain := treatment.gain_kg) is not None and (weight := treatment.reference_kg):
        line.gain_kg, line.gain_percent = gain, 100 * gain / weight
    line.goal_ml = session.uf_goal_ml
    if line.goal_ml is None and pre and dry:
        line.goal_ml = max(0, round(1000 * (pre - dry)))
    line.rate = treatment.rate(line.goal_ml, session.planned_minutes)


def _with_dry_weight(patients: QuerySet[Patient], day: date) -> QuerySet[Patient]:
    def in_force(on: date, field: str) -> Subquery:
        earlier = DryWeight.objects.filter(patient=OuterRef("pk"), set_on__lte=on)
        return Subquery(earlier.order_by("-set_on").values(field)[:1])

    return patients.annotate(
        dry_weight_kg=in_force(day, "dry_weight_kg"),
        dry_weight_on=in_force(day, "set_on"),
        dry_weight_before=in_force(day - JUST_CHANGED, "dry_weight_kg"),
    )
