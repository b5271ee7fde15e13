"""What staff note at the chair, beside the seven kinds of record that models read."""

from django.db import models

from clinic.models.clinical import Record, Session
from predictors.schema.variables import EVENTS, SYMPTOMS


class SessionEvent(Record):
    """A symptom, an action or a note."""

    session = models.ForeignKey(Session, models.PROTECT, db_index=False)
    at = models.DateTimeField()
    event = models.CharField(max_length=20, choices=EVENTS)
    note = models.CharField(max_length=1000, blank=True)

    class Meta:
        default_related_name = "events"
        indexes = [models.Index(fields=["patient", "at"])]
        constraints = [models.UniqueConstraint(fields=["session", "at", "event"], name="event_once")]

    @property
    def is_symptom(self) -> bool:
        return self.event in SYMPTOMS


class MissedSession(Record):
    """A day on which the patient did not come. It is no `Session`, so that no rate or model counts it."""

    date = models.DateField()
    reason = models.CharField(max_length=1000)

    class Meta:
        default_related_name = "missed_sessions"
        indexes = [models.Index(fields=["date"])]
        constraints = [models.UniqueConstraint(fields=["patient", "date"], name="one_missed_session_a_day")]
