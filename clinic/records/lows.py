"""Raises an alert for each measured low, in the transaction that stores it, with no model and no worker.

A low is a cuff reading or a pre-dialysis pressure under the session's limit. Files hold history, and so does
a session that is over, so neither raises one. An alert follows its pressure through any correction.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Exists, F, OuterRef, Q
from django.utils import timezone

from clinic.models import Alert, Patient, Reading, Session
from clinic.models.alerts import WATCHED_OUTSIDE_A_SESSION
from predictors.dialysis.session_span import LONGEST_SESSION
from predictors.hypotension.definitions import LIMIT_AFTER_HIGH_START, low_limit_for

# A pre-dialysis pressure is often copied from a machine's reading this near the start.
COPIED_WITHIN = timedelta(minutes=30)


class Pressure(NamedTuple):
    patient: Patient
    at: datetime
    sbp: float
    dbp: float | None
    # The session that covers it.
    session: Session | None

    @property
    def limit(self) -> float:
        session, unit = self.session, self.patient.unit
        day = (session.started_at if session else self.at).astimezone(unit.zone).date()
        pre_sbp = session.pre_sbp if session else None
        return low_limit_for(self.patient.age_on(day), pre_sbp, unit.nadir_limit)

    @property
    def is_low(self) -> bool:
        return self.sbp < self.limit

    @property
    def alert_fields(self) -> dict[str, float | None]:
        return {"sbp": self.sbp, "dbp": self.dbp, "low_limit": self.limit, "withdrawn_at": None}

    def is_current(self, now: datetime) -> bool:
        """Whether the patient may still be at the chair."""
        if self.session:
            return self.session.span.closed_at > now
        return self.at > now - WATCHED_OUTSIDE_A_SESSION


def raise_alerts(patient_pks: Collection[int]) -> None:
    """Give each of these patients' current lows an alert, where it has none. The caller holds their lock."""
    now = timezone.now()
    lows = {
        (pressure.patient.pk, pressure.at): pressure
        for pressure in _possible_lows(patient_pks, now - LONGEST_SESSION)
        if pressure.is_low and pressure.is_current(now) and not pressure.patient.has_died
    }
    if not lows:
        return

    raised = Alert.objects.filter(
        patient__in={patient_pk for patient_pk, _ in lows},
        cause=Alert.Cause.LOW,
        at__gt=now - LONGEST_SESSION,
    )
    for alert in raised:
        low = lows.pop((alert.patient_id, alert.at), None)
        # A low that was removed, and has been entered again.
        if low and alert.withdrawn_at:
            raised.filter(pk=alert.pk).update(raised_at=now, **low.alert_fields)

    Alert.objects.bulk_create(
        Alert(patient=low.patient, cause=Alert.Cause.LOW, at=low.at, **low.alert_fields)
        for low in lows.values()
    )


def follow_reading(before: Reading, after: Reading | None) -> None:
    """Keep a low's alert in step with a reading that was corrected or removed."""
    if after:
        _move(before.patient, before.measured_at, after.measured_at)
    _review(before.patient, Q(at__in={before.measured_at, (after or before).measured_at}))


def follow_session(before: Session, after: Session) -> None:
    """The same for a session, whose pre-dialysis pressure may be a low, and sets the limit for the others."""
    reading_at_start = after.patient.readings.filter(measured_at=before.started_at, sbp__isnull=False)
    if before.started_at != after.started_at and not reading_at_start.exists():
        _move(after.patient, before.started_at, after.started_at)
    if (before.pre_sbp, before.pre_dbp) != (after.pre_sbp, after.pre_dbp):
        _review(after.patient, Q(at__range=after.span.covered))


def _move(patient: Patient, old: datetime, new: datetime) -> None:
    """A low that was only mistimed must not call staff a second time."""
    lows = patient.alerts.filter(cause=Alert.Cause.LOW)
    if not lows.filter(at=new).exists():
        lows.filter(at=old).update(at=new)


def _review(patient: Patient, which: Q) -> None:
    """Withdraw those of these alerts whose pressure is not low, and give the others its values."""
    lows = patient.alerts.filter(which, cause=Alert.Cause.LOW, withdrawn_at=None)
    for alert in lows:
        pressures = _pressures(
            Reading.objects.filter(patient=patient, measured_at=alert.at),
            Session.objects.filter(patient=patient, started_at=alert.at),
        )
        low = next((pressure for pressure in pressures if pressure.is_low), None)
        changes = low.alert_fields if low else {"withdrawn_at": timezone.now()}
        lows.filter(pk=alert.pk).update(**changes)


def _possible_lows(patient_pks: Collection[int], since: datetime) -> Iterator[Pressure]:
    """The typed and fed pressures that some limit makes low. Most writes have none, and cost two queries."""

    def may_be_low(systolic: str) -> Q:
        under = f"{systolic}__lt"
        under_a_limit = Q((under, LIMIT_AFTER_HIGH_START)) | Q((under, F("patient__unit__nadir_limit")))
        return under_a_limit & Q((f"{systolic}__isnull", False), patient__in=patient_pks, upload=None)

    readings = Reading.objects.filter(may_be_low("sbp"), measured_at__gt=since)
    start = OuterRef("started_at")
    told_already = Alert.objects.filter(
        patient=OuterRef("patient"),
        at__range=(start - COPIED_WITHIN, start + COPIED_WITHIN),
        sbp=OuterRef("pre_sbp"),
        withdrawn_at=None,
    )
    sessions = Session.objects.filter(may_be_low("pre_sbp"), ~Exists(told_already), started_at__gt=since)
    return _pressures(readings.select_related("patient__unit"), sessions.select_related("patient__unit"))


def _pressures(readings: Iterable[Reading], sessions: Iterable[Session]) -> Iterator[Pressure]:
    """The sessions' pre-dialysis pressures, and then the readings', each with its session."""
    for session in sessions:
        if session.pre_sbp is not None:
            yield Pressure(session.patient, session.started_at, session.pre_sbp, session.pre_dbp, session)

    readings = list(readings)
    nearby = _sessions_near(readings)
    for reading in readings:
        at = reading.measured_at
        covering = next((each for each in nearby[reading.patient_id] if each.span.covers(at)), None)
        if reading.sbp is not None:
            yield Pressure(reading.patient, at, reading.sbp, reading.dbp, covering)


def _sessions_near(readings: list[Reading]) -> dict[int, list[Session]]:
    """By patient, the sessions that could cover these readings."""
    by_patient = defaultdict(list)
    if times := [reading.measured_at for reading in readings]:
        nearby = Session.objects.with_spans().filter(
            patient__in={reading.patient_id for reading in readings},
            started_at__range=(min(times) - LONGEST_SESSION, max(times)),
        )
        for session in nearby:
            by_patient[session.patient_id].append(session)
    return by_patient
