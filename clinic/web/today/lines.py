"""What the shift list says of each patient. Weights and the plan come straight from the records, so they
are right even while the worker is down."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta

import polars as pl
from django.db.models import OuterRef, QuerySet, Subquery

from clinic.care.checks import Checks
from clinic.care.roster import Place
from clinic.care.session_figures import MEASUREMENTS, Rate, figures_of
from clinic.care.session_risk import risks_of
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
PLAN = ("started_at", "ended_at", "pre_sbp", "pre_dbp", "uf_goal_ml", *MEASUREMENTS)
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
    # The session's own values have been amended since.
    risk_is_outdated: bool = False
    hydration: Prediction | None = None
    gain_kg: float | None = None
    gain_percent: float | None = None
    dry_weight_step_kg: float | None = None
    rate: Rate | None = None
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
    for own_session in sessions.values():
        own_session.patient = patients[own_session.patient_id]
    dry_weights = {pk: patients[row.patient_id].dry_weight_kg for pk, row in sessions.items()}
    figures = figures_of(list(sessions.values()), dry_weights)
    risks = risks_of(list(sessions.values()), now, brief=True)
    estimates = Prediction.objects.current("hydration").filter(patient__in=keys if day == now.date() else [])
    hydration = {row.patient_id: row for row in estimates.defer("inputs", "reasons", "details")}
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
            if risk := risks.get(session.pk):
                line.risk, line.risk_is_outdated = risk.prediction, not risk.holds
            line.state = session.state_at(now)
            line.low_start = session.pre_sbp is not None and session.pre_sbp < limit
            line.risk_is_behind = line.state == "running" and patient.pk in behind
            own = figures[session.pk]
            line.gain_kg, line.gain_percent, line.rate = own.gain_kg, own.gain_percent, own.rate_at(now)
        # Yesterday's estimate, or one from before this session's weighing, is not today's.
        estimate = hydration.get(patient.pk)
        if estimate and day == now.date():
            since = session.started_at if session else now.replace(hour=0, minute=0, second=0, microsecond=0)
            line.hydration = estimate if estimate.at >= since else None
        found.append(line)
    return found


def _with_dry_weight(patients: QuerySet[Patient], day: date) -> QuerySet[Patient]:
    def in_force(on: date, field: str) -> Subquery:
        earlier = DryWeight.objects.filter(patient=OuterRef("pk"), set_on__lte=on)
        return Subquery(earlier.order_by("-set_on").values(field)[:1])

    return patients.annotate(
        dry_weight_kg=in_force(day, "dry_weight_kg"),
        dry_weight_on=in_force(day, "set_on"),
        dry_weight_before=in_force(day - JUST_CHANGED, "dry_weight_kg"),
    )
