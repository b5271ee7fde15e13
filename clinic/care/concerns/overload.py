"""Is the patient overloaded before dialysis?"""

from dataclasses import dataclass, replace
from datetime import date, timedelta

from clinic.models import Prediction, Summary, Unit
from predictors.dialysis.age import ADULT_AGE
from predictors.schema.variables import VARIABLES

OH = VARIABLES["oh_l"]
PERCENT_DECIMALS = 1
SHELF_LIFE = timedelta(days=OH.shelf_life_days or 0)
# After its first week, sessions may have dealt with what a measurement found, or let fluid build up.
ESTIMATE_AFTER = timedelta(days=7)


@dataclass(frozen=True)
class Overhydration:
    """A pre-dialysis OH, with what is needed to judge it."""

    unit: Unit
    day: date
    litres: float
    # Only where ECW was measured. Otherwise the litres are set against `normal_ecw_l`.
    percent_of_ecw: float | None
    normal_ecw_l: float | None
    # The patient's, in completed years at the measurement.
    age: int
    is_estimate: bool = False

    @property
    def is_child(self) -> bool:
        return self.age < ADULT_AGE

    @property
    def limit_percent(self) -> float:
        return self.unit.child_overload_percent if self.is_child else self.unit.overload_percent

    @property
    def limit_l(self) -> float | None:
        """The OH at which this patient reaches the unit's limit for OH/ECW."""
        return self._litres_at(self.limit_percent)

    @property
    def normal_l(self) -> tuple[float, float] | None:
        """The OH of healthy people: in litres for an adult, and by ECW for a child of known size."""
        if not self.is_child:
            return -self.unit.normal_oh_l, self.unit.normal_oh_l

        percent = self.unit.child_normal_oh_percent
        low, high = self._litres_at(-percent), self._litres_at(percent)
        return None if low is None or high is None else (low, high)

    @property
    def can_be_judged(self) -> bool:
        return self.percent_of_ecw is not None or self.normal_ecw_l is not None

    @property
    def is_overload(self) -> bool:
        if self.percent_of_ecw is not None:
            return round(self.percent_of_ecw, PERCENT_DECIMALS) > self.limit_percent
        return self.limit_l is not None and round(self.litres, OH.decimals) > self.limit_l

    @property
    def is_below_normal(self) -> bool:
        return round(self.litres, OH.decimals) < 0

    def _litres_at(self, percent_of_ecw: float) -> float | None:
        if self.normal_ecw_l is None:
            return None
        return round(self.normal_ecw_l * percent_of_ecw / (100 - percent_of_ecw), OH.decimals)


def is_current(measured_on: date | None, today: date) -> bool:
    """Whether a BCM measurement of that day still counts."""
    return measured_on is not None and today - measured_on <= SHELF_LIFE


def last_measured(summary: Summary, unit: Unit) -> Overhydration | None:
    """The latest pre-dialysis measurement, however old."""
    if summary.oh_on is None or summary.oh_l is None or summary.oh_age is None:
        return None
    return Overhydration(
        unit, summary.oh_on, summary.oh_l, summary.oh_percent, summary.normal_ecw_l, summary.oh_age
    )


def may_be_estimated(summary: Summary, today: date) -> bool:
    """Whether `current` could use a prediction. A list need read none for the other patients."""
    return summary.oh_on is not None and ESTIMATE_AFTER <= today - summary.oh_on <= SHELF_LIFE


def current(summary: Summary, hydration: Prediction | None, unit: Unit, today: date) -> Overhydration | None:
    """The OH to judge the patient by: the last measured or, after a week, the estimate at the latest session."""
    measured = last_measured(summary, unit)
    if measured is None or not is_current(measured.day, today):
        return None

    details = hydration.hydration_details if hydration and may_be_estimated(summary, today) else None
    if details is None or not details["pre_dialysis"]["at"]:
        return measured

    estimates = details["pre_dialysis"]
    day = estimates["at"][-1].astimezone(unit.zone).date()
    if day - measured.day < ESTIMATE_AFTER or measured.normal_ecw_l is None:
        return measured
    return replace(measured, day=day, litres=estimates["oh_l"][-1], percent_of_ecw=None, is_estimate=True)
