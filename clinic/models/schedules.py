from django.db import models

from clinic.models.patients import Patient

NO_SESSION = "-"


class Schedule(models.Model):
    """A week that someone set. It stands in place of the one inferred from recent sessions."""

    patient = models.OneToOneField(Patient, models.CASCADE, primary_key=True, related_name="schedule")
    # A `Shift` or `NO_SESSION` for each day from Monday: "m-m-m--".
    week = models.CharField(max_length=7)
