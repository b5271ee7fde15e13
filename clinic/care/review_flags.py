"""Which figures of the monthly review are flagged, kept ahead of time so that the list can total and filter."""

from datetime import date

from django.db.models import QuerySet

from clinic.care.concerns import labs, overload, sessions
from clinic.care.lab_results import LabTest
from clinic.care.labs import DOSE_TESTS
from clinic.care.summaries.labs import stored_result
from clinic.jobs import staleness
from clinic.models import Patient, Prediction, ReviewFlag, Summary, Unit
from clinic.models.summaries import REVIEW_TESTS

# What a flag can rest on. The daily refresh drops those that have gone out of date.
TOPICS = (staleness.SUMMARIES, "hydration")


def note(patients: QuerySet[Patient]) -> None:
    """Work out these patients' flags. Call it once one of `TOPICS` has been stored for them."""
    under_care = patients.filter(left_on=None)

    flags = []
    for unit in Unit.objects.filter(patients__in=under_care).distinct():
        today, tests = unit.today(), [LabTest(code, unit) for code in REVIEW_TESTS]
        stored = Summary.objects.filter(patient__in=under_care.filter(unit=unit)).defer("earlier", "trail")
        hydration = estimates(list(stored), today)

        for summary in stored:
            figures = _flagged(summary, hydration.get(summary.pk), unit, tests, today)
            flags += [ReviewFlag(patient_id=summary.pk, figure=figure) for figure in figures]

    ReviewFlag.objects.filter(patient__in=patients).delete()
    ReviewFlag.objects.bulk_create(flags)


def estimates(summaries: list[Summary], today: date) -> dict[int, Prediction]:
    """By patient, the hydration predictions that could overturn a measurement."""
    estimated = [summary.pk for summary in summaries if overload.may_be_estimated(summary, today)]
    predictions = Prediction.objects.current("hydration").filter(patient__in=estimated)
    return {row.patient_id: row for row in predictions.only("patient", "details")}


def _flagged(
    summary: Summary, hydration: Prediction | None, unit: Unit, tests: list[LabTest], today: date
) -> list[str]:
    overhydration = overload.current(summary, hydration, unit, today)
    is_flagged = {
        "hypotension": sessions.is_often_hypotensive(summary, unit, today),
        "ultrafiltration": sessions.is_often_fast(summary, today),
        "fluid": overhydration is not None and overhydration.is_overload,
    }

    results = [result for test in tests if (result := stored_result(summary, test))]
    for result in labs.to_judge_by(results):
        figure = "dose" if result.test.code in DOSE_TESTS else result.test.code
        is_flagged[figure] = labs.is_out_of_range(result, today)

    return [figure for figure, flagged in is_flagged.items() if flagged]
