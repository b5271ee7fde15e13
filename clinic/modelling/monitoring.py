"""Scores stored predictions against what later happened, month by month."""

from datetime import timedelta

import polars as pl
from django.db.models import F, QuerySet
from django.utils import timezone

from clinic.care import histories
from clinic.frames import frame
from clinic.jobs import queue, upload_turns
from clinic.modelling.families import HOOKS
from clinic.models import MonthlyScore, Patient, Prediction, Unit
from predictors import clock
from predictors.catalogue import FAMILIES, FamilySpec
from predictors.metrics import drift

# A prediction made this long after the time that it is for was made in hindsight.
HINDSIGHT = timedelta(days=2)


def handle(attempt: queue.Attempt) -> queue.Commit:
    scores = []
    for number, spec in enumerate(FAMILIES.values()):
        attempt.report(number / len(FAMILIES), f"Scoring {spec.title.lower()}")
        scores += _scores(spec, Unit.first())

    def commit() -> queue.Result:
        figures = ["count", "rmse", "baseline_rmse", "behind_baseline"]
        MonthlyScore.objects.bulk_create(
            scores, update_conflicts=True, unique_fields=["version", "month"], update_fields=figures
        )
        return {"months": len(scores)}

    return commit


def _scores(spec: FamilySpec, unit: Unit) -> list[MonthlyScore]:
    scorable = _scorable_predictions(spec, unit)
    columns = {
        "version": ("version", pl.Int64()),
        "patient_id": ("patient__identifier", pl.String()),
        "at": ("at", clock.INSTANT),
        "predicted": ("value", pl.Float64()),
        "baseline": ("baseline", pl.Float64()),
    }
    predictions = frame(scorable.order_by("pk"), columns).unique(["version", "patient_id", "at"], keep="last")
    if predictions.is_empty():
        return []

    patients = Patient.objects.filter(pk__in=scorable.values("patient"))
    with upload_turns.whole_uploads(patients):
        history = histories.load(patients, spec.kinds, unit.time_zone)
    observed = spec.load().observed(history, predictions.select("patient_id", "at")).cast(pl.Float64)

    months = drift.by_month(predictions.with_columns(observed=observed), unit.time_zone)
    return [MonthlyScore(**month) for month in months.rename({"version": "version_id"}).iter_rows(named=True)]


def _scorable_predictions(spec: FamilySpec, unit: Unit) -> QuerySet[Prediction]:
    """The honest predictions of the months whose scores can still change."""
    earliest = timezone.localtime(timezone=unit.zone) - HOOKS[spec.name].outcomes_arrive_within
    month_start = earliest.replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    in_open_months = Prediction.objects.filter(family=spec.name, at__gte=month_start, value__isnull=False)

    # A prediction for a time before the model was trained is suspect: it may have learned that row.
    # So is one for a time chosen in hindsight, such as a former patient's last day under care.
    return in_open_months.filter(at__gt=F("version__trained_at"), made_at__lt=F("at") + HINDSIGHT)
