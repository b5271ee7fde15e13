"""The record of who saw, changed or exported what. Calls are explicit, since signals miss bulk writes."""

from collections.abc import Iterable

from django.db import transaction

from clinic.accounts.actors import Actor, author_of
from clinic.models import AuditedPatient, AuditEntry, Patient

Action = AuditEntry.Action


@transaction.atomic
def record(actor: Actor, action: str, subject: str, patients: Iterable[Patient | int] = ()) -> None:
    """Admins read `subject`, so it must hold no patient data."""
    entry = AuditEntry.objects.create(user=author_of(actor), action=action, subject=subject[:300])
    keys = {patient if isinstance(patient, int) else patient.pk for patient in patients}
    AuditedPatient.objects.bulk_create(AuditedPatient(entry=entry, patient_id=key) for key in keys)
