"""Live alerts, the thresholds behind them, and the risk curves of past sessions."""

from datetime import datetime
from typing import TypedDict

import msgspec
from django.conf import settings
from django.db import models
from django.utils import timezone

from clinic.models.modelling import ModelVersion, Prediction
from clinic.models.patients import Patient
from clinic.models.units import Unit
from predictors.hypotension.definitions import DEFINITIONS


class AlertThreshold(models.Model):
    """A nephrologist's choice for one unit and one model. Rows are only added, and the latest holds."""

    unit = models.ForeignKey(Unit, models.PROTECT, related_name="+")
    version = models.ForeignKey(ModelVersion, models.PROTECT, related_name="+")
    # Both are empty where the choice was to turn alerts off.
    definition = models.CharField(max_length=20, blank=True)
    risk = models.FloatField(null=True)
    chosen_at = models.DateTimeField(default=timezone.now)
    chosen_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+")

    @property
    def event(self) -> str:
        return DEFINITIONS[self.definition]

    def is_reached(self, definition: str, risk: float) -> bool:
        return definition == self.definition and self.risk is not None and risk >= self.risk


class Alert(models.Model):
    """A risk that reached the threshold. Like a reading, it belongs to the session that covers its time."""

    class Action(models.TextChoices):
        CHECKED = "checked", "Checked the patient and the pressure"
        REDUCED_UF = "reduced_uf", "Reduced or paused ultrafiltration"
        REPOSITIONED = "repositioned", "Laid the patient flat"
        FLUID = "fluid", "Gave fluid"
        COOLED = "cooled", "Cooled the dialysate"
        DOCTOR = "doctor", "Called the doctor"
        NONE = "none", "No action needed"
        OTHER = "other", "Other (say what in the note)"

    patient = models.ForeignKey(Patient, models.CASCADE, db_index=False, related_name="alerts")
    at = models.DateTimeField()
    prediction = models.OneToOneField(Prediction, models.RESTRICT, related_name="alert")
    threshold = models.ForeignKey(AlertThreshold, models.PROTECT, related_name="+")
    risk = models.FloatField()

    acknowledged_at = models.DateTimeField(null=True)
    acknowledged_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+")
    actions = models.JSONField(default=list)
    note = models.CharField(max_length=500, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["patient", "at"], name="one_alert_a_time")]

    @property
    def actions_taken(self) -> list[str]:
        return [self.Action(action).label.partition(" (")[0] for action in self.actions]

    @property
    def reasons(self) -> list[str]:
        return self.prediction.idh_live_details["reasons"][self.threshold.definition]


class RiskPoint(TypedDict):
    """The live risk at one minute of a session."""

    at: datetime
    # Both by definition, and empty where there is a refusal.
    risks: dict[str, float]
    reasons: dict[str, list[str]]
    refusal: str


class RiskCurve(models.Model):
    """A past session scored minute by minute, after the event. It is computed again whenever it is outdated."""

    patient = models.ForeignKey(Patient, models.CASCADE, db_index=False, related_name="+")
    started_at = models.DateTimeField()
    version = models.ForeignKey(ModelVersion, models.CASCADE, related_name="+")
    # Of the session's values when it was scored.
    fingerprint = models.CharField(max_length=64)
    # A `RiskPoint` for each minute.
    points = models.JSONField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["patient", "started_at"], name="one_curve_a_session")]

    @property
    def risk_points(self) -> list[RiskPoint]:
        return msgspec.convert(self.points, list[RiskPoint])
