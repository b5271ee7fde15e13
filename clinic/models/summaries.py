"""Figures worked out ahead by `clinic.care.summaries`, so that a list reads one row a patient."""

from collections import Counter
from datetime import datetime
from typing import TypedDict

from django.db import models

from clinic.models.alerts import Alert
from clinic.models.clinical import measurement
from clinic.models.patients import Patient
from clinic.models.units import Shift, Unit

REVIEW_TESTS = ("ktv", "urr", "hemoglobin", "albumin", "potassium", "phosphate", "pth")
# Those of which the quality pack gives the share in range.
TARGET_TESTS = ("hemoglobin", "phosphate", "potassium", "albumin")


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
    # The session weights that these figures leave out, each as [the session's start in epoch seconds, kg].
    doubtful_weights = models.JSONField(null=True)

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

    def doubts(self, started_at: datetime | None, kg: float | None) -> bool:
        """Whether this weight of that session is left out. One that has since been corrected is not."""
        return started_at is not None and [int(started_at.timestamp()), kg] in (self.doubtful_weights or [])


class ReviewFlag(models.Model):
    """A figure that the monthly review list flags for a patient. See `clinic.care.review_flags`."""

    patient = models.ForeignKey(Patient, models.CASCADE, db_index=False, related_name="review_flags")
    figure = models.CharField(max_length=20)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["patient", "figure"], name="one_flag_a_figure")]


def action_count(action: str) -> str:
    """The field of `MonthCounts` that counts the answers with this `Alert.Action`."""
    return f"action_{action}"


class MonthCounts(SessionCounts):
    """It also has fields for each of `TARGET_TESTS` and each `Alert.Action`, which are added below."""

    unit = models.ForeignKey(Unit, models.CASCADE, db_index=False, related_name="+")
    month = models.DateField()
    # That of most of the patient's sessions in the month, or else their last. Empty before their first.
    shift = models.CharField(max_length=1, choices=Shift, blank=True, default="")

    patients = count()
    deaths = count()
    # Patients, each by their last result of the month.
    measured_patients = count()
    overloaded_patients = count()
    dosed_patients = count()
    underdosed_patients = count()

    missed_sessions = count()
    # Those with an end and a planned length, and of them those that were cut short.
    timed_sessions = count()
    shortened_sessions = count()

    alerts = count()
    low_alerts = count()
    risk_alerts = count()
    unanswered_alerts = count()
    # These include the unanswered.
    late_alerts = count()

    class Meta:
        abstract = True

    def counts(self) -> Counter[str]:
        return Counter({name: getattr(self, name) for name in MONTH_COUNTS})


for test in TARGET_TESTS:
    MonthCounts.add_to_class(f"{test}_judged", count())
    MonthCounts.add_to_class(f"{test}_off_target", count())
for action in Alert.Action.values:
    MonthCounts.add_to_class(action_count(action), count())

MONTH_COUNTS = [
    field.name for field in MonthCounts._meta.fields if isinstance(field, models.PositiveIntegerField)
]
# The fields of `PatientMonth` that say in words what was judged, such as "8.9 g/dL on 3 May 2026: low".
MONTH_RESULTS = [f"{name}_result" for name in ("oh", "dose", *TARGET_TESTS)]


class PatientMonth(MonthCounts):
    patient = models.ForeignKey(Patient, models.CASCADE, db_index=False, related_name="+")

    class Meta:
        indexes = [models.Index(fields=["month", "unit"])]
        constraints = [models.UniqueConstraint(fields=["patient", "month"], name="one_row_a_patient_month")]


for name in MONTH_RESULTS:
    PatientMonth.add_to_class(name, models.TextField(blank=True, default=""))


class UnitMonth(MonthCounts):
    """The sum of the `PatientMonth` rows of one of a unit's shifts."""

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["unit", "month", "shift"], name="one_row_a_shift_month")
        ]
