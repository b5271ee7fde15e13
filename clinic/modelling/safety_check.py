"""After an upgrade, bars the stored models that cannot serve safely, and queues their replacements.

A migration asks for this by setting `awaits_safety_check`. It cannot do the work itself, since only today's
library can open a model file.
"""

from django.db import transaction

from clinic.accounts import audit
from clinic.accounts.actors import SYSTEM
from clinic.modelling import approval, files
from clinic.modelling.requests import TrainingRequest
from clinic.models import ModelVersion
from predictors import storage


def check_stored_models() -> None:
    """Check each version that awaits it. After a crash, calling it again finishes the work."""
    for version in ModelVersion.objects.filter(awaits_safety_check=True).order_by("pk"):
        try:
            because = version.barred_because or version.why_never_approvable or _why_unsafe(version)
        except files.UnusableModelFile:
            # It gives no number meanwhile, and is checked once its file has been put back.
            continue

        with transaction.atomic():
            if because:
                _bar(version, because)
            ModelVersion.objects.filter(pk=version.pk).update(awaits_safety_check=False)


def _why_unsafe(version: ModelVersion) -> str:
    data = files.read(version)
    version.spec.load()
    try:
        return storage.why_unsafe(storage.loads(data))
    except storage.DamagedModel as why:
        return str(why)


def _bar(version: ModelVersion, because: str) -> None:
    this_version = ModelVersion.objects.filter(pk=version.pk)
    was_serving = version.status == ModelVersion.Status.APPROVED
    was_waiting = approval.waiting(this_version).exists()

    this_version.bar(because)
    if was_serving:
        approval.refresh_predictions(version)
    if was_serving or was_waiting:
        TrainingRequest(version.family, version.patient).queue()

    subject = f"Model {version.pk} ({version.family}) barred from use at an upgrade"
    audit.record(SYSTEM, audit.Action.CHANGE, subject, [version.patient_id] if version.patient_id else [])
