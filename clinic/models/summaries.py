"""Figures worked out ahead by `clinic.care.summaries`, so that a list reads one row a patient."""

from typing import TypedDict

from django.db import models

from clinic.models.clinical import measurement
from clinic.models.patients import Patient
from clinic.models.units import Unit

REVIEW_TESTS = ("ktv", "urr", "hemoglobin", "albumin", "potassium", "phosphate", "pth")


class StoredResult(TypedDict):
    """A value of `Summary.labs`."""

    value: float | None
    qualifier: str | None
    calculated: bool
    age: int
    other_schedule: str | None
    # As ISO text.
    day: str


class EarlierSessions(TypedDict):
    """What `Summary.earlier` is asked for by name. It holds the other counts and means too."""

    sessions: int
    cuff_sessions: int
    nadir_sessions: int
    pre_sbp: float | None
    gain_percent: float | None


def count() -> models.PositiveIntegerField:
    return models.PositiveIntegerField(default=0)


class SessionCounts(models.Model):
    sessions = count()
    # Those with a cuff reading, and of them those with a systolic under the limit or a fall of 20 mmHg.
    cuff_sessions = count()
    nadir_sessions = count()
    # A fall can be judged only against a pre-dialysis systolic.
    baseline_sessions = count()
    fall_sessions = count()
    # Those with a known ultrafiltration rate, and of them those over the warning limit.
    rate_sessions = count()
    fast_sessions = count()

    class Meta:
        abstract = True


class Summary(SessionCounts):
    """The counts and means are over the last `RECENT_SESSIONS` finished sessions, however old."""

    patient = models.OneToOneField(Patient, models.CASCADE, primary_key=True, related_name="summary")
    first_session_on = models.DateField(null=True)
    last_session_on = models.DateField(null=True)
    nadir_share = measurement()
    fall_share = measurement()
    pre_sbp = measurement()
    nadir_sbp = measurement()
    post_sbp = measurement()
    gain_kg = measurement()
    gain_percent = measurement()
    uf_rate = measurement()
    post_weight_kg = measurement()
    # Post-dialysis weight less the dry weight then in force.
    over_dry_weight_kg = measurement()
    # The same figures for as many sessions before those.
    earlier = models.JSONField(null=True)
    # Session by session over both spans, oldest first: {"pre_sbp": [142, None, …], …}.
    trail = models.JSONField(null=True)

    last_bcm_on = models.DateField(null=True)
    # The latest measurement taken before a session, not during or just after one.
    oh_on = models.DateField(null=True)
    oh_age = models.PositiveSmallIntegerField(null=True)
    oh_l = measurement()
    oh_percent = measurement()
    normal_ecw_l = measurement()
    # Weight − OH at the latest visit with a weight.
    normal_weight_on = models.DateField(null=True)
    normal_weight_kg = measurement()
    # A `FluidCourse`: how weights and pressures stand, how they stood, and what followed the last step.
    fluid_course = models.JSONField(null=True)

    last_labs_on = models.DateField(null=True)
    # The latest `StoredResult` of each of `REVIEW_TESTS`; of Kt/V and URR, only the one that gives the dose.
    labs = models.JSONField(default=dict)

    @property
    def is_worked_out(self) -> bool:
        """False for the empty summary that stands in until the worker has reached the patient."""
        return not self._state.adding


class MonthCounts(SessionCounts):
    unit = models.ForeignKey(Unit, models.CASCADE, related_name="+")
    month = models.DateField()
    # Patients, each by their last result of the month.
    measured_patients = count()
    overloaded_patients = count()
    dosed_patients = count()
    underdosed_patients = count()

    class Meta:
        abstract = True


class PatientMonth(MonthCounts):
    patient = models.ForeignKey(Patient, models.CASCADE, db_index=False, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["patient", "month"], name="one_row_a_patient_month")]


class UnitMonth(MonthCounts):
    """The sum of the unit's `PatientMonth` rows."""

    class Meta:
        constraints = [models.UniqueConstraint(fields=["unit", "month"], name="one_row_a_unit_month")]
