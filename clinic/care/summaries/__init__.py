"""Works out each patient's summary and each unit's months, so that no page has to read years of records."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

import polars as pl
from django.db.models import QuerySet, Sum
from django.utils import timezone

from clinic.care import bcm, histories
from clinic.care.labs import reported, with_adequacy
from clinic.care.summaries import fluid, fluid_course, labs, sessions, week
from clinic.jobs import staleness
from clinic.models import LabResult, Patient, PatientMonth, Schedule, Stale, Summary, Unit, UnitMonth
from predictors import doubtful_weights

MONTH_COUNTS = [
    *sessions.COUNTS,
    "measured_patients",
    "overloaded_patients",
    "dosed_patients",
    "underdosed_patients",
]
MONTH_COLUMNS = ["patient_id", "unit_id", "month", *MONTH_COUNTS]


@dataclass
class Refreshed:
    """Rows that are worked out and wait to be stored."""

    summaries: list[Summary] = field(default_factory=list)
    schedules: list[Schedule] = field(default_factory=list)
    # A frame of `MONTH_COLUMNS` for each unit.
    months: list[pl.DataFrame] = field(default_factory=list)


def refresh(patients: QuerySet[Patient], time_zone: str) -> Callable[[], None]:
    """Summarise patients of one time zone, and return the function that stores the summaries."""
    refreshed = Refreshed()
    for unit in Unit.objects.filter(patients__in=patients).distinct():
        _summarise(patients.filter(unit=unit), unit, time_zone, refreshed)
    return lambda: _store(patients, refreshed)


def are_stale(patient_ids: Collection[int]) -> bool:
    """Whether any of these patients has records that their summary does not include yet."""
    return Stale.objects.filter(topic=staleness.SUMMARIES, patient__in=patient_ids).exists()


def total_months() -> None:
    """Add up every unit's months, since a patient who moves or is removed changes those of the unit left."""
    totals = PatientMonth.objects.values_list("unit", "month").annotate(*(Sum(name) for name in MONTH_COUNTS))
    rows = [
        UnitMonth(unit_id=unit, month=month, **dict(zip(MONTH_COUNTS, counts, strict=True)))
        for unit, month, *counts in totals
    ]
    UnitMonth.objects.all().delete()
    UnitMonth.objects.bulk_create(rows)


def _summarise(patients: QuerySet[Patient], unit: Unit, time_zone: str, refreshed: Refreshed) -> None:
    now = timezone.now()
    history = histories.load(patients, ["sessions", "readings", "bcm", "dry_weights"], time_zone).until(now)
    history = doubtful_weights.screen(history).history
    finished = sessions.figures(history, unit, now)
    measurements = bcm.measurements(history)
    results = reported(LabResult.objects.filter(patient__in=patients))
    results = with_adequacy(results, history.sessions, time_zone).drop_nulls("value")

    parts = [fluid.latest_figures(measurements), fluid.leaving_weight(finished), labs.last_drawn(results)]
    figures = pl.concat(parts, how="align").rows_by_key("patient_id", named=True, unique=True)
    recent = sessions.recent(finished)
    courses = fluid_course.by_patient(finished, measurements, history.dry_weights, unit.today())
    latest_labs = labs.latest_to_store(results, unit)
    weeks = week.usual(history.sessions, unit)

    # A patient moved to another unit meanwhile is left out, and has a refresh of their own waiting.
    ids = dict(patients.values_list("identifier", "pk"))
    for identifier, pk in ids.items():
        fields = recent.get(identifier, {}) | figures.get(identifier, {})
        fields["fluid_course"] = courses.get(identifier)
        refreshed.summaries.append(Summary(patient_id=pk, labs=latest_labs.get(identifier, {}), **fields))
        refreshed.schedules.append(Schedule(patient_id=pk, usual_week=weeks.get(identifier, "")))

    counts = [sessions.by_month(finished), fluid.by_month(measurements, unit), labs.by_month(results, unit)]
    months = pl.concat(counts, how="align").fill_null(0)
    patient_id = pl.col("patient_id").replace_strict(ids, default=None, return_dtype=pl.Int64)
    refreshed.months.append(months.with_columns(patient_id, unit_id=unit.pk).select(MONTH_COLUMNS))


def _store(patients: QuerySet[Patient], refreshed: Refreshed) -> None:
    # An undone upload may have taken a patient away while the figures were being worked out.
    present = set(patients.values_list("pk", flat=True))

    schedules = [row for row in refreshed.schedules if row.patient_id in present]
    Schedule.objects.bulk_create(
        schedules, update_conflicts=True, update_fields=["usual_week"], unique_fields=["patient"]
    )

    Summary.objects.filter(patient__in=patients).delete()
    Summary.objects.bulk_create(row for row in refreshed.summaries if row.patient_id in present)

    # A new session changes one month of many, so only the rows that differ are written.
    wanted = {row for months in refreshed.months for row in months.iter_rows() if row[0] in present}
    stored_rows = PatientMonth.objects.filter(patient__in=patients).values_list("pk", *MONTH_COLUMNS)
    stored = {tuple(row): pk for pk, *row in stored_rows}
    if wanted == stored.keys():
        return

    PatientMonth.objects.filter(pk__in=[pk for row, pk in stored.items() if row not in wanted]).delete()
    PatientMonth.objects.bulk_create(
        PatientMonth(**dict(zip(MONTH_COLUMNS, row, strict=True))) for row in wanted - stored.keys()
    )
    total_months()
