from datetime import timedelta
from typing import TypedDict

from django.conf import settings
from django.db import models
from django.utils import timezone

from clinic.models.modelling import Prediction
from clinic.models.patients import Patient

# With no review since, a change is measured from this long ago.
COMPARED_WITH = timedelta(weeks=4)


class FluidLevels(TypedDict):
    """Where a patient stood, by their last few sessions and their last pre-dialysis BCM. Days are ISO text."""

    last_session_on: str | None
    arrives_kg: float | None
    leaves_kg: float | None
    pre_sbp: float | None
    low_sessions: int | None
    cuff_sessions: int | None

    bcm_on: str | None
    oh_l: float | None
    normal_weight_kg: float | None


class FluidCourse(TypedDict):
    """A value of `Summary.fluid_course`."""

    now: FluidLevels | None
    earlier: FluidLevels | None

    # The last change of dry weight.
    step_on: str | None
    step_from_kg: float | None
    step_to_kg: float | None
    before_step: FluidLevels | None
    after_step: FluidLevels | None

    # The first session after the last long gap.
    back_on: str | None
    gap_days: int | None


class FluidReview(models.Model):
    """A nephrologist's decision on the fluid round, with the predictions that were on the screen."""

    patient = models.ForeignKey(Patient, models.CASCADE, db_index=False, related_name="fluid_reviews")
    at = models.DateTimeField(default=timezone.now)
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, db_index=False, related_name="+")
    # Null where the dry weight was kept.
    new_dry_weight_kg = models.FloatField(null=True)
    note = models.CharField(max_length=1000, blank=True)
    # Set where things were accepted as they are. Until then, only a change brings the patient back.
    ask_again_on = models.DateField(null=True)
    # The reasons for review that stood, and the `FluidLevels`. Later changes are measured from them.
    reasons = models.JSONField(default=list)
    levels = models.JSONField(null=True)
    dry_weight_prediction = models.ForeignKey(Prediction, models.RESTRICT, null=True, related_name="+")
    hydration_prediction = models.ForeignKey(Prediction, models.RESTRICT, null=True, related_name="+")

    class Meta:
        indexes = [models.Index(fields=["patient", "at"])]


class FluidRank(models.Model):
    """How many changes and reasons for review a patient has, so that the round can be ordered and paged in SQL."""

    patient = models.OneToOneField(Patient, models.CASCADE, primary_key=True, related_name="fluid_rank")
    reasons = models.PositiveSmallIntegerField()
    urgent = models.PositiveSmallIntegerField()
    changes = models.PositiveSmallIntegerField(default=0)
