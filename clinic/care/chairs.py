"""Every running session of a unit, with just enough of each to rank and count them."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import polars as pl
from django.db.models import OuterRef, QuerySet, Subquery

from clinic.frames import frame
from clinic.models import Alert, Patient, Reading, Session, Unit
from predictors import clock
from predictors.dialysis.age import age_in_years
from predictors.hypotension.definitions import low_limit
from predictors.hypotension.live_rules import HORIZON_MINUTES

# An estimate speaks of the next ten minutes, so after that it says nothing.
FRESH = timedelta(minutes=HORIZON_MINUTES)
# Three readings within this time are a feed, or a close watch, and another is due within `FRESH`.
FREQUENT = timedelta(minutes=15)
# The cuff is taken at least hourly, whatever else a machine sends.
CUFF_EVERY = timedelta(hours=1)
RECHECK_WITHIN = timedelta(minutes=5)
# A round takes a while. A ward that is always overdue would learn to ignore the word.
GRACE = timedelta(minutes=10)

_COLUMNS: dict[str, tuple[str, pl.DataType]] = {
    "session_id": ("pk", pl.Int64()),
    "patient_id": ("patient", pl.Int64()),
    "alert_id": ("alert_id", pl.Int64()),
    "started_at": ("started_at", clock.INSTANT),
    "pre_sbp": ("pre_sbp", pl.Float64()),
    "birth_date": ("patient__birth_date", pl.Date()),
    "last_reading_at": ("last_reading_at", clock.INSTANT),
    "last_reading_sbp": ("last_reading_sbp", pl.Float64()),
    "third_last_reading_at": ("third_last_reading_at", clock.INSTANT),
    "last_cuff_at": ("last_cuff_at", clock.INSTANT),
    "last_cuff_sbp": ("last_cuff_sbp", pl.Float64()),
}


class Chair(NamedTuple):
    session_id: int
    patient_id: int
    # The alert that is waiting to be acknowledged.
    alert_id: int | None
    last_reading_at: datetime | None
    is_low: bool
    # Whether it is time to take the pressure.
    is_due: bool
    # Whether the pressure is overdue, or a feed has gone silent.
    is_stale: bool


def chairs(patients: QuerySet[Patient], unit: Unit, now: datetime) -> list[Chair]:
    """The unit's chairs: first those that need someone, then by name, so that a tile keeps its place."""
    running = Session.objects.running(now).filter(patient__in=patients, patient__unit=unit)
    by_name = running.order_by("patient__sort_name", "patient")

    day = clock.local_date(pl.col("started_at"), unit.time_zone)
    limit = low_limit(age_in_years(pl.col("birth_date"), day), pl.col("pre_sbp"), unit.nadir_limit)
    is_low = (pl.col("last_cuff_sbp") < limit).fill_null(False)
    cuff_due_at = pl.coalesce("last_cuff_at", "started_at") + pl.when(is_low).then(RECHECK_WITHIN).otherwise(
        CUFF_EVERY
    )
    rows = frame(_with_latest_readings(by_name, now), _COLUMNS).with_columns(
        is_low=is_low,
        is_due=cuff_due_at <= now.astimezone(UTC),
        is_stale=pl.min_horizontal(cuff_due_at + GRACE, _silent_at()) < now.astimezone(UTC),
    )

    is_calm = pl.col("alert_id").is_null() & ~pl.col("is_low")
    ranked = rows.sort(is_calm, maintain_order=True)
    return [Chair(*row) for row in ranked.select(Chair._fields).iter_rows()]


def _with_latest_readings(sessions: QuerySet[Session], now: datetime) -> QuerySet[Session]:
    patient, started_at = OuterRef("patient"), OuterRef("started_at")
    readings = Reading.objects.filter(patient=patient, measured_at__gte=started_at, measured_at__lte=now)
    newest_first = readings.order_by("-measured_at")
    waiting = Alert.objects.waiting(now).filter(patient=patient, at__gte=started_at).order_by("-at")

    return sessions.annotate(
        last_reading_at=Subquery(newest_first.values("measured_at")[:1]),
        last_reading_sbp=Subquery(newest_first.values("sbp")[:1]),
        third_last_reading_at=Subquery(newest_first.values("measured_at")[2:3]),
        last_cuff_at=Subquery(newest_first.filter(sbp__isnull=False).values("measured_at")[:1]),
        last_cuff_sbp=Subquery(newest_first.filter(sbp__isnull=False).values("sbp")[:1]),
        alert_id=Subquery(waiting.values("pk")[:1]),
    )


def _silent_at() -> pl.Expr:
    last_at = pl.col("last_reading_at")
    is_from_machine = last_at.is_not_null() & pl.col("last_reading_sbp").is_null()
    is_frequent = last_at - pl.col("third_last_reading_at") <= FREQUENT

    return pl.when(is_from_machine | is_frequent).then(last_at + FRESH)
