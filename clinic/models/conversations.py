from django.conf import settings
from django.db import models
from django.utils import timezone

from clinic.models.modelling import Prediction
from clinic.models.patients import Patient


class Conversation(models.Model):
    """A talk about prognosis, and what was agreed. Only nephrologists read it.

    It is never edited or deleted: a wrong entry is struck out, and stays readable.
    """

    patient = models.ForeignKey(Patient, models.PROTECT, db_index=False, related_name="conversations")
    held_on = models.DateField()
    present = models.CharField(max_length=200)
    agreed = models.CharField(max_length=2000)
    # What was on the screen when the talk was recorded.
    prediction = models.ForeignKey(Prediction, models.RESTRICT, null=True, related_name="+")

    recorded_at = models.DateTimeField(default=timezone.now)
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, db_index=False, related_name="+")

    struck_out_at = models.DateTimeField(null=True)
    struck_out_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.PROTECT, null=True, db_index=False, related_name="+"
    )

    class Meta:
        # Staff may meet this name, where an undo says what stands in its way.
        verbose_name = "nephrologist’s note"
        indexes = [models.Index(fields=["patient", "held_on"])]
