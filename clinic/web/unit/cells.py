"""What the monthly review list says of each patient."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta

from django.utils.html import conditional_escape
from django.utils.safestring import mark_safe

from clinic.care.concerns import labs, overload, sessions
from clinic.care.lab_results import LabTest, Result
from clinic.care.labs import DOSE_TESTS
from clinic.care.summaries.labs import stored_result
from clinic.models import Prediction, Summary, Unit
from clinic.web.templatetags.figures import Figure, fixed, flagged, latest_lab

# Within this time, a date's year goes without saying.
YEAR_UNSAID = timedelta(days=183)


@dataclass
class Cell:
    # None where nothing is recorded. Neighbouring `columns` then say so once.
    figure: Figure | None
    notes: Sequence[str] = ()
    columns: int = 1

    @property
    def note(self) -> str:
        """Each note on a line of its own, so that the columns stay narrow enough for paper."""
        if len(self.notes) == 1:
            return self.notes[0]
        return mark_safe(" <br>".join(map(conditional_escape, self.notes)))


@dataclass(frozen=True)
class Cells:
    """Formats one unit's summaries on one day. A cell with nothing recorded is None."""

    unit: Unit
    today: date
    tests: list[LabTest]

    def of(self, summary: Summary, hydration: Prediction | None) -> list[Cell | None]:
        results = {test.code: stored_result(summary, test) for test in self.tests}
        dose = labs.dose(result for result in results.values() if result)
        return [
            self._hypotension(summary),
            self._mean(summary.pre_sbp, "0"),
            self._mean(summary.gain_percent, "1", fixed(summary.gain_kg, "1 kg")),
            self._ultrafiltration(summary),
            self._overhydration(summary, hydration),
            self._lab(dose),
            *(self._lab(result) for code, result in results.items() if code not in DOSE_TESTS),
        ]

    def _hypotension(self, summary: Summary) -> Cell | None:
        if not summary.cuff_sessions or summary.last_session_on is None:
            return None

        flag = "Frequent" if sessions.is_often_hypotensive(summary, self.unit, self.today) else ""
        figure = Figure(f"{summary.nadir_sessions} of {summary.cuff_sessions}", flag, urgent=True)
        is_current = sessions.are_current(summary, self.today)
        return Cell(figure, self._dated(summary.last_session_on, is_current, prefix="to "))

    def _mean(self, value: float | None, pattern: str, *notes: str) -> Cell | None:
        return None if value is None else Cell(Figure(fixed(value, pattern), calculated=True), notes)

    def _ultrafiltration(self, summary: Summary) -> Cell | None:
        cell = self._mean(summary.uf_rate, "1")
        if cell is None or not summary.fast_sessions:
            return cell

        # The count carries the flag, since the mean may well be within the limit.
        if sessions.is_often_fast(summary, self.today):
            count = Figure(f"{summary.fast_sessions} of {summary.rate_sessions}", "Fast")
            return replace(cell, notes=[flagged(count)])
        return replace(cell, notes=[f"{summary.fast_sessions} over limit"])

    def _overhydration(self, summary: Summary, hydration: Prediction | None) -> Cell | None:
        measured = overload.last_measured(summary, self.unit)
        if measured is None:
            return None

        current = overload.current(summary, hydration, self.unit, self.today)
        flag = "High" if current and current.is_overload else ""
        notes = self._dated(measured.day, is_current=current is not None)
        if measured.percent_of_ecw is None:
            text, notes = fixed(measured.litres, "1 L"), ["no ECW", *notes]
        else:
            text = fixed(measured.percent_of_ecw, str(overload.PERCENT_DECIMALS))

        if current is None or current.is_overload == measured.is_overload:
            return Cell(Figure(text, flag), notes)
        # The estimate has overturned the measurement, so the answer goes with the estimate.
        estimate = Figure(f"now ≈ {fixed(current.litres, '1 L')}", flag)
        return Cell(Figure(text), [*notes, flagged(estimate)])

    def _lab(self, result: Result | None) -> Cell | None:
        if result is None:
            return None

        figure = latest_lab(result, self.today)
        notes = self._dated(result.day, labs.is_current(result, self.today))
        if result.why_unjudged:
            notes.append("no range")
        if result.test.code == "urr":
            return Cell(figure._replace(text=f"{figure.text}%"), ["URR", *notes])
        return Cell(figure, notes)

    def _dated(self, day: date, is_current: bool, prefix: str = "") -> list[str]:
        text = f"{day.day} {day:%b}" if self.today - day < YEAR_UNSAID else f"{day.day} {day:%b %Y}"
        return [prefix + text] if is_current else [prefix + text, "out of date"]
