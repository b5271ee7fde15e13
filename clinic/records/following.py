"""What every change to a patient's records takes before it, and brings after it, in one transaction."""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import polars as pl
from django.db import connection, transaction
from django.db.models import OuterRef, Subquery

from clinic.frames import frame
from clinic.jobs import staleness
from clinic.models import BcmMeasurement, Outcome, Patient, Session
from clinic.records.identity import KEYS_A_QUERY
from predictors import clock
from predictors.dialysis.failed_bcm import with_failed

# SQLite has no queue for its write lock: others retry now and then, and must sometimes find it free.
PAUSE_SHARE = 0.2

Review = BcmMeasurement.Review


def lock(patient_keys: Collection[int]) -> None:
    """Writers of one patient take turns. On SQLite, the transaction has already seen to that."""
    if connection.features.has_select_for_update:
        patients = Patient.objects.filter(pk__in=patient_keys).order_by("pk")
        list(patients.select_for_update(no_key=True).values_list("pk"))


@contextmanager
def one_of_many_transactions() -> Iterator[None]:
    with transaction.atomic():
        began = time.monotonic()
        yield
    if connection.vendor == "sqlite" and not connection.in_atomic_block:
        time.sleep(PAUSE_SHARE * (time.monotonic() - began))


def follow(kind: str, patient_keys: Collection[int]) -> None:
    if kind in ("sessions", "outcomes"):
        _note_departures(patient_keys)
    elif kind == "bcm":
        _flag_failed_measurements(patient_keys)
    staleness.records_changed(kind, patient_keys)


def _note_departures(patient_keys: Collection[int]) -> None:
    """A session after a transfer or transplant means that the patient came back."""
    departures = Outcome.objects.filter(patient__in=patient_keys).exclude(outcome="last_contact")
    left = {
        patient: (day, outcome)
        for patient, day, outcome in sorted(
            departures.values_list("patient", "date", "outcome"), key=lambda row: (row[2] == "death", row[1:])
        )
    }
    latest = Session.objects.filter(patient=OuterRef("pk")).order_by("-started_at").values("started_at")[:1]
    patients = Patient.objects.filter(pk__in=patient_keys).select_related("unit")
    for patient in patients.annotate(last_session=Subquery(latest)):
        day, outcome = left.get(patient.pk, (None, ""))
        last = patient.last_session
        if day and last and outcome != "death" and last.astimezone(patient.unit.zone).date() > day:
            day, outcome = None, ""
        if (day, outcome) != (patient.left_on, patient.left_because):
            Patient.objects.filter(pk=patient.pk).update(left_on=day, left_because=outcome)


def _flag_failed_measurements(patient_keys: Collection[int]) -> None:
    """A repeat can show that an earlier measurement failed. What a person has decided stands."""
    measurements = frame(
        BcmMeasurement.objects.filter(patient__in=patient_keys),
        {
            "pk": ("pk", pl.Int64()),
            "patient_id": ("patient", pl.Int64()),
            "measured_at": ("measured_at", clock.INSTANT),
            "oh_l": ("oh_l", pl.Float64()),
            "icw_l": ("icw_l", pl.Float64()),
            "review": ("review", pl.String()),
        },
    )
    judged = with_failed(measurements.filter(pl.col("review") != Review.REJECTED.value))
    for failed, was, becomes in ((True, Review.SOUND, Review.FLAGGED), (False, Review.FLAGGED, Review.SOUND)):
        for part in judged.filter(failed=failed, review=was.value).iter_slices(KEYS_A_QUERY):
            BcmMeasurement.objects.filter(pk__in=part["pk"].to_list()).update(review=becomes)
