"""Which version serves. Who may decide is the caller's concern; what a version's status allows is here."""

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from clinic.accounts import audit
from clinic.accounts.actors import Actor, author_of
from clinic.jobs import staleness
from clinic.modelling import files
from clinic.models import ModelVersion, Patient, Prediction
from clinic.refusal import Refusal

Status = ModelVersion.Status

# The statuses from which a version may take each new one. Approving a former version is how to go back.
MAY_BECOME = {
    Status.APPROVED: {Status.CANDIDATE, Status.REPLACED, Status.WITHDRAWN},
    Status.WITHDRAWN: {Status.APPROVED},
}


def approve(version: ModelVersion, actor: Actor) -> None:
    _decide(version, Status.APPROVED, actor)


def withdraw(version: ModelVersion, actor: Actor) -> None:
    _decide(version, Status.WITHDRAWN, actor)


def rivals(version: ModelVersion) -> QuerySet[ModelVersion]:
    """The versions that compete for the same place, this one among them."""
    return ModelVersion.objects.filter(family=version.family, patient=version.patient_id)


def waiting(versions: QuerySet[ModelVersion]) -> QuerySet[ModelVersion]:
    """The candidates that no newer version has overtaken."""
    newer = ModelVersion.objects.filter(family=OuterRef("family"), pk__gt=OuterRef("pk"))
    newer = newer.exclude(status=Status.COMPARISON)

    newest_pooled = Q(patient=None) & ~Exists(newer.filter(patient=None))
    newest_personal = Q(patient__isnull=False) & ~Exists(newer.filter(patient=OuterRef("patient")))
    return versions.filter(newest_pooled | newest_personal, status=Status.CANDIDATE)


@transaction.atomic
def _decide(version: ModelVersion, status: Status, actor: Actor) -> None:
    # All the rivals are locked, so that two people cannot each approve one.
    statuses = dict(rivals(version).select_for_update().order_by("pk").values_list("pk", "status"))
    present = Status(statuses[version.pk])
    if present not in MAY_BECOME[status]:
        raise Refusal(f"Model {version.pk} cannot be {status}: it is marked “{present.label.lower()}”.")

    if status == Status.APPROVED:
        files.read(version)  # Refuses a file that is missing or damaged.
        rivals(version).filter(status=Status.APPROVED).update(status=Status.REPLACED)
    else:
        # At once, and not when a worker gets to it: a withdrawn model's numbers must leave the screen.
        Prediction.objects.current(version.family).filter(version=version).update(is_current=False)

    version.status = status
    version.decided_by = author_of(actor)
    version.decided_at = timezone.now()
    version.save(update_fields=["status", "decided_by", "decided_at"])

    own_patient = [version.patient_id] if version.patient_id else []
    audit.record(actor, audit.Action.CHANGE, f"Model {version.pk} ({version.family}) {status}", own_patient)
    staleness.mark([version.family], own_patient or list(Patient.objects.values_list("pk", flat=True)))
