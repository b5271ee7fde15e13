"""Clinical rows. Labels, units and ranges are in `predictors.schema.variables`; `clinic.records` is the only writer."""

from datetime import date
from typing import Self

from django.conf import settings
from django.db import models

from clinic.models.patients import Patient


def measurement() -> models.FloatField:
    return models.FloatField(null=True)


class Record(models.Model):
    # Each table's unique key begins with the patient, and serves as this index.
    patient = models.ForeignKey(Patient, models.PROTECT, db_index=False)
    upload = models.ForeignKey("Upload", models.PROTECT, null=True, related_name="+")
    author = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.PROTECT, null=True, db_index=False, related_name="+"
    )

    class Meta:
        abstract = True


class Session(Record):
    started_at = models.DateTimeField(db_index=True)
    ended_at = models.DateTimeField(null=True)
    planned_minutes = measurement()
    pre_weight_kg = measurement()
    post_weight_kg = measurement()
    pre_sbp = measurement()
    pre_dbp = measurement()
    pre_pulse = measurement()
    post_sbp = measurement()
    post_dbp = measurement()
    post_pulse = measurement()
    body_temp_c = measurement()
    uf_goal_ml = measurement()
    uf_removed_ml = measurement()
    modality = models.CharField(max_length=200, blank=True)
    dialyser = models.CharField(max_length=200, blank=True)
    blood_flow = measurement()
    dialysate_flow = measurement()
    dialysate_temp = measurement()
    dialysate_sodium = measurement()

    class Meta:
        default_related_name = "sessions"
        constraints = [models.UniqueConstraint(fields=["patient", "started_at"], name="one_session_a_time")]


class Reading(Record):
    """It belongs to whichever session covers its time."""

    measured_at = models.DateTimeField()
    sbp = measurement()
    dbp = measurement()
    map = measurement()
    pulse = measurement()
    arterial_pressure = measurement()
    venous_pressure = measurement()
    tmp = measurement()
    blood_flow = measurement()
    dialysate_flow = measurement()
    uf_rate = measurement()
    uf_volume = measurement()
    dialysate_temp = measurement()
    dialysate_sodium = measurement()
    conductivity = measurement()

    class Meta:
        default_related_name = "readings"
        # With a machine feed only one row in thirty has a cuff pressure, and most queries want only those.
        indexes = [
            models.Index(
                fields=["patient", "measured_at"], condition=models.Q(sbp__isnull=False), name="cuff_readings"
            )
        ]
        constraints = [models.UniqueConstraint(fields=["patient", "measured_at"], name="one_reading_a_time")]


class LabResult(Record):
    sampled_at = models.DateTimeField()
    test = models.CharField(max_length=40)
    timing = models.CharField(max_length=4, blank=True)
    # In the test's stored unit. Null where the lab gave only words, such as "haemolysed".
    value = measurement()
    # "<" or ">" where the lab gave a limit.
    qualifier = models.CharField(max_length=2, blank=True)
    original_text = models.CharField(max_length=200, blank=True)
    original_unit = models.CharField(max_length=40, blank=True)

    class Meta:
        default_related_name = "labs"
        constraints = [
            models.UniqueConstraint(
                fields=["patient", "test", "sampled_at", "timing"], name="one_result_a_sample"
            )
        ]


class BcmQuerySet(models.QuerySet["BcmMeasurement"]):
    def usable(self) -> Self:
        """What models and trends may use."""
        return self.filter(review__in=[BcmMeasurement.Review.SOUND, BcmMeasurement.Review.ACCEPTED])


class BcmMeasurement(Record):
    class Review(models.TextChoices):
        SOUND = "sound"
        FLAGGED = "flagged"
        ACCEPTED = "accepted"
        REJECTED = "rejected"

    measured_at = models.DateTimeField()
    oh_l = models.FloatField()
    weight_kg = measurement()
    height_cm = measurement()
    sbp = measurement()
    dbp = measurement()
    tbw_l = measurement()
    ecw_l = measurement()
    icw_l = measurement()
    lti = measurement()
    fti = measurement()
    ltm_kg = measurement()
    atm_kg = measurement()
    fat_kg = measurement()
    cell_mass_kg = measurement()
    v_urea_l = measurement()
    re_ohm = measurement()
    ri_ohm = measurement()
    quality = measurement()
    # Such as {"z_50_khz": 512.3, "phi_50_khz": 4.9}.
    spectrum = models.JSONField(null=True)
    review = models.CharField(max_length=8, choices=Review, default=Review.SOUND)

    objects = BcmQuerySet.as_manager()

    class Meta:
        default_related_name = "bcm"
        indexes = [models.Index(fields=["patient"], condition=models.Q(review="flagged"), name="flagged_bcm")]
        constraints = [models.UniqueConstraint(fields=["patient", "measured_at"], name="one_bcm_a_time")]


class DryWeightQuerySet(models.QuerySet["DryWeight"]):
    def in_force(self, day: date) -> Self:
        """Those set by that day, newest first. A patient's first is their dry weight on it."""
        return self.filter(set_on__lte=day).order_by("-set_on")


class DryWeight(Record):
    set_on = models.DateField()
    dry_weight_kg = models.FloatField()
    reason = models.CharField(max_length=1000, blank=True)
    # What the model said when the nephrologist chose.
    prediction = models.ForeignKey("Prediction", models.PROTECT, null=True, related_name="+")

    objects = DryWeightQuerySet.as_manager()

    class Meta:
        default_related_name = "dry_weights"
        constraints = [models.UniqueConstraint(fields=["patient", "set_on"], name="one_dry_weight_a_day")]


class Outcome(Record):
    date = models.DateField()
    outcome = models.CharField(max_length=20)

    class Meta:
        default_related_name = "outcomes"
        constraints = [
            models.UniqueConstraint(fields=["patient", "date", "outcome"], name="one_outcome_a_day")
        ]


TABLES: dict[str, type[models.Model]] = {
    "patients": Patient,
    "sessions": Session,
    "readings": Reading,
    "labs": LabResult,
    "bcm": BcmMeasurement,
    "dry_weights": DryWeight,
    "outcomes": Outcome,
}
