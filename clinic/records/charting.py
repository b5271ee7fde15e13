"""What staff chart at the chair: the opening of a session, symptoms, actions and missed sessions."""

from collections.abc import Mapping
from datetime import date, datetime

from django.db import transaction
from django.utils import timezone

from clinic.accounts import audit
from clinic.accounts.actors import Actor, author_of
from clinic.models import MissedSession, Patient, Schedule, Session, SessionEvent
from clinic.records.corrections import finish_write
from clinic.records.kind import Value
from clinic.records.registry import kind_of
from clinic.records.rules import CLOCK_ERROR
from clinic.records.single import Conflict, Invalid, Saved, add, locked
from predictors import clock
from predictors.dialysis.session_span import LONGEST_OPEN_SESSION, LONGEST_SESSION


@transaction.atomic
def open_session(patient: Patient, values: Mapping[str, Value], actor: Actor) -> Saved[Session]:
    """Add a session, unless another is open near its start: two people at a chair must not each open one."""
    _, patient = locked(patient, actor)
    saved = add("sessions", {"patient_id": patient.identifier, **values}, actor, patient.unit)
    if saved.status == "new" and not saved.record.chair:
        _take_todays_chair(saved.record, patient)

    start = saved.record.started_at
    nearby = (start - LONGEST_OPEN_SESSION, start + LONGEST_OPEN_SESSION)
    still_open = patient.sessions.filter(ended_at=None, started_at__range=nearby).exclude(started_at=start)
    if other := still_open.first():
        since = other.started_at.astimezone(patient.unit.zone)
        raise Conflict(other, ("started_at", f"The session of {since:%H:%M} is still open. Close it first."))

    if patient.has_died and saved.record.span.is_running(timezone.now()):
        saved.questions.append(
            "The patient is recorded as having died, so this session will not be on the live board, and will "
            "raise no alert."
        )
    return saved


def _take_todays_chair(session: Session, patient: Patient) -> None:
    """An earlier day's session gets no chair, since the patient's may have changed since."""
    day, schedule = patient.unit.today(), Schedule.objects.filter(patient=patient).first()
    if schedule and session.started_at.astimezone(patient.unit.zone).date() >= day:
        session.chair = schedule.chair_on(day)
        session.save(update_fields=["chair"])


@transaction.atomic
def seat_for_today(patient: Patient, chair: str, actor: Actor) -> None:
    """Give the chair that a session opened today will take. The patient's usual chair stays as it is."""
    _, patient = locked(patient, actor)
    seat = {"day_chair": chair, "day_chair_on": patient.unit.today()}
    Schedule.objects.update_or_create(patient=patient, defaults=seat)
    audit.record(actor, audit.Action.CHANGE, "Chair for the day", [patient])


@transaction.atomic
def note_event(session: Session, at: datetime, event: str, note: str, actor: Actor) -> SessionEvent:
    """Chart a symptom, an action or a note. Charting the same one again changes nothing."""
    session, patient = locked(session, actor)
    if at > timezone.now() + CLOCK_ERROR:
        raise Invalid(("at", "This time is in the future."))
    if not session.started_at <= at <= session.started_at + LONGEST_SESSION:
        raise Invalid(("at", "This time is outside the session."))

    entry, created = session.events.get_or_create(
        at=at, event=event, defaults={"patient": patient, "note": note, "author": author_of(actor)}
    )
    if created:
        finish_write(kind_of(entry), [patient.pk], actor, "added")
    elif note and note != entry.note:
        raise Conflict(entry, ("at", "This is already charted for that minute, with another note."))
    return entry


@transaction.atomic
def note_missed_session(patient: Patient, day: date, reason: str, actor: Actor) -> MissedSession:
    """Record that the patient did not come on a day."""
    _, patient = locked(patient, actor)
    if day > patient.unit.today():
        raise Invalid(("date", "This date is in the future."))
    if patient.sessions.filter(started_at__range=clock.day_span(day, patient.unit.time_zone)).exists():
        raise Invalid(("date", "The patient has a session on this day."))

    missed, created = patient.missed_sessions.get_or_create(
        date=day, defaults={"reason": reason, "author": author_of(actor)}
    )
    if created:
        finish_write(kind_of(missed), [patient.pk], actor, "added")
    elif reason != missed.reason:
        raise Conflict(missed, ("date", "This day is already marked as missed."))
    return missed
