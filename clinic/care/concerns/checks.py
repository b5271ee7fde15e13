"""Is the patient due a routine check?"""

from collections.abc import Collection
from datetime import date
from typing import NamedTuple

from clinic.care.concerns.concern import Concern, Evidence
from clinic.models import Summary, Unit
from predictors.reporting import wording


class Check(NamedTuple):
    name: str
    # The `Summary` field that says when it was last done.
    dated_by: str
    due_after_days: float
    evidence: Evidence


class DueCheck(NamedTuple):
    check: Check
    last_on: date | None

    @property
    def concern(self) -> Concern:
        detail = f"last on {wording.day(self.last_on)}" if self.last_on else "none on record"
        return Concern(f"{self.check.name} due", detail, self.check.evidence)


def recorded_by(unit: Unit, at_hand: Collection[Summary]) -> list[Check]:
    """The checks that the unit records. Where there is no BCM, nobody is overdue for one.

    The summaries `at_hand`, which are of the unit's patients, nearly always answer without a query.
    """
    every = [
        Check("BCM", "last_bcm_on", unit.bcm_due_days, Evidence.BCM),
        Check("Labs", "last_labs_on", unit.labs_due_days, Evidence.LABS),
    ]

    def is_recorded(check: Check) -> bool:
        if any(getattr(summary, check.dated_by) for summary in at_hand):
            return True
        return Summary.objects.filter(patient__unit=unit).exclude(**{check.dated_by: None}).exists()

    return [check for check in every if is_recorded(check)]


def due(checks: list[Check], summary: Summary, today: date) -> list[DueCheck]:
    if not summary.is_worked_out:
        return []

    found = []
    for check in checks:
        last_on: date | None = getattr(summary, check.dated_by)
        if last_on is None or (today - last_on).days > check.due_after_days:
            found.append(DueCheck(check, last_on))
    return found
