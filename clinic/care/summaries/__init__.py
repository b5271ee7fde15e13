"""Works out each patient's summary and each unit's months, so that no page has to read years of records."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

import polars as pl
from django.db.models import QuerySet
from django.utils import timezone

from clinic.care import bcm, histories
from clinic.care.labs import reported, with_adequacy
from clinic.care.summaries import fluid, fluid_course, labs, months, sessions, week
from clinic.jobs import staleness
from clinic.models import LabResult, Patient, Schedule, Stale, Summary, Unit
from predictors import doubtful_weights


@dataclass
class Refreshed:
    """Rows that are worked out and wait to be stored."""

    summaries: list[Summary] = field(default_factory=list)
    schedules: list[Schedule] = field(default_factory=list)
    # A frame of `months.COLUMNS` for each unit.
    patient_months: list[pl.DataFrame] = field(default_factory=list)


def refresh(patients: QuerySet[Patient], time_zone: str) -> Callable[[], None]:
    """Summarise patients of one time zone, and return the function that stores the summaries."""
    refreshed = Refreshed()
    for unit in Unit.objects.filter(patients__in=patients).distinct():
        _summarise(patients.filter(unit=unit), unit, time_zone, refreshed)
    return lambda: _store(patients, refreshed)


def are_stale(patient_ids: Collection[int]) -> bool:
    """Whether any of these patients has records that their summary does not include yet."""
    return Stale.objects.filter(topic=staleness.SUMMARIES, patient__in=patient_ids).exists()


def _summarise(patients: QuerySet[Patient], unit: Unit, time_zone: str, refreshed: Refreshed) -> None:
    now = timezone.now()
    recorded = histories.load(patients, ["sessions", "readings", "bcm", "dry_weights"], time_zone).until(now)
    history = doubtful_weights.screen(recorded).history
    labelled = sessions.with_pressures(recorded, unit)
    finished = sessions.figures(labelled, history, unit, now)
    measurements = bcm.measurements(history)
    # A measured OH counts on every page until a person rejects it, so that a doubt never hides an overload.
    every_measurement = bcm.measurements(recorded)
    results = reported(LabResult.objects.filter(patient__in=patients))
    # The Labs tab and the exports work a dose out from the weight on record, doubtful or not.
    results = with_adequacy(results, recorded.sessions, time_zone).drop_nulls("value")

    parts = [
        fluid.latest_oh(every_measurement),
        fluid.latest_normal_weight(measurements),
        fluid.leaving_weight(finished),
        labs.last_drawn(results),
    ]
    figures = pl.concat(parts, how="align").rows_by_key("patient_id", named=True, unique=True)
    recent = sessions.recent(finished)
    courses = fluid_course.by_patient(finished, measurements, history.dry_weights, unit.today())
    doubted = sessions.left_out(recorded, history)
    latest_labs = labs.latest_to_store(results, unit)
    weeks = week.usual(history.sessions, unit)

    # A patient moved to another unit meanwhile is left out, and has a refresh of their own waiting.
    ids = dict(patients.values_list("identifier", "pk"))
    for identifier, pk in ids.items():
        fields = recent.get(identifier, {}) | figures.get(identifier, {})
        fields["fluid_course"] = courses.get(identifier)
        fields["doubtful_weights"] = doubted.get(identifier)
        refreshed.summaries.append(Summary(patient_id=pk, labs=latest_labs.get(identifier, {}), **fields))
        refreshed.schedules.append(Schedule(patient_id=pk, usual_week=weeks.get(identifier, "")))

    # Months count the records as they stand, doubtful weights too, so that the exports give the same counts.
    by_month = [
        sessions.by_month(sessions.figures(labelled, recorded, unit, now), unit),
        fluid.by_month(every_measurement, unit),
        labs.by_month(results, unit),
        *months.events(patients, unit),
    ]
    refreshed.patient_months.append(months.joined(by_month, ids, unit))


def _store(patients: QuerySet[Patient], refreshed: Refreshed) -> None:
    # An undone upload may have taken a patient away while the figures were being worked out.
    present = set(patients.values_list("pk", flat=True))

    schedules = [row for row in refreshed.schedules if row.patient_id in present]
    Schedule.objects.bulk_create(
        schedules, update_conflicts=True, update_fields=["usual_week"], unique_fields=["patient"]
    )

    Summary.objects.filter(patient__in=patients).delete()
    Summary.objects.bulk_create(row for row in refreshed.summaries if row.patient_id in present)

    months.store(present, refreshed.patient_months)
