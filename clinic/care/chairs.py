"""A unit's running sessions: where each is, its latest pressure, and whether another is due."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import OuterRef, QuerySet, Subquery

from clinic.models import Patient, Reading, Session, Unit
from clinic.models.alerts import RECHECK_WITHIN

# The cuff is taken at least hourly, whatever else a machine sends.
CUFF_EVERY = timedelta(hours=1)
# A round takes a while. A ward that is always overdue would learn to ignore the word.
GRACE = timedelta(minutes=10)
# Three readings within this time are a feed, or a close watch, which should not then fall silent.
FREQUENT = timedelta(minutes=15)
SILENT_AFTER = timedelta(minutes=10)


class Pressure(NamedTuple):
    at: datetime
    sbp: float
    dbp: float | None

    @property
    def text(self) -> str:
        return f"{self.sbp:.0f}/{self.dbp:.0f}" if self.dbp else f"{self.sbp:.0f}"


@dataclass(frozen=True)
class Chair:
    """A running session, as it stands at `now`."""

    session: Session
    # As the unit names it, such as "4" or "B2". Empty where nobody has said.
    label: str
    # The latest cuff reading or, until there is one, the pre-dialysis pressure.
    pressure: Pressure | None
    age: int
    low_limit: float
    # When a feed last sent anything. None for a chair that is charted by hand.
    last_fed_at: datetime | None
    now: datetime

    @property
    def patient(self) -> Patient:
        return self.session.patient

    @property
    def is_low(self) -> bool:
        return self.pressure is not None and self.pressure.sbp < self.low_limit

    @property
    def last_measured_at(self) -> datetime:
        return self.pressure.at if self.pressure else self.session.started_at

    @property
    def due_at(self) -> datetime:
        """When the pressure is next to be taken."""
        return self.last_measured_at + (RECHECK_WITHIN if self.is_low else CUFF_EVERY)

    @property
    def is_due(self) -> bool:
        return self.due_at <= self.now

    @property
    def is_overdue(self) -> bool:
        return self.due_at + GRACE < self.now

    @property
    def is_silent(self) -> bool:
        return self.last_fed_at is not None and self.last_fed_at + SILENT_AFTER < self.now

    @property
    def minutes_unmeasured(self) -> int:
        return self._minutes_since(self.last_measured_at)

    @property
    def minutes_silent(self) -> int:
        return self._minutes_since(self.last_fed_at or self.now)

    def _minutes_since(self, at: datetime) -> int:
        return max((self.now - at) // timedelta(minutes=1), 0)


def chairs(patients: QuerySet[Patient], unit: Unit, now: datetime) -> list[Chair]:
    """The unit's running sessions, in the order that they started. It takes one query."""
    running = Session.objects.running(now).filter(patient__in=patients, patient__unit=unit)

    # A reading from a fast clock is the latest that is known, so it counts before its time has come.
    readings = Reading.objects.filter(patient=OuterRef("patient"), measured_at__gte=OuterRef("started_at"))
    newest_first = readings.order_by("-measured_at")
    cuffs = newest_first.filter(sbp__isnull=False)

    sessions = (
        running.with_spans()
        .select_related("patient__schedule")
        .annotate(
            cuff_at=Subquery(cuffs.values("measured_at")[:1]),
            cuff_sbp=Subquery(cuffs.values("sbp")[:1]),
            cuff_dbp=Subquery(cuffs.values("dbp")[:1]),
            last_at=Subquery(newest_first.values("measured_at")[:1]),
            third_last_at=Subquery(newest_first.values("measured_at")[2:3]),
        )
    )

    found = []
    for session in sessions.order_by("started_at", "pk"):
        pressure = None
        if session.cuff_at:
            pressure = Pressure(session.cuff_at, session.cuff_sbp, session.cuff_dbp)
        elif session.pre_sbp:
            pressure = Pressure(session.started_at, session.pre_sbp, session.pre_dbp)

        is_from_machine = session.last_at != session.cuff_at
        is_frequent = session.third_last_at and session.last_at - session.third_last_at <= FREQUENT
        last_fed_at = session.last_at if is_from_machine or is_frequent else None

        found.append(_chair(session, unit, pressure, last_fed_at, now))
    return found


def in_natural_order(label: str) -> list[str | int]:
    """A key that puts chair B2 before B10."""
    parts = re.split("([0-9]+)", label.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


def _chair(
    session: Session, unit: Unit, pressure: Pressure | None, last_fed_at: datetime | None, now: datetime
) -> Chair:
    session.patient.unit = unit
    day = session.started_at.astimezone(unit.zone).date()

    schedule = getattr(session.patient, "schedule", None)
    label = session.chair or (schedule.chair_on(day) if schedule else "")
    return Chair(session, label, pressure, session.age, session.low_limit, last_fed_at, now)
