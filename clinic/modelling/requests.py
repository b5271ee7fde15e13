"""Asking for a model to be trained. The work itself is in `training`, which only workers load."""

from dataclasses import dataclass
from datetime import timedelta

import polars as pl
from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from clinic.frames import frame
from clinic.jobs import queue
from clinic.models import BcmMeasurement, Job, Lane, ModelVersion, Patient, Unit, User
from clinic.refusal import Refusal
from predictors import clock
from predictors.catalogue import FAMILIES, personal_counts
from predictors.reporting.readiness import Count

TRAIN = "train"


@dataclass(frozen=True)
class TrainingRequest:
    family: str
    patient: Patient | None = None
    method: str | None = None
    compare: bool = False
    protocol: str = "default"
    author: User | None = None

    def __post_init__(self) -> None:
        spec = FAMILIES[self.family]
        if self.patient and not spec.personal:
            raise Refusal(f"The {spec.title.lower()} model learns from all patients together, not from one.")

    @classmethod
    def of(cls, job: Job) -> "TrainingRequest":
        return cls(**job.arguments, patient=job.patient, author=job.author)

    @property
    def time_zone(self) -> str:
        """Whose days the model learns by: the patient's unit's, or for a pooled model the first unit's."""
        return (self.patient.unit if self.patient else Unit.first()).time_zone

    def queue(self) -> Job:
        title = f"Train {'a personal model: ' if self.patient else ''}{FAMILIES[self.family].title.lower()}"
        arguments = {name: getattr(self, name) for name in ("family", "method", "compare", "protocol")}
        return queue.enqueue(TRAIN, Lane.TRAINING, title, arguments, author=self.author, patient=self.patient)


def personal_progress(patients: QuerySet[Patient], time_zone: str) -> dict[int, list[Count]]:
    """How far each patient with a BCM measurement is from having enough for a model of their own."""
    usable = BcmMeasurement.objects.usable().filter(patient__in=patients)
    measurements = frame(usable, {"patient": ("patient", pl.Int64()), "at": ("measured_at", clock.INSTANT)})
    day = clock.local_date(pl.col("at"), time_zone)
    totals = measurements.group_by("patient").agg(pl.len(), days=day.n_unique())

    return {patient_pk: personal_counts(count, days) for patient_pk, count, days in totals.iter_rows()}


def queue_personal_models(patients: QuerySet[Patient], time_zone: str) -> None:
    """Queue a candidate for each of these patients who has enough measurements for a model of their own."""
    progress = personal_progress(patients.filter(left_on=None), time_zone)
    enough = [pk for pk, counts in progress.items() if all(count.is_met for count in counts)]

    for patient in Patient.objects.filter(pk__in=enough):
        for spec in FAMILIES.values():
            if spec.personal:
                TrainingRequest(spec.name, patient).queue()


def queue_retraining() -> None:
    """Queue a candidate beside each approved pooled model that has had none lately."""
    pooled = ModelVersion.objects.filter(patient=None).exclude(status=ModelVersion.Status.COMPARISON)
    recent = pooled.filter(trained_at__gt=timezone.now() - timedelta(days=settings.RETRAIN_DAYS))
    due = pooled.approved().exclude(family__in=recent.values("family")).exclude(method=ModelVersion.STARTER)

    for version in due:
        TrainingRequest(version.family).queue()
