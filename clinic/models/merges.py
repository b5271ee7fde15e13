from collections.abc import Collection

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone

from clinic.models.patients import Patient


class PatientMerge(models.Model):
    """A merge that stands. The retired patient's row is gone, and their ID leads to the survivor."""

    survivor = models.ForeignKey(Patient, models.PROTECT, related_name="merges")
    retired_identifier = models.CharField(max_length=64, unique=True)
    # The primary key that they had, which old page addresses and the audit log still hold.
    retired_pk = models.BigIntegerField(unique=True)
    at = models.DateTimeField(default=timezone.now)
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+")
    reason = models.CharField(max_length=1000)
    # Those whose rows the merge joined or set aside. None of them can be undone while it stands.
    uploads = models.ManyToManyField("Upload", related_name="merges")


class MergeJournal(models.Model):
    """A `clinic.records.merging.journal.Journal`, kept apart so that looking up an ID stays light."""

    merge = models.OneToOneField(PatientMerge, models.CASCADE, primary_key=True, related_name="journal")
    content = models.JSONField()


def survivor_of(retired_pk: int | str, patients: models.QuerySet[Patient]) -> Patient | None:
    """The one of these patients who has taken over from a patient who had that primary key."""
    return patients.select_related("unit").filter(merges__retired_pk=retired_pk).first()


def known_as(identifiers: Collection[str]) -> Q:
    """Matches the patients who have one of these IDs, or have taken it over in a merge."""
    merges = PatientMerge.objects.filter(retired_identifier__in=identifiers)
    return Q(identifier__in=identifiers) | Q(pk__in=merges.values("survivor"))
