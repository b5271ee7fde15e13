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


def in_scope(version: ModelVersion) -> QuerySet[ModelVersion]:
    """The versions that compete for the same place, this one among them."""
    return ModelVersion.objects.filter(family=version.family, patient=version.patient_id)


def waiting(versions: QuerySet[ModelVersion]) -> QuerySet[ModelVersion]:
    """The candidates that no newer version has overtaken."""
    newer = ModelVersion.objects.filter(family=OuterRef("family"), pk__gt=OuterRef("pk"))
    newer = newer.exclude(status=Status.COMPARISON)
    return versions.filter(
        (Q(patient=None) & ~Exists(newer.filter(patient=None)))
        | (Q(patient__isnull=False) & ~Exists(newer.filter(patient=OuterRef("patient")))),
        status=Status.CANDIDATE,
    )


@transaction.atomic
def _decide(version: ModelVersion, status: str, actor: Actor) -> None:
    rivals = {
        rival.pk: rival for rival in in_scope(version).select_for_update().order_by("pk").only("status")
    }
    if (present := rivals[version.pk].status) not in MAY_BECOME[Status(status)]:
        raise Refusal(
            f"Model {version.pk} cannot be {status}: it is marked “{Status(present).label.lower()}”."
        )
    if status == Status.APPROVED:
        files.read(version)
        in_scope(version).filter(status=Status.APPROVED).update(status=Status.REPLACED)
    else:
        # At once, and not when a worker gets to it: a withdrawn model's numbers must leave the screen.
        Prediction.objects.filter(version=version, is_current=True).update(is_current=False)
    version.status, version.decided_by, version.decided_at = status, author_of(actor), timezone.now()
    version.save(update_fields=["status", "decided_by", "decided_at"])

    own = [version.patient_id] if version.patient_id else []
    audit.record(actor, audit.Action.CHANGE, f"Model {version.pk} ({version.family}) {status}", own)
    staleness.mark([version.family], own or list(Patient.objects.values_list("pk", flat=True)))
