"""Who has a row in the grid, and what it says of them. The queries are the same few however many they are."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.db.models import OuterRef, QuerySet, Subquery
from django.utils import timezone

from clinic.care.alerts import Call, calls
from clinic.care.chairs import chairs, in_natural_order
from clinic.care.goals import goal_to_dry_weight, held_to_caps
from clinic.care.prescriptions import StartingPoint, in_words, starting_points
from clinic.care.session_figures import Rate, SessionFigures, figures_of
from clinic.care.sessions import Cuff, cuffs_of
from clinic.models import Alert, DryWeight, Patient, Schedule, Session, Unit
from predictors import clock
from predictors.dialysis import ultrafiltration
from predictors.dialysis.session_span import LONGEST_SESSION
from predictors.schema.kinds import PRESCRIPTION
from predictors.schema.variables import VARIABLES

# A session keeps its row this long after its end, for the weight that is taken afterwards.
JUST_ENDED = timedelta(hours=2)
EARLIER_CUFFS_SHOWN = 3


@dataclass
class Row:
    patient: Patient
    now: datetime
    chair: str
    dry_weight_kg: float | None
    # The session in hand, and the one before it.
    session: Session | None
    last: Session | None

    # Filled in by `add_prescriptions`.
    start: StartingPoint = field(default_factory=StartingPoint)

    # These are filled in by `add_progress`.
    figures: SessionFigures | None = None
    cuffs: list[Cuff] = field(default_factory=list)
    is_due: bool = False
    call: Call | None = None

    shares_chair: bool = False

    @property
    def state(self) -> Session.State | None:
        return self.session.state_at(self.now) if self.session else None

    @property
    def rate(self) -> Rate | None:
        return self.figures.rate_at(self.now) if self.figures else None

    @property
    def latest_cuff(self) -> Cuff | None:
        return self.cuffs[-1] if self.cuffs else None

    @property
    def earlier_cuffs(self) -> list[Cuff]:
        return self.cuffs[-1 - EARLIER_CUFFS_SHOWN : -1]

    @property
    def unanswered_low(self) -> Alert | None:
        """The latest. Its answer stands for any before it."""
        lows = [alert for alert in self.call.waiting if alert.is_low] if self.call else []
        return lows[-1] if lows else None

    @property
    def planned_end(self) -> datetime | None:
        if self.session is None or self.session.planned_minutes is None:
            return None
        return self.session.started_at + timedelta(minutes=self.session.planned_minutes)

    @property
    def age(self) -> float:
        return self.patient.age_on(self.patient.unit.today())

    @property
    def washback_ml(self) -> float:
        return self.patient.unit.washback_for(self.age)

    @property
    def settings_to_take(self) -> list[str]:
        """The machine's settings that a new session will be given, in words, so that none is recorded unseen."""
        return [
            f"{VARIABLES[code].label.lower()} {in_words(code, value)}"
            for code, value in self.start.values.items()
            if code in PRESCRIPTION
        ]

    def goal_to_dry(self, weight_kg: float | None) -> float | None:
        if weight_kg is None or self.dry_weight_kg is None:
            return None
        return goal_to_dry_weight(weight_kg, self.dry_weight_kg, self.washback_ml)

    def goal_for(self, weight_kg: float | None, minutes: float | None) -> float | None:
        """The goal that reaches dry weight, or as much of it as the prescription allows."""
        goal_ml = self.goal_to_dry(weight_kg)
        if goal_ml is None or self.dry_weight_kg is None:
            return None
        return held_to_caps(goal_ml, self.start.caps, self.dry_weight_kg, self._or_usual(minutes))

    @property
    def short_of_dry_ml(self) -> float:
        """How much more than its goal the session would have to remove to reach dry weight."""
        if self.session is None or self.session.uf_goal_ml is None:
            return 0
        return max(0, (self.goal_to_dry(self.session.pre_weight_kg) or 0) - self.session.uf_goal_ml)

    def rate_under(self, goal_ml: float | None, minutes: float | None) -> Rate | None:
        """The rate of a plan that is not yet saved."""
        if goal_ml is None or self.dry_weight_kg is None:
            return None

        minutes = self._or_usual(minutes)
        value = ultrafiltration.rate(goal_ml, minutes, self.dry_weight_kg)
        flag = self.patient.unit.uf_limits.flag(value, minutes, self.age)
        return Rate(value, flag, goal_ml, minutes, is_planned=True)

    def _or_usual(self, minutes: float | None) -> float:
        return minutes or self.start.minutes or ultrafiltration.USUAL_MINUTES


