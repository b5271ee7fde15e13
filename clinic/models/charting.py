"""What staff note at the chair, beside the seven kinds of record."""

from django.db import models

from clinic.models.clinical import Record, Session

SYMPTOMS = {
    "cramps": "Cramps",
    "dizziness": "Dizziness",
    "nausea": "Nausea or vomiting",
    "headache": "Headache",
    "chest_pain": "Chest pain",
    "breathlessness": "Breathlessness",
    "unresponsive": "Fainting or loss of response",
}
ACTIONS = {
    "uf_reduced": "Ultrafiltration reduced",
    "uf_stopped": "Ultrafiltration stopped",
    "laid_flat": "Laid flat",
    "fluid_given": "Fluid given",
    "dialysate_cooled": "Dialysate cooled",
    "doctor_called": "Doctor called",
    "ended_early": "Ended early",
}


class SessionEvent(Record):
    """A symptom, an action or a note."""

    session = models.ForeignKey(Session, models.PROTECT, db_index=False)
    at = models.DateTimeField()
    event = models.CharField(max_length=20, choices=SYMPTOMS | ACTIONS | {"note": "Note"})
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
