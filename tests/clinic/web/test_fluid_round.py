from datetime import date, timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from django.utils import timezone

from clinic.jobs import staleness
from clinic.models import AuditEntry, Patient
from clinic.worker.runner import drain
from tests.clinic.fluid_records import settled, suggest

CHILD = {"born": date.today() - timedelta(days=8 * 365), "dry": 25.0, "oh_l": 0.5}


def listed(client, show="all"):
    page = client.get(reverse("fluid-round"), {"show": show}).context["rows"]
    return {row.status.patient.identifier: [concern.label for concern in row.status.concerns] for row in page}


@pytest.mark.parametrize(
    ("records", "reasons"),
    [
        ({}, []),
        ({"oh_l": 2.7}, ["Overload"]),
        ({"oh_l": 2.7, "sbp": 120}, ["Overload, low pressure"]),
        ({"oh_l": 2.7, "review": "flagged"}, []),
        ({"oh_l": 3.0, "ecw_l": None}, ["Overload"]),
        ({"oh_l": -1.5, "removed": 0}, ["Arrives dry"]),
        ({"oh_l": -1.5, "measured_at": timedelta(days=3, hours=-4)}, []),
        ({"nadirs": [85, 85, 85]}, ["Frequent hypotension"]),
        ({"nadirs": [85, 85, 90]}, []),
        ({"removed": 3640}, []),
        ({"removed": 3700}, ["Fast ultrafiltration"]),
        ({"post": 71.2}, ["Off target"]),
        ({"weight_kg": 69.5, "removed": 0}, ["BCM differs"]),
        # The scale said 72 kg, ten minutes later.
        ({"weight_kg": 62}, []),
        ({"weight_kg": None, "oh_l": 0.5, "removed": 3000}, ["BCM differs"]),
        ({"dry": None}, ["No dry weight"]),
        ({**CHILD, "removed": 1200, "nadirs": [88] * 5}, []),
        ({**CHILD, "removed": 1600}, ["Fast ultrafiltration"]),
    ],
)
def test_who_needs_review_and_why(unit, nephrologist, client_of, records, reasons):
    if "measured_at" in records:
        records = records | {"measured_at": timezone.now() - records["measured_at"]}
    settled(unit, "A", **records)
    assert listed(client_of(nephrologist)) == {"A": reasons}


def test_overload_since_an_old_measurement_is_found_from_the_estimate(unit, nephrologist, client_of):
    patient = settled(unit, "A", measured_at=timezone.now() - timedelta(days=60), removed=3200)
    assert listed(client_of(nephrologist)) == {"A": []}
    staleness.mark(["hydration"], [patient.pk])
    drain()
    assert listed(client_of(nephrologist), "due") == {"A": ["Overload"]}


def test_a_weight_copied_into_a_post_dialysis_measurement_is_not_believed(unit, nephrologist, client_of):
    patient = settled(unit, "A", oh_l=2.5)
    before = patient.bcm.get()
    patient.bcm.create(
        measured_at=before.measured_at + timedelta(hours=5), oh_l=0, weight_kg=before.weight_kg
    )
    assert listed(client_of(nephrologist)) == {"A": []}


def test_a_prescription_outside_the_models_interval_is_a_reason(unit, nephrologist, client_of):
    suggest(settled(unit, "A"), 70.8)
    suggest(settled(unit, "B"), 68.5)
    assert listed(client_of(nephrologist), "due") == {"B": ["Model differs"]}


def test_the_round_is_the_units_present_patients_urgent_first(unit, other_unit, nephrologist, client_of):
    settled(unit, "A", oh_l=2.7, post=72)
    settled(unit, "B", nadirs=[80] * 4)
    settled(other_unit, "C", oh_l=4)
    Patient.objects.filter(pk=settled(unit, "D", oh_l=4).pk).update(left_on=unit.today())
    assert list(listed(client_of(nephrologist))) == ["B", "A"]
    assert AuditEntry.objects.filter(subject="Fluid round").exists()


def test_the_round_is_for_nephrologists(nurse, admin, client_of):
    assert [client_of(user).get(reverse("fluid-round")).status_code for user in (nurse, admin)] == [403, 403]


def test_more_patients_take_no_more_queries(unit, nephrologist, client_of):
    client, counts = client_of(nephrologist), []
    for names in ("A", "BCDE"):
        for name in names:
            suggest(settled(unit, name, oh_l=3), 70)
        client.get(reverse("fluid-round"))
        with CaptureQueriesContext(connection) as queries:
            client.get(reverse("fluid-round"))
        counts.append(len(queries))
    assert counts[0] == counts[1]


def test_a_patient_with_no_records_has_a_tab_that_says_what_to_do(patient, nurse, client_of):
    text = client_of(nurse).get(reverse("patient-fluid", args=[patient.pk])).text
    assert "upload a BCM measurement" in text
    assert all(f'"{reverse(name, args=[patient.pk])}"' in text for name in ("bcm-new", "patient-bcm"))
    assert "Nothing is recorded in this period" in text
