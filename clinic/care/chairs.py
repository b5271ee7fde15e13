"""Every running session of a unit, with just enough of each to rank and count them."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import polars as pl
from django.db.models import OuterRef, Q, QuerySet, Subquery

from clinic.frames import frame
from clinic.models import Alert, Patient, Reading, Session, Unit
from predictors import clock
from predictors.dialysis.age import age_in_years
from predictors.hypotension.definitions import nadir_limit
from predictors.hypotension.live_rules import HORIZON_MINUTES

# An estimate speaks of the next ten minutes, so after that it says nothing.
FRESH = timedelta(minutes=HORIZON_MINUTES)
# Three readings within this time are a feed, or a close watch, and another is due within `FRESH`.
FREQUENT = timedelta(minutes=15)
# Otherwise the cuff is taken at least hourly. A ward that is always stale would learn to ignore the word.
CUFF_OVERDUE = timedelta(hours=1) + FRESH


class Chair(NamedTuple):
    session_key: int
    patient_key: int
    # The alert that is waiting to be acknowledged.
    alert_key: int | None
    last_heard: datetime | None
    is_low: bool
    # Whether a reading is overdue, by this chair's own pace.
    is_stale: bool


def chairs(patients: QuerySet[Patient], unit: Unit, now: datetime) -> list[Chair]:
    """Those that need someone come first. The rest stay in order of name, so that a tile keeps its place."""
    theirs, start = Q(patient=OuterRef("patient")), OuterRef("started_at")
    heard = Reading.objects.filter(theirs, measured_at__range=(start, now)).order_by("-measured_at")
    waiting = Alert.objects.filter(theirs, at__gte=start, acknowledged_at=None)
    running = (
        Session.objects.running(now)
        .filter(patient__in=patients, patient__unit=unit)
        .annotate(
            last_heard=Subquery(heard.values("measured_at")[:1]),
            third_last_heard=Subquery(heard.values("measured_at")[2:3]),
            sbp_heard=Subquery(heard.values("sbp")[:1]),
            last_sbp=Subquery(heard.filter(sbp__isnull=False).values("sbp")[:1]),
            alert=Subquery(waiting.values("pk")[:1]),
        )
        .order_by("patient__sort_name", "patient")
    )
    time = clock.INSTANT
    columns = {
        "session_key": ("pk", pl.Int64()),
        "patient_key": ("patient", pl.Int64()),
        "alert_key": ("alert", pl.Int64()),
        "last_heard": ("last_heard", time),
        "third_last_heard": ("third_last_heard", time),
        "sbp_heard": ("sbp_heard", pl.Float64()),
        "started_at": ("started_at", time),
        "born": ("patient__birth_date", pl.Date()),
        "sbp": ("last_sbp", pl.Float64()),
    }
    day = clock.local_date(pl.col("started_at"), unit.time_zone)
    limit = nadir_limit(age_in_years(pl.col("born"), day), unit.nadir_limit)
    last = pl.col("last_heard")
    from_machine = last.is_not_null() & pl.col("sbp_heard").is_null()
    is_fed = from_machine | (last - pl.col("third_last_heard") <= FREQUENT)
    due = pl.coalesce(last, "started_at") + pl.when(is_fed).then(FRESH).otherwise(CUFF_OVERDUE)
    rows = frame(running, columns).with_columns(
        is_low=(pl.col("sbp") < limit).fill_null(False),
        is_stale=due < now.astimezone(UTC),
    )
    calm = pl.col("alert_key").is_null() & ~pl.col("is_low")
    return [Chair(*row) for row in rows.sort(calm, maintain_order=True).select(Chair._fields).iter_rows()]
