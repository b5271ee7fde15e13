"""The record of who saw, changed or exported what. Calls are explicit, since signals miss bulk writes."""

from collections.abc import Iterable

from django.db import transaction
from django.db.models import Q, QuerySet

from clinic.accounts.actors import Actor, author_of
from clinic.models import AuditedPatient, AuditEntry, Correction, NamedPatient, Patient, PatientMerge

Action = AuditEntry.Action


@transaction.atomic
def record(actor: Actor, action: str, subject: str, patients: Iterable[Patient | int] = ()) -> None:
    """Admins read `subject`, so it must hold no patient data."""
    entry = AuditEntry.objects.create(user=author_of(actor), action=action, subject=subject[:300])
    keys = {patient if isinstance(patient, int) else patient.pk for patient in patients}
    AuditedPatient.objects.bulk_create(AuditedPatient(entry=entry, patient_id=key) for key in keys)


def mentions_of(identifier: str) -> QuerySet[AuditedPatient]:
    """What the log holds of whoever has this ID or once had it, under each ID that they have had."""
    corrections = Correction.objects.filter(kind="patients", old__has_key="patient_id")
    old_ids = [(patient, old["patient_id"]) for patient, old in corrections.values_list("patient", "old")]
    old_ids += PatientMerge.objects.values_list("survivor", "retired_identifier")

    patients = {patient for patient, old_id in old_ids if old_id == identifier}
    patients.update(Patient.objects.filter(identifier=identifier).values_list("pk", flat=True))

    identifiers = {identifier, *(old_id for patient, old_id in old_ids if patient in patients)}
    identifiers.update(Patient.objects.filter(pk__in=patients).values_list("identifier", flat=True))

    merged = PatientMerge.objects.filter(survivor__in=patients)
    patients.update(merged.values_list("retired_pk", flat=True))

    # A file goes on naming a patient who has been removed, and can still be opened.
    in_files = NamedPatient.objects.filter(identifier__in=identifiers)
    removed = in_files.exclude(patient__in=Patient.objects.all())
    patients.update(removed.values_list("patient", flat=True).distinct())
    return AuditedPatient.objects.filter(Q(patient__in=patients) | Q(former_identifier__in=identifiers))
