"""Works out each patient's summary and each unit's months, so that no page has to read years of records."""

from collections.abc import Callable
from typing import Any

import polars as pl
from django.db.models import QuerySet, Sum
from django.utils import timezone

from clinic.care import histories
from clinic.care.summaries import fluid, labs, sessions, week
from clinic.models import LabResult, Patient, PatientMonth, Schedule, Summary, Unit, UnitMonth

MONTH_COUNTS = [
    *sessions.COUNTS,
    "measured_patients",
    "overloaded_patients",
    "dosed_patients",
    "underdosed_patients",
]


def refresh(patients: QuerySet[Patient], time_zone: str) -> Callable[[], None]:
    """Summarise patients of one time zone, and return the function that stores the summaries."""
    summaries: list[dict[str, Any]] = []
    months: list[dict[str, Any]] = []
    for unit in Unit.objects.filter(patients__in=patients).distinct():
        theirs, their_months = _summarise(patients.filter(unit=unit), unit, time_zone)
        summaries += theirs
        months += their_months
    return lambda: _store(patients, summaries, months)


def total_months() -> None:
    """Every unit's, since a patient who moves or is removed changes the totals of the unit left behind."""
    totals = PatientMonth.objects.values_list("unit", "month").annotate(*map(Sum, MONTH_COUNTS))
    rows = [
        UnitMonth(unit_id=unit, month=month, **dict(zip(MONTH_COUNTS, counts, strict=True)))
        for unit, month, *counts in totals
    ]
    UnitMonth.objects.all().delete()
    UnitMonth.objects.bulk_create(rows)


def _summarise(
    patients: QuerySet[Patient], unit: Unit, time_zone: str
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    history = histories.load(patients, ["sessions", "readings", "bcm", "dry_weights"], time_zone)
    history = history.until(now := timezone.now())
    finished = sessions.figures(history, unit, now)
    measured = fluid.pre_dialysis(history)
    reported = labs.reported(LabResult.objects.filter(patient__in=patients))
    results = labs.with_adequacy(reported, history.sessions, time_zone).drop_nulls("value")

    parts = [
        sessions.recent(finished),
        fluid.latest_figures(history, measured),
        labs.latest_figures(results),
        week.usual(history.sessions, unit),
    ]
    keys = dict(patients.values_list("identifier", "pk"))
    summaries = {identifier: {"patient_id": key} for identifier, key in keys.items()}
    for part in parts:
        for row in part:
            # A patient moved to another unit meanwhile has a refresh of their own waiting.
            summaries.get(row.pop("patient_id"), {}).update(row)

    months = pl.concat(
        [sessions.by_month(finished), fluid.by_month(measured, unit), labs.by_month(results, unit)],
        how="align",
    )
    key = pl.col("patient_id").replace_strict(keys, default=None, return_dtype=pl.Int64)
    return list(summaries.values()), months.fill_null(0).with_columns(key, unit_id=unit.pk).to_dicts()


def _store(
    patients: QuerySet[Patient], summaries: list[dict[str, Any]], months: list[dict[str, Any]]
) -> None:
    # An undone upload may have taken a patient away while the figures were being worked out.
    present = set(patients.values_list("pk", flat=True))
    rows = [dict(row) for row in summaries if row["patient_id"] in present]
    weeks = [Schedule(patient_id=row["patient_id"], usual_week=row.pop("usual_week", "")) for row in rows]
    Schedule.objects.bulk_create(
        weeks, update_conflicts=True, update_fields=["usual_week"], unique_fields=["patient"]
    )
    Summary.objects.filter(patient__in=patients).delete()
    Summary.objects.bulk_create(Summary(**row) for row in rows)

    # A new session changes one month of many, so only the rows that differ are written.
    columns = ["patient_id", "unit_id", "month", *MONTH_COUNTS]
    wanted = {tuple(row[name] for name in columns) for row in months if row["patient_id"] in present}
    stored = PatientMonth.objects.filter(patient__in=patients).values_list("pk", *columns)
    kept = {tuple(row): key for key, *row in stored}
    PatientMonth.objects.filter(pk__in=[key for row, key in kept.items() if row not in wanted]).delete()
    PatientMonth.objects.bulk_create(
        PatientMonth(**dict(zip(columns, row, strict=True))) for row in wanted - kept.keys()
    )
    if wanted != kept.keys():
        total_months()
