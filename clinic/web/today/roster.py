"""Who is on each shift of a day, and in what order. It reads only a few numbers a patient."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

from django.db.models import Q, QuerySet
from django.db.models.functions import Coalesce, Substr

from clinic.models import MissedSession, Patient, Prediction, Session, Shift, Unit
from predictors.hypotension.labels import LONGEST_OPEN_SESSION

# A predicted risk of a low systolic from which a patient is marked for closer watch.
WATCH_RISK = 0.2


@dataclass(slots=True)
class Place:
    patient: int
    # The shares of recent sessions with a low systolic and with a fall, until a prediction replaces them.
    nadir: float | None
    fall: float | None
    session: int | None = None
    started_at: datetime | None = None
    missed: bool = False
    prediction: int | None = None
    watch: bool = False


def of_day(patients: QuerySet[Patient], unit: Unit, day: date, now: datetime) -> dict[Shift, list[Place]]:
    """Charted sessions, and from today on the patients whose schedule says that they are coming."""
    shifts: dict[Shift, list[Place]] = {shift: [] for shift in Shift}
    begins = datetime.combine(day, time(), unit.zone)
    sessions = Session.objects.filter(patient__in=patients, started_at__lt=begins + timedelta(days=1))
    if day == now.date():
        # Last night's patients stay on the morning's list for as long as they are on the machine.
        running = Q(ended_at=None) | Q(ended_at__gt=now)
        sessions = sessions.filter(
            Q(started_at__gte=begins) | running, started_at__gte=min(begins, now - LONGEST_OPEN_SESSION)
        )
    else:
        sessions = sessions.filter(started_at__gte=begins)
    came = set()
    shares = "patient__summary__nadir_share", "patient__summary__fall_share"
    for *figures, started_at in sessions.values_list("patient", *shares, "pk", "started_at"):
        place = Place(*figures, started_at)
        if started_at < begins:
            shifts[Shift.MORNING].append(place)
        else:
            shifts[unit.shift_at(started_at.astimezone(begins.tzinfo).time())].append(place)
            came.add(place.patient)

    missed = set(
        MissedSession.objects.filter(patient__in=patients, date=day).values_list("patient", flat=True)
    )
    expected = Q(left_on=None, shift__in=Shift.values) if day >= now.date() else Q()
    listed = patients.annotate(
        shift=Substr(Coalesce("schedule__week", "summary__usual_week"), day.weekday() + 1, 1)
    ).filter(Q(pk__in=missed) | expected)
    for key, nadir, fall, shift in listed.values_list(
        "pk", "summary__nadir_share", "summary__fall_share", "shift"
    ):
        if key not in came:
            shifts.get(shift, shifts[Shift.MORNING]).append(Place(key, nadir, fall, missed=key in missed))
    return shifts


def shift_in_hand(shifts: dict[Shift, list[Place]], unit: Unit, day: date, now: datetime) -> Shift:
    """The shift by the clock or, where nobody is on it, the next that has anyone, else the last that had."""
    order = list(Shift)
    index = order.index(unit.shift_at(now.time())) if day == now.date() else 0
    return next((shift for shift in order[index:] + order[:index][::-1] if shifts[shift]), order[index])


def ranked(places: list[Place], unit: Unit, is_past: bool) -> list[Place]:
    """Closer watch first, then patients of whom nothing is known, since unknown is not low; then the rest."""
    for place in places:
        if is_past:
            place.nadir = place.fall = None
        place.watch = not place.missed and unit.is_frequent(place.nadir)

    # A prediction belongs to the session that began at its time, and to no other.
    charted = {(place.patient, place.started_at): place for place in places if place.started_at}
    starts = [started_at for _, started_at in charted]
    predictions = Prediction.objects.filter(family="idh-pre", patient__in=[key for key, _ in charted])
    if is_past and starts:
        predictions = predictions.filter(at__range=(min(starts), max(starts))).order_by("pk")
    else:
        predictions = predictions.filter(is_current=True)
    latest = {
        (patient, at): rest
        for patient, at, *rest in predictions.values_list("patient", "at", "pk", "quantities")
    }
    for key in latest.keys() & charted.keys():
        place = charted[key]
        place.prediction, quantities = latest[key]
        risks = {quantity["name"]: quantity["value"] for quantity in quantities}
        # A model refuses a session unlike any it knows, and then the patient's past is no guide either.
        place.nadir, place.fall = risks.get("nadir90", place.nadir) if risks else None, risks.get("fall20")
        place.watch |= risks.get("nadir90", 0) >= WATCH_RISK
    return sorted(places, key=_urgency)


def _urgency(place: Place) -> tuple[float, ...]:
    known = place.nadir is not None or place.fall is not None
    # To the per cent on show, so that the risk of a fall decides between patients who look alike.
    nadir = round(place.nadir or 0, 2)
    return place.missed, not place.watch, known, -nadir, -(place.fall or 0), place.patient
