"""Everything that needs attention in one patient."""

from clinic.care.concerns import checks, labs, sessions
from clinic.care.concerns.concern import Concern, urgent_first
from clinic.care.concerns.fluid import FluidStatus
from clinic.care.labs import LabSeries


def all_concerns(fluid: FluidStatus, lab_series: list[LabSeries]) -> list[Concern]:
    """Urgent ones first. There are none for a patient who has left."""
    patient, summary, today = fluid.patient, fluid.summary, fluid.today
    if patient.left_on:
        return []

    due_checks = checks.due(checks.recorded_by(patient.unit, [summary]), summary, today)
    return urgent_first(
        [
            *sessions.absence(summary, today),
            *fluid.concerns,
            *labs.concerns([series.latest for series in lab_series], today),
            *(due.concern for due in due_checks),
        ]
    )
