import pytest
from django.utils import timezone

from clinic.care.chairs import chairs
from clinic.models import Reading
from tests.clinic.live_ward import minutes_ago, open_session


def chair_after(patient, cuffs, machine=(), minutes_in=100):
    """The patient's chair, after systolics and machine readings that were taken so many minutes ago."""
    open_session(patient, minutes_in)
    for minutes, sbp in cuffs.items():
        Reading.objects.create(patient=patient, measured_at=minutes_ago(minutes), sbp=sbp)
    for minutes in machine:
        Reading.objects.create(patient=patient, measured_at=minutes_ago(minutes), uf_rate=700)

    [chair] = chairs(patient.unit.patients.all(), patient.unit, timezone.now())
    return chair


@pytest.mark.parametrize(
    ("cuffs", "machine", "is_due", "is_overdue"),
    [
        ({55: 140}, (), False, False),
        ({65: 140}, (), True, False),
        ({75: 140}, (), True, True),
        ({}, (), True, True),
        # A machine's own readings do not stand in for the cuff.
        ({85: 140}, (3, 2, 1), True, True),
        ({25: 140}, (3, 2, 1), False, False),
        # A low is taken again soon.
        ({3: 80}, (), False, False),
        ({6: 80}, (), True, False),
    ],
)
def test_a_pressure_is_due_by_the_last_cuff_reading(patient, cuffs, machine, is_due, is_overdue):
    chair = chair_after(patient, cuffs, machine)
    assert (chair.is_due, chair.is_overdue) == (is_due, is_overdue)


@pytest.mark.parametrize(
    ("cuffs", "machine", "is_silent"),
    [
        ({20: 140}, (9,), False),
        ({20: 140}, (12,), True),
        ({14: 140, 13: 141, 12: 142}, (), True),
        ({85: 140, 55: 141, 25: 142}, (), False),
    ],
)
def test_only_a_feed_can_fall_silent(patient, cuffs, machine, is_silent):
    assert chair_after(patient, cuffs, machine).is_silent == is_silent
