"""The starter models that ship with Euvolem, for a unit with too few records to train its own.

They were fitted on simulated sessions alone, by `python -m clinic.demo.starters`. Each has a model file and a
report in this folder.
"""

from datetime import timedelta
from pathlib import Path

import msgspec
from django.db import transaction
from django.utils import timezone

from clinic.accounts import audit
from clinic.accounts.actors import Actor
from clinic.modelling import files, readiness
from clinic.modelling.requests import TrainingRequest
from clinic.models import ModelReport, ModelVersion, Unit
from clinic.refusal import Refusal

FAMILIES = ("idh-pre", "idh-live")
FOLDER = Path(__file__).parent
# While a starter serves, the unit's own model is tried against it this often.
CHALLENGE_EVERY = timedelta(days=7)


def serving(family: str) -> ModelVersion | None:
    return ModelVersion.objects.approved().filter(family=family, method=ModelVersion.STARTER).first()


@transaction.atomic
def offer(family: str, actor: Actor) -> ModelVersion:
    """The family's starter as a version, to be approved like any other. It is added the first time only."""
    if family not in FAMILIES:
        raise Refusal(f"There is no starter for this family. There is one for: {', '.join(FAMILIES)}.")

    # So that two clicks add one version.
    Unit.objects.select_for_update(no_key=True).order_by("pk").first()
    if added := ModelVersion.objects.filter(
        family=family, method=ModelVersion.STARTER, barred_because=""
    ).last():
        return added

    shipped = msgspec.json.decode((FOLDER / f"{family}.json").read_bytes())
    version = ModelVersion(
        family=family,
        status=ModelVersion.Status.CANDIDATE,
        method=ModelVersion.STARTER,
        beats_baseline=False,
        seconds=0,
        **shipped["version"],
    )
    files.write(version, (FOLDER / f"{family}.safetensors").read_bytes())
    version.save()
    ModelReport.objects.create(version=version, **shipped["report"])

    audit.record(actor, audit.Action.CHANGE, f"Model {version.pk} ({family}) added: the starter")
    return version


def queue_challengers() -> None:
    """Train the unit's own model beside each starter in use, once there are records enough."""
    families = [family for family in FAMILIES if serving(family)]
    readiness.keep_current(families)
    counted = readiness.known()

    local = ModelVersion.objects.exclude(method=ModelVersion.STARTER)
    recent = local.filter(trained_at__gt=timezone.now() - CHALLENGE_EVERY)
    for family in families:
        if family in counted and not counted[family].refusal and not recent.filter(family=family).exists():
            TrainingRequest(family).queue()
