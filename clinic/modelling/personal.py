"""Where one patient stands with a model of their own, for their page."""

from dataclasses import dataclass

from clinic.modelling.requests import TRAIN, personal_progress
from clinic.models import Job, ModelVersion, Patient
from predictors.catalogue import personal_counts
from predictors.reporting.readiness import Count

PERSONAL_FAMILY = "hydration"


@dataclass(frozen=True)
class PersonalModel:
    progress: list[Count]
    latest: ModelVersion | None
    # The latest attempt to train one. A failed one says what is needed.
    job: Job | None

    @property
    def can_train(self) -> bool:
        return all(count.is_met for count in self.progress)


def personal_model(patient: Patient) -> PersonalModel:
    progress = personal_progress(Patient.objects.filter(pk=patient.pk), patient.unit.time_zone)
    versions = patient.model_versions.filter(family=PERSONAL_FAMILY)

    return PersonalModel(
        progress=progress.get(patient.pk, personal_counts(0, 0)),
        latest=versions.exclude(status=ModelVersion.Status.COMPARISON).order_by("pk").last(),
        job=Job.objects.filter(kind=TRAIN, patient=patient).order_by("pk").last(),
    )
