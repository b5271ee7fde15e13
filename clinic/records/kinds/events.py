"""Symptoms, actions and notes that staff chart in a session, by `clinic.records.note_event`."""

from clinic.models import SessionEvent
from clinic.models.charting import ACTIONS, SYMPTOMS
from clinic.records.kind import RecordKind
from predictors.schema.kinds import Kind
from predictors.schema.variables import Variable


class Events(RecordKind[SessionEvent]):
    schema = Kind(
        "events",
        "Events",
        columns=("patient_id", "at", "event", "note"),
        required=("patient_id", "at", "event"),
        key=("patient_id", "at", "event"),
        dated_by="at",
        own_variables=(
            Variable("at", "Time", type="time"),
            Variable("event", "Entry", type="choice", choices=SYMPTOMS | ACTIONS | {"note": "Note"}),
            Variable("note", "Note", type="text", max_length=1000),
        ),
    )
    table = SessionEvent
    singular = "Charted entry"
    in_files = False


KIND = Events()
