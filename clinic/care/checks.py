"""Which routine checks a patient is due for."""

from dataclasses import dataclass
from datetime import date
from typing import Self

from clinic.models import Summary, Unit


@dataclass(frozen=True)
class Checks:
    # A check's name, the `Summary` field that dates it, and the days after which it is due.
    kept: list[tuple[str, str, float]]

    @classmethod
    def of(cls, unit: Unit) -> Self:
        """Only those that the unit records: where there is no BCM, nobody is overdue for one."""
        summaries = Summary.objects.filter(patient__unit=unit)
        every = [("BCM", "last_bcm_on", unit.bcm_due_days), ("Labs", "last_labs_on", unit.labs_due_days)]
        return cls([check for check in every if summaries.exclude(**{check[1]: None}).exists()])

    def due(self, summary: Summary | None, day: date) -> tuple[tuple[str, date | None], ...]:
        """Each check that is due, with the day on which it was last done."""
        if summary is None:
            return ()
        last = [(name, getattr(summary, field), days) for name, field, days in self.kept]
        return tuple((name, done) for name, done, days in last if done is None or (day - done).days > days)
