from datetime import date, time
from zoneinfo import ZoneInfo

from django.conf import settings
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils import timezone

from predictors.dialysis.age import ADULT_AGE
from predictors.dialysis.ultrafiltration import Limits
from predictors.schema.lab_units import LabDisplay, lab_display


def threshold(label: str, default: float, lowest: float, highest: float) -> models.FloatField:
    limits = [MinValueValidator(lowest), MaxValueValidator(highest)]
    return models.FloatField(label, default=default, validators=limits)


class Shift(models.TextChoices):
    MORNING = "m"
    AFTERNOON = "a"
    EVENING = "e"


class Unit(models.Model):
    class LabUnits(models.TextChoices):
        CONVENTIONAL = "conventional", "Conventional (g/dL, mg/dL)"
        SI = "si", "SI (g/L, mmol/L)"

    name = models.CharField(max_length=100, unique=True)
    time_zone = models.CharField(max_length=64)

    lab_units = models.CharField(max_length=12, choices=LabUnits, default=LabUnits.CONVENTIONAL)
    afternoon_from = models.TimeField("Afternoon shift: sessions from", default=time(10, 30))
    evening_from = models.TimeField("Evening shift: sessions from", default=time(15, 30))
    feed_opens_sessions = models.BooleanField("The machine feed opens and closes sessions", default=False)

    uf_rate_note = threshold("Adult: note above (mL/kg/h)", 10, 3, 30)
    uf_rate_warning = threshold("Adult: warn above (mL/kg/h)", 13, 3, 30)
    child_uf_hourly_percent = threshold("Child: warn above (% of weight an hour)", 1.5, 0.3, 5)
    child_uf_session_percent = threshold("Child: warn above (% of weight a session)", 5, 1, 15)
    washback_ml = threshold("Adult: washback allowance (mL)", 0, 0, 1000)
    child_washback_ml = threshold("Child: washback allowance (mL)", 0, 0, 500)
    nadir_limit = threshold("Hypotension: systolic under (mmHg)", 90, 70, 120)
    frequent_hypotension_percent = threshold("Frequent: share of recent sessions (%)", 30, 5, 100)
    overload_percent = threshold("Adult: overload, pre-dialysis OH/ECW above (%)", 15, 5, 40)
    child_overload_percent = threshold("Child: overload, pre-dialysis OH/ECW above (%)", 15, 5, 40)
    normal_oh_l = threshold("Adult: normal OH within ± (L)", 1.1, 0.3, 3)
    child_normal_oh_percent = threshold("Child: normal OH/ECW within ± (%)", 7, 2, 15)
    ktv_minimum = threshold("Kt/V: at least", 1.2, 0.3, 3)
    ktv_target = threshold("Kt/V: target", 1.4, 0.3, 3)
    urr_minimum = threshold("Urea reduction ratio: at least (%)", 65, 30, 90)
    dry_weight_step_kg = threshold("Adult: confirm a step over (kg)", 0.5, 0.1, 5)
    child_dry_weight_step_percent = threshold("Child: confirm a step over (% of weight)", 1, 0.2, 10)
    bcm_due_days = threshold("BCM is due after (days)", 90, 1, 730)
    labs_due_days = threshold("Labs are due after (days)", 35, 1, 730)

    # The limits that the unit has set in place of those of `care.ranges`, in stored units. None is no limit.
    lab_limits = models.JSONField(default=dict)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.name

    @classmethod
    def first(cls) -> "Unit":
        """An installation always has a unit, made when it is first needed."""
        return (
            cls.objects.first()
            or cls.objects.get_or_create(name="Dialysis unit", defaults={"time_zone": settings.TIME_ZONE})[0]
        )

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.time_zone)

    def today(self) -> date:
        return timezone.localdate(timezone=self.zone)

    def shift_at(self, start: time) -> str:
        """The shift of a session that begins at that local time."""
        if start >= self.evening_from:
            return Shift.EVENING
        return Shift.AFTERNOON if start >= self.afternoon_from else Shift.MORNING

    def lab(self, test: str) -> LabDisplay:
        return lab_display(test, self.lab_units == self.LabUnits.SI)

    @property
    def uf_limits(self) -> Limits:
        return Limits(
            self.uf_rate_note,
            self.uf_rate_warning,
            self.child_uf_hourly_percent,
            self.child_uf_session_percent,
        )

    def washback_for(self, age: float) -> float:
        """In mL: what a session gives back as rinse, and so must remove beyond the weight over dry."""
        return self.child_washback_ml if age < ADULT_AGE else self.washback_ml

    def largest_dry_weight_step(self, dry_weight_kg: float, age: float) -> float:
        """In kg. A larger change asks for confirmation."""
        if age < ADULT_AGE:
            return dry_weight_kg * self.child_dry_weight_step_percent / 100
        return self.dry_weight_step_kg
