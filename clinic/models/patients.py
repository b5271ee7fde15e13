from datetime import date

from django.db import models
from django.urls import reverse

from clinic.models.names import SortNameField
from clinic.models.units import Unit

# The order of every list of patients.
BY_NAME = ("sort_name", "id")


class Precision(models.TextChoices):
    """How much of a date is known. A year alone is stored as 1 July, and a month as its 15th."""

    DAY = "day"
    MONTH = "month"
    YEAR = "year"


class Patient(models.Model):
    # The `patient_id` of files and the API. Django keeps that name for foreign keys to this table.
    identifier = models.CharField(max_length=64, unique=True)
    unit = models.ForeignKey(Unit, models.PROTECT, related_name="patients")
    birth_date = models.DateField()
    birth_date_precision = models.CharField(max_length=5, choices=Precision, default=Precision.DAY)
    family_name = models.CharField(max_length=200, blank=True)
    given_name = models.CharField(max_length=200, blank=True)
    sort_name = SortNameField(default="", editable=False)
    sex = models.CharField(max_length=1, blank=True)
    diabetes = models.BooleanField(null=True)
    first_dialysis_date = models.DateField(null=True)
    first_dialysis_date_precision = models.CharField(max_length=5, choices=Precision, default=Precision.DAY)
    admitted_date = models.DateField(null=True)
    admitted_date_precision = models.CharField(max_length=5, choices=Precision, default=Precision.DAY)
    height_cm = models.FloatField(null=True)

    # The writer keeps these two in step with the outcomes. Both are empty while the patient is under care.
    left_on = models.DateField(null=True)
    left_because = models.CharField(max_length=20, blank=True)

    upload = models.ForeignKey("Upload", models.PROTECT, null=True, related_name="+")

    class Meta:
        indexes = [
            models.Index(fields=["unit", *BY_NAME], condition=models.Q(left_on=None), name="patients_by_name")
        ]

    def get_absolute_url(self) -> str:
        return reverse("patient", args=[self.pk])

    @property
    def name(self) -> str:
        return ", ".join(filter(None, [self.family_name, self.given_name])) or self.identifier

    @property
    def initials(self) -> str:
        """As in "W.A."; empty for a patient with no name, since a wall must never show an ID."""
        names = [name for name in (self.given_name, self.family_name) if name]
        # A file may give the whole name in one column.
        if len(names) == 1 and len(words := names[0].split()) > 1:
            names = [words[0], words[-1]]
        return "".join(f"{name[0].upper()}." for name in names)

    @property
    def has_died(self) -> bool:
        return self.left_because == "death"

    @property
    def age(self) -> int:
        """Whole years, today or on leaving the unit."""
        return self.age_on(self.left_on or self.unit.today())

    def age_on(self, day: date) -> int:
        born = self.birth_date
        return day.year - born.year - ((day.month, day.day) < (born.month, born.day))
