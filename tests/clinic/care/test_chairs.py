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
    ("cuffs", "machine", "is_due", "is_stale"),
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
def test_a_pressure_is_due_by_the_last_cuff_reading(patient, cuffs, machine, is_due, is_stale):
    chair = chair_after(patient, cuffs, machine)
    assert (chair.is_due, chair.is_stale) == (is_due, is_stale)
