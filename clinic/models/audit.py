from django.conf import settings
from django.db import models
from django.utils import timezone


class AuditEntry(models.Model):
    class Action(models.TextChoices):
        VIEW = "view"
        CHANGE = "change"
        EXPORT = "export"
        ADMINISTER = "administer"
        SIGN_IN = "sign_in"

    at = models.DateTimeField(default=timezone.now, db_index=True)
    # Null for the command line and for Euvolem's own jobs.
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+")
    action = models.CharField(max_length=10, choices=Action)
    # Admins read this, so it names a page or a kind of record and never a value.
    subject = models.CharField(max_length=300)


class AuditedPatient(models.Model):
    entry = models.ForeignKey(AuditEntry, models.CASCADE, related_name="patients")
    # The entry outlives a patient whose upload is undone.
    patient = models.ForeignKey("Patient", models.DO_NOTHING, db_constraint=False, related_name="+")
