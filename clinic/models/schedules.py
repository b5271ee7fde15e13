from datetime import date

from django.db import models
from django.db.models.functions import Coalesce

from clinic.models.patients import Patient

NO_SESSION = "-"
# For queries of patients.
WEEK_IN_FORCE = Coalesce("schedule__set_week", "schedule__usual_week", models.Value(""))


class Schedule(models.Model):
    """A week has a `Shift` or `NO_SESSION` for each day from Monday: "m-m-m--". Today reads every row."""

    patient = models.OneToOneField(Patient, models.CASCADE, primary_key=True, related_name="schedule")
    # Inferred by `clinic.care.summaries`. Empty with no recent sessions.
    usual_week = models.CharField(max_length=7, blank=True)
    # Where someone set a week, it stands in place of the usual one.
    set_week = models.CharField(max_length=7, null=True)  # noqa: DJ001
    # As the unit names it, such as "4" or "B2".
    chair = models.CharField(max_length=20, blank=True)
    # Another chair, for that day alone. A session takes its chair when it is opened, and keeps it.
    day_chair = models.CharField(max_length=20, blank=True)
    day_chair_on = models.DateField(null=True)

    def chair_on(self, day: date) -> str:
        return self.day_chair if day == self.day_chair_on else self.chair

    @property
    def week(self) -> str:
        return self.set_week or self.usual_week
