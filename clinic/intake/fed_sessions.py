"""Opens and closes sessions from the machines' readings, in a unit that has turned that on.

A *treatment reading* shows blood flowing or, if it has no flow, ultrafiltration. The feed changes only the
sessions that it opened, and only those of their times that no person has set. Silence may be the network's, so it
closes a session late, and opens it again if the treatment turns out to have gone on.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime, timedelta

import polars as pl
from django.db import transaction
from django.db.models import Max, Q, QuerySet

from clinic import records
from clinic.accounts.actors import SYSTEM, Actor
from clinic.models import Patient, Session, Unit
from clinic.records.kind import Value
from clinic.records.locking import lock
from predictors.dialysis.session_span import LONGEST_OPEN_SESSION, LONGEST_SESSION
from predictors.dialysis.ultrafiltration import USUAL_MINUTES
from predictors.schema.kinds import CLOSING_COLUMNS

# Treatment this soon before or after one of the feed's sessions is part of it.
LONGEST_GAP = timedelta(hours=4)
# A pump that is reported as stopped for this long has finished. A shorter stop is an alarm, or a new needle.
STOPPED_FOR = timedelta(minutes=15)
# With no such report, the session's time must be up, and nothing heard or charted for this long.
SILENT_FOR = timedelta(minutes=30)
# The last cuff reading between these times around the start is the pre-dialysis pressure.
PRE_DIALYSIS = (timedelta(minutes=-30), timedelta(minutes=5))
# A machine that has already removed this much was first heard from in mid-session.
UNDER_WAY_ML = 200

REASON = "From the machine feed"
# A machine may go on reporting the rate that was set after its pump has stopped.
IS_TREATMENT = Q(blood_flow__gt=0) | Q(blood_flow=None, uf_rate__gt=0)


# Opening


def open_for(readings: pl.DataFrame, actor: Actor, unit: Unit) -> None:
    """Give the treatment readings of a batch a session, before they are stored."""
    treating = readings.filter(pl.coalesce("blood_flow", "uf_rate") > 0)
    if treating.is_empty():
        return

    # Nearly every reading already has its session, and is not checked twice.
    sessionless = _outside_sessions(treating, unit)
    if sessionless.is_empty():
        return

    sound = records.check("readings", sessionless, actor, unit).pending
    for patient_pk, times in sound.group_by("patient").agg(pl.col("measured_at").sort()).iter_rows():
        with transaction.atomic():
            lock([patient_pk])
            _cover(Patient.objects.select_related("unit").get(pk=patient_pk), times)


def _outside_sessions(readings: pl.DataFrame, unit: Unit) -> pl.DataFrame:
    spans: dict[str, list[Session]] = {identifier: [] for identifier in readings["patient_id"]}
    nearby = Session.objects.with_spans().filter(
        _started_near(readings["measured_at"].to_list()), patient__unit=unit, patient__identifier__in=spans
    )
    for session in nearby.select_related("patient"):
        spans[session.patient.identifier].append(session)

    rows = readings.select("patient_id", "measured_at").iter_rows()
    return readings.filter([not any(each.span.covers(at) for each in spans[who]) for who, at in rows])


def _started_near(times: Sequence[datetime]) -> Q:
    return Q(started_at__range=(min(times) - LONGEST_SESSION, max(times) + LONGEST_OPEN_SESSION))


def _cover(patient: Patient, times: Sequence[datetime]) -> None:
    """Open a session for these treatment readings, in order of time, or widen one of the feed's."""
    if patient.has_died:
        return

    def nearby() -> list[Session]:
        return list(patient.sessions.with_spans().filter(_started_near(times)))

    sessions, left_to_staff = nearby(), set()
    for at in times:
        if any(session.span.covers(at) for session in sessions):
            continue

        neighbour = next((session for session in sessions if _is_beside(session, at)), None)
        if neighbour and neighbour.pk in left_to_staff:
            continue

        # A session that the writer refuses must not cost the batch its readings.
        with suppress(records.Invalid):
            if neighbour is None:
                _open(patient, at)
            elif not _widen(neighbour, at):
                left_to_staff.add(neighbour.pk)
        sessions = nearby()


def _is_beside(session: Session, at: datetime) -> bool:
    """Whether treatment at that time may be the same treatment, so that the feed opens no other session."""
    last_end = session.ended_at + LONGEST_GAP if session.ended_at else session.started_at
    return (
        session.started_at - LONGEST_OPEN_SESSION
        <= at
        <= max(session.started_at + LONGEST_OPEN_SESSION, last_end)
    )


def _open(patient: Patient, at: datetime) -> None:
    saved = records.open_session(patient, {"started_at": _minute_of(at)}, SYSTEM)
    Session.objects.filter(pk=saved.record.pk).update(opened_by_feed=True)


