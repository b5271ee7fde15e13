"""Which patients have a lab result that needs action today?

It is read from the records themselves, so that a result shows the moment that it is stored.
"""

from collections import defaultdict
from collections.abc import Collection
from datetime import timedelta

from django.db.models import Exists, OuterRef, Q

from clinic.care import ranges
from clinic.care.concerns import labs
from clinic.care.concerns.concern import Concern
from clinic.care.lab_results import LabTest, Result
from clinic.care.ranges import RangeSet
from clinic.models import LabResult, Patient, Unit
from predictors import clock
from predictors.schema.variables import LAB_TESTS


def critical_labs(patients: Collection[Patient], unit: Unit) -> dict[int, list[Concern]]:
    """By patient id, each test whose latest result is past a critical limit. It takes one query."""
    today = unit.today()
    under_care = {patient.pk: patient for patient in patients if not patient.left_on}
    tests = {code: LabTest(code, unit) for code in ranges.tests_of(RangeSet.CRITICAL)}

    shelf_life = timedelta(days=max(LAB_TESTS[code].shelf_life_days or 0 for code in tests))
    _, end_of_today = clock.day_span(today, unit.time_zone)
    routine = LabResult.objects.filter(value__isnull=False, sampled_at__lte=end_of_today).exclude(
        timing="post"
    )
    later = routine.filter(
        patient=OuterRef("patient"), test=OuterRef("test"), sampled_at__gt=OuterRef("sampled_at")
    )
    candidates = routine.filter(
        _may_be_critical(unit),
        ~Exists(later),
        patient__in=under_care,
        test__in=tests,
        sampled_at__gte=clock.start_of_day(today - shelf_life, unit.time_zone),
    )

    found: dict[int, list[Concern]] = defaultdict(list)
    for row in candidates.order_by("test", "pk"):
        day = row.sampled_at.astimezone(unit.zone).date()
        result = Result(
            tests[row.test], day, under_care[row.patient_id].age_on(day), row.value, row.qualifier
        )
        if result.is_critical:
            found[row.patient_id] += labs.concerns([result], today)
    return found


def _may_be_critical(unit: Unit) -> Q:
    """Spares reading the ordinary results. `Result` has the last word, since it rounds as the page does."""
    found = Q(qualifier__in=("<", "<=", ">", ">="))
    for code in ranges.tests_of(RangeSet.CRITICAL):
        low, high = ranges.range_in_force(unit, RangeSet.CRITICAL, code)
        # No result is negative or impossibly high, and a database cannot compare with infinity.
        _, highest = LAB_TESTS[code].possible or (0, 0)
        found |= Q(test=code) & ~Q(value__gt=max(low, 0), value__lt=min(high, highest))
    return found
