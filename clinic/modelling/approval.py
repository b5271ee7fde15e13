"""Which version serves. Who may decide is the caller's concern; what a version allows is here."""

from django.db import transaction
from django.db.models import Max, QuerySet
from django.utils import timezone

from clinic.accounts import audit
from clinic.accounts.actors import Actor, author_of
from clinic.jobs import staleness
from clinic.modelling import alerts, files
from clinic.models import ModelVersion, Patient, Prediction
from clinic.models.modelling import ModelVersionQuerySet
from clinic.refusal import Refusal

Status = ModelVersion.Status

MAX_REASON_LENGTH = 500
# The statuses from which a version may take each new one. Approving a former version is how to go back.
MAY_BECOME = {
    Status.APPROVED: {Status.CANDIDATE, Status.REPLACED, Status.WITHDRAWN, Status.DECLINED},
    Status.WITHDRAWN: {Status.APPROVED},
    Status.DECLINED: {Status.CANDIDATE},
}


@transaction.atomic
def approve(version: ModelVersion, actor: Actor, reason: str = "") -> None:
    """Put the version into use. One that is worse than the simple rule, or unproven, takes a reason."""
    _lock(version, becoming=Status.APPROVED)
    reason = reason.strip()

    if because := version.barred_because or version.why_never_approvable:
        raise Refusal(f"Model {version.pk} cannot be approved, because {because}.")
    if version.needs_reason and not reason:
        raise Refusal(f"Model {version.pk} was not approved. {version.recommendation}")
    if len(reason) > MAX_REASON_LENGTH:
        raise Refusal(f"Give the reason in {MAX_REASON_LENGTH} characters or fewer.")
    files.read(version)  # Refuses a file that is missing or damaged.

    rivals(version).approved().update(status=Status.REPLACED)
    version.approval_reason = reason or version.approval_reason
    _record(version, Status.APPROVED, actor)
    if version.family == alerts.FAMILY:
        alerts.carry_over(version, actor)
    refresh_predictions(version)


@transaction.atomic
def withdraw(version: ModelVersion, actor: Actor) -> None:
    _lock(version, becoming=Status.WITHDRAWN)

    # At once, and not when a worker gets to it: a withdrawn model's numbers must leave the screen.
    Prediction.objects.current(version.family).filter(version=version).update(is_current=False)
    _record(version, Status.WITHDRAWN, actor)
    refresh_predictions(version)


@transaction.atomic
def decline(version: ModelVersion, actor: Actor) -> None:
    """Turn a candidate down, so that it no longer waits. It can still be approved later."""
    _lock(version, becoming=Status.DECLINED)
    _record(version, Status.DECLINED, actor)


def may_approve(version: ModelVersion) -> bool:
    return version.status in MAY_BECOME[Status.APPROVED] and not version.barred_because


def rivals(version: ModelVersion) -> ModelVersionQuerySet:
    """The versions that compete for the same place, this one among them."""
    return ModelVersion.objects.filter(family=version.family, patient=version.patient_id)


def waiting(versions: QuerySet[ModelVersion]) -> QuerySet[ModelVersion]:
    """The candidates that can be approved, and that no newer one has overtaken."""
    usable = ModelVersion.objects.filter(barred_because="").exclude(status=Status.COMPARISON)
    newest = usable.values("family", "patient").annotate(newest=Max("pk")).values("newest")
    return versions.filter(pk__in=newest, status=Status.CANDIDATE)


def refresh_predictions(version: ModelVersion) -> None:
    """Have the workers predict again for everyone whom this version serves, or served."""
    patient_pks = _own_patient(version) or list(Patient.objects.values_list("pk", flat=True))
    staleness.mark([version.family], patient_pks)


def _lock(version: ModelVersion, becoming: Status) -> None:
    """Lock the version and read it again. Its rivals are locked too, so that two people cannot each approve one."""
    list(rivals(version).select_for_update().order_by("pk").values_list("pk"))
    version.refresh_from_db()

    if version.status not in MAY_BECOME[becoming]:
        present = version.get_status_display().lower()
        raise Refusal(f"Model {version.pk} cannot be {becoming}: it is marked “{present}”.")


def _record(version: ModelVersion, status: Status, actor: Actor) -> None:
    version.status = status
    version.decided_by = author_of(actor)
    version.decided_at = timezone.now()
    version.save(update_fields=["status", "decided_by", "decided_at", "approval_reason"])

    subject = f"Model {version.pk} ({version.family}) {status}"
    audit.record(actor, audit.Action.CHANGE, subject, _own_patient(version))


def _own_patient(version: ModelVersion) -> list[int]:
    return [version.patient_id] if version.patient_id else []