def on_the_machine(patients: QuerySet[Patient], now: datetime) -> set[int]:
    return set(Session.objects.running(now).filter(patient__in=patients).values_list("patient", flat=True))


def just_ended(patients: QuerySet[Patient], now: datetime) -> set[int]:
    recent = Session.objects.filter(patient__in=patients, started_at__gt=now - LONGEST_SESSION - JUST_ENDED)
    return set(recent.filter(ended_at__range=(now - JUST_ENDED, now)).values_list("patient", flat=True))


def rows_of(patient_ids: Collection[int], unit: Unit, now: datetime) -> list[Row]:
    """A row for each patient, in the order of their chairs. Those with no chair follow, by name."""
    today = now.astimezone(unit.zone).date()
    newest_first = Session.objects.filter(patient=OuterRef("pk")).order_by("-started_at").values("pk")
    dry_weights = DryWeight.objects.in_force(today).filter(patient=OuterRef("pk")).values("dry_weight_kg")
    patients = list(
        Patient.objects.filter(pk__in=patient_ids)
        .select_related("schedule", "summary")
        .defer("summary__earlier", "summary__trail", "summary__fluid_course")
        .annotate(
            latest_id=Subquery(newest_first[:1]),
            previous_id=Subquery(newest_first[1:2]),
            dry_weight_kg=Subquery(dry_weights[:1]),
        )
        .order_by("sort_name", "pk")
    )

    session_ids = [pk for patient in patients for pk in (patient.latest_id, patient.previous_id) if pk]
    sessions = Session.objects.with_neighbours().select_related("author").in_bulk(session_ids)
    midnight = clock.start_of_day(today, unit.time_zone)

    rows = []
    for patient in patients:
        patient.unit = unit
        session, last = sessions.get(patient.latest_id), sessions.get(patient.previous_id)
        if session:
            session.patient = patient
            if not _is_in_hand(session, midnight, now):
                session, last = None, session

        schedule = getattr(patient, "schedule", None) or Schedule()
        chair = (session and session.chair) or schedule.chair_on(today)
        rows.append(Row(patient, now, chair, patient.dry_weight_kg, session, last))

    return sorted(rows, key=lambda row: (not row.chair, in_natural_order(row.chair)))


def row_of(patient: Patient) -> Row:
    """One patient's row as it is now, with all that a form rests on."""
    now = timezone.now()
    rows = rows_of([patient.pk], patient.unit, now)
    add_prescriptions(rows, patient.unit)
    return rows[0]


def _is_in_hand(session: Session, midnight: datetime, now: datetime) -> bool:
    """Today's session is, and last night's until a while after its end."""
    has_just_ended = session.ended_at is not None and session.ended_at >= now - JUST_ENDED
    return session.started_at >= midnight or session.is_unfinished_at(now) or has_just_ended


def mark_shared_chairs(rows: Sequence[Row]) -> None:
    """Mark those who are, or are about to be, in one chair with someone else."""
    seated = [row for row in rows if row.chair and row.state != Session.State.ENDED]
    sitters = Counter(row.chair.casefold() for row in seated)
    for row in seated:
        row.shares_chair = sitters[row.chair.casefold()] > 1


def add_prescriptions(rows: Sequence[Row], unit: Unit) -> None:
    midnight = clock.start_of_day(unit.today(), unit.time_zone)
    starts = starting_points([row.patient.pk for row in rows], before=midnight)
    for row in rows:
        row.start = starts[row.patient.pk]


def add_progress(rows: Sequence[Row], unit: Unit, now: datetime) -> None:
    """Add how each session is going: its rate, its pressures, its alerts, and whether a reading is due."""
    charted = {row.session.pk: row for row in rows if row.session}
    sessions = [row.session for row in rows if row.session]
    if not sessions:
        return

    figures = figures_of(sessions, {pk: row.dry_weight_kg for pk, row in charted.items()})
    cuffs = cuffs_of(sessions, unit)
    patients = Patient.objects.filter(pk__in=[session.patient_id for session in sessions])
    due = {chair.session.pk for chair in chairs(patients, unit, now) if chair.is_due}
    calling = {call.alert.patient_id: call for call in calls(patients, now)}

    for pk, row in charted.items():
        row.figures, row.cuffs = figures[pk], cuffs[pk]
        row.is_due, row.call = pk in due, calling.get(row.patient.pk)
