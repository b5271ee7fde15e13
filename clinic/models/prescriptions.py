"""What stands between sessions: the nephrologist's prescription, and a patient's absences from the unit."""

from datetime import date, datetime
from typing import Self

from django.db import models
from django.db.models import Q

from clinic.models.clinical import Record, measurement
from predictors.dialysis.ultrafiltration import Caps
from predictors.schema.variables import WHEREABOUTS


class PrescriptionQuerySet(models.QuerySet["Prescription"]):
    def in_force(self, at: datetime) -> Self:
        """Those written by that time, newest first. A patient's first is their prescription then."""
        return self.filter(prescribed_at__lte=at).order_by("-prescribed_at")


class Prescription(Record):
    """One whole version of a standing prescription. The next replaces it, so an empty value lifts an order."""

    prescribed_at = models.DateTimeField()
    planned_minutes = measurement()
    max_uf_goal_ml = measurement()
    max_uf_rate = measurement()
    modality = models.CharField(max_length=200, blank=True)
    dialyser = models.CharField(max_length=200, blank=True)
    blood_flow = measurement()
    dialysate_flow = measurement()
    dialysate_temp = measurement()
    dialysate_sodium = measurement()
    pinned_note = models.CharField(max_length=300, blank=True)

    objects = PrescriptionQuerySet.as_manager()

    class Meta:
        default_related_name = "prescriptions"
        constraints = [
            models.UniqueConstraint(fields=["patient", "prescribed_at"], name="one_prescription_a_time")
        ]

    @property
    def caps(self) -> Caps:
        return Caps(self.max_uf_goal_ml, self.max_uf_rate)


class AbsenceQuerySet(models.QuerySet["Absence"]):
    def covering(self, day: date) -> Self:
        """Those that keep a patient from the unit on that day. On the day of their return they are expected."""
        return self.filter(Q(ends_on=None) | Q(ends_on__gt=day), away_from__lte=day)


class Absence(Record):
    """A stay in hospital or elsewhere, by a patient who remains under the unit's care."""

    away_from = models.DateField()
    whereabouts = models.CharField(max_length=10, choices=WHEREABOUTS)
    back_on = models.DateField(null=True)
    note = models.CharField(max_length=1000, blank=True)
    # The writer keeps this in step: `back_on`, or the day of a session that came sooner.
    ends_on = models.DateField(null=True)

    objects = AbsenceQuerySet.as_manager()

    class Meta:
        default_related_name = "absences"
        indexes = [models.Index(fields=["ends_on"])]
        constraints = [models.UniqueConstraint(fields=["patient", "away_from"], name="one_absence_a_day")]