def _widen(session: Session, at: datetime) -> bool:
    """Take in a reading that came late, or after a gap. False where that is not the feed's to do."""
    if not session.opened_by_feed:
        return False

    changes: dict[str, Value]
    if at < session.started_at:
        if session.started_at - at > LONGEST_GAP or _is_set_by_staff(session, ["started_at"]):
            return False
        changes = {"started_at": _minute_of(at)}
    else:
        is_same_treatment = session.ended_at is not None and at - session.ended_at <= LONGEST_GAP
        if not is_same_treatment or _is_set_by_staff(session, CLOSING_COLUMNS):
            return False
        if at > session.started_at + LONGEST_OPEN_SESSION:
            return False
        changes = {"ended_at": None, "uf_removed_ml": None}

    records.correct(session, changes, SYSTEM, REASON)
    return True


def add_pre_dialysis_pressures(stored: pl.DataFrame) -> None:
    """Give each of the feed's sessions that began around these readings its first pressure, if it has none."""
    if stored.is_empty():
        return

    first, last = stored.select(first=pl.col("measured_at").min(), last=pl.col("measured_at").max()).row(0)
    earliest, latest = PRE_DIALYSIS
    wanting = Session.objects.filter(
        opened_by_feed=True,
        pre_sbp=None,
        patient__in=stored["patient"].unique().to_list(),
        started_at__range=(first - latest, last - earliest),
    )

    for pk in wanting.values_list("pk", flat=True):
        with transaction.atomic():
            session = _locked(wanting, pk)
            if session and (pressure := _pre_dialysis_pressure(session)):
                with suppress(records.Invalid):
                    records.correct(session, pressure, SYSTEM, REASON)


def _pre_dialysis_pressure(session: Session) -> dict[str, Value]:
    start, (earliest, latest) = session.started_at, PRE_DIALYSIS
    around_start = session.patient.readings.filter(measured_at__range=(start + earliest, start + latest))
    if around_start.filter(measured_at__gte=start, uf_volume__gt=UNDER_WAY_ML).exists():
        return {}

    cuff = around_start.filter(sbp__isnull=False).order_by("measured_at").last()
    return {"pre_sbp": cuff.sbp, "pre_dbp": cuff.dbp, "pre_pulse": cuff.pulse} if cuff else {}


# Closing


def close_finished(now: datetime) -> None:
    """Close each of the feed's sessions whose treatment is over. Any process may call it at any time."""
    still_open = Session.objects.filter(
        opened_by_feed=True, ended_at=None, patient__unit__feed_opens_sessions=True
    )

    # Each is judged first with no lock, since nearly all are still running.
    for candidate in still_open.select_related("patient").with_neighbours():
        if not _closing_values(candidate, now):
            continue

        with transaction.atomic(), suppress(records.Invalid):
            session = _locked(still_open, candidate.pk)
            if session and (values := _closing_values(session, now)):
                records.correct(session, values, SYSTEM, REASON)


def _closing_values(session: Session, now: datetime) -> dict[str, Value]:
    """Its end and the fluid removed, or nothing while the treatment may be going on."""
    readings = session.patient.readings.filter(measured_at__range=session.span.covered)
    heard = readings.aggregate(
        treatment=Max("measured_at", filter=IS_TREATMENT, default=session.started_at),
        stopped=Max("measured_at", filter=Q(blood_flow=0), default=session.started_at),
        cuff=Max("measured_at", filter=Q(sbp__isnull=False), default=session.started_at),
        removed_ml=Max("uf_volume"),
    )

    # A pressure taken while the patient was coming off, or charted in a network cut, stays in the session.
    last_seen = max(heard["treatment"], heard["cuff"])
    has_stopped = heard["stopped"] - heard["treatment"] >= STOPPED_FOR
    if not has_stopped and (now - last_seen < SILENT_FOR or now < _due_off(session)):
        return {}
    # A person who took the end away, or has begun to close the session, will close it.
    if _is_set_by_staff(session, CLOSING_COLUMNS):
        return {}

    ended_at = max(_minute_of(last_seen), session.started_at + timedelta(minutes=1))
    return {"ended_at": ended_at, "uf_removed_ml": heard["removed_ml"]}


def _due_off(session: Session) -> datetime:
    earlier = session.patient.sessions.filter(
        started_at__lt=session.started_at, planned_minutes__isnull=False
    )
    usual = earlier.order_by("-started_at").values_list("planned_minutes", flat=True)
    return session.started_at + timedelta(minutes=session.planned_minutes or usual.first() or USUAL_MINUTES)


def _is_set_by_staff(session: Session, columns: Collection[str]) -> bool:
    """Whether a person has entered or changed any of these, by hand or in a file."""
    changes = session.patient.corrections.filter(kind="sessions", record_id=session.pk, undone=False)
    by_staff = changes.filter(Q(author__isnull=False) | Q(upload__isnull=False))
    return by_staff.filter(new__has_any_keys=list(columns)).exists()


def _locked(sessions: QuerySet[Session], pk: int) -> Session | None:
    """The session as it is under its patient's lock, if it is still one of these."""
    lock(list(sessions.filter(pk=pk).values_list("patient", flat=True)))
    return sessions.filter(pk=pk).first()


def _minute_of(at: datetime) -> datetime:
    return at.replace(second=0, microsecond=0)
