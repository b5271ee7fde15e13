"""Who may see what. Every query for patient data starts from `patients`."""

from typing import TypeAlias

from django.db.models import Q, QuerySet

from clinic.models import Job, ModelVersion, Patient, Role, Token, Unit, User
from predictors.catalogue import FAMILIES

CLINICIANS = (Role.STAFF, Role.NEPHROLOGIST)
NEPHROLOGISTS = (Role.NEPHROLOGIST,)
ADMINS = (Role.ADMIN,)
EVERY_ROLE = (*CLINICIANS, *ADMINS)

# None stands for the command line and Euvolem's own jobs, which can open the database anyway.
Actor: TypeAlias = User | None


def units(actor: Actor) -> QuerySet[Unit]:
    """The units whose patients the actor may see. An admin has none."""
    if actor is None:
        return Unit.objects.all()
    return actor.units.all() if actor.is_clinician else Unit.objects.none()


def patients(actor: Actor) -> QuerySet[Patient]:
    return Patient.objects.all() if actor is None else Patient.objects.filter(unit__in=units(actor))


def patients_of_device(token: Token) -> QuerySet[Patient]:
    """Those whose readings a device token may send."""
    return Patient.objects.filter(unit=token.unit_id)


def families(actor: Actor) -> list[str]:
    if actor is None or actor.is_nephrologist:
        return list(FAMILIES)
    return [name for name, entry in FAMILIES.items() if actor.is_clinician and not entry.prognosis]


def model_versions(actor: Actor) -> QuerySet[ModelVersion]:
    return ModelVersion.objects.filter(_pooled_or_own(actor), family__in=families(actor))


def jobs(actor: Actor) -> QuerySet[Job]:
    """A job's own fields name no patient, so an admin may see them all."""
    if actor is None or actor.is_admin:
        return Job.objects.all()
    found = Job.objects.filter(_pooled_or_own(actor))
    if closed := FAMILIES.keys() - families(actor):
        # Training names its family, and a refresh its topic. Without `has_key`, SQL's null would drop other jobs.
        for name in ("family", "topic"):
            found = found.exclude(Q(arguments__has_key=name) & Q(**{f"arguments__{name}__in": closed}))
    return found


def _pooled_or_own(actor: Actor) -> Q:
    return Q(patient=None) | Q(patient__unit__in=units(actor))
