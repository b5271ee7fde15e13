"""Scores stored predictions against what later happened, month by month."""

from datetime import timedelta
from typing import Any

import polars as pl
from django.db.models import F
from django.utils import timezone

from clinic.care import histories
from clinic.frames import frame
from clinic.jobs import queue
from clinic.models import MonthlyScore, Patient, Prediction, Unit
from predictors import clock
from predictors.catalogue import FAMILIES, FamilySpec
from predictors.metrics import drift

# How far back a month's score can still change. A prognosis is known only a year later.
OPEN_SPAN, PROGNOSIS_OPEN_SPAN = timedelta(days=62), timedelta(days=550)
HINDSIGHT = timedelta(days=2)


def handle(attempt: queue.Attempt) -> queue.Commit:
    scores = []
    for number, entry in enumerate(FAMILIES.values()):
        attempt.report(number / len(FAMILIES), f"Scoring {entry.title.lower()}")
        scores += _scores(entry, Unit.first())

    def commit() -> dict[str, Any]:
        figures = ["count", "rmse", "baseline_rmse", "behind_baseline"]
        MonthlyScore.objects.bulk_create(
            scores, update_conflicts=True, unique_fields=["version", "month"], update_fields=figures
        )
        return {"months": len(scores)}

    return commit


def _scores(entry: FamilySpec, unit: Unit) -> list[MonthlyScore]:
    earliest = timezone.localtime(timezone=unit.zone) - (
        PROGNOSIS_OPEN_SPAN if entry.prognosis else OPEN_SPAN
    )
    month_start = earliest.replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    # A prediction for a time before the model was trained is suspect: it may have learned that row.
    unseen = Prediction.objects.filter(family=entry.name, at__gt=F("version__trained_at"))
    # So is one for a time chosen in hindsight, such as a former patient's last day under care.
    unseen = unseen.filter(at__gte=month_start, made_at__lt=F("at") + HINDSIGHT, value__isnull=False)
    columns = {
        "version": ("version", pl.Int64()),
        "patient_id": ("patient__identifier", pl.String()),
        "at": ("at", clock.INSTANT),
        "predicted": ("value", pl.Float64()),
        "baseline": ("baseline", pl.Float64()),
    }
    made = frame(unseen.order_by("pk"), columns).unique(["version", "patient_id", "at"], keep="last")
    if made.is_empty():
        return []
    patients = Patient.objects.filter(pk__in=unseen.values("patient"))
    history = histories.load(patients, entry.kinds, unit.time_zone)
    observed = entry.load().observed(history, made.select("patient_id", "at")).cast(pl.Float64)
    months = drift.by_month(made.with_columns(observed=observed), unit.time_zone).rename(
        {"version": "version_id"}
    )
    return [MonthlyScore(**month) for month in months.iter_rows(named=True)]
