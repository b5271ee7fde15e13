"""The ward's fluid arithmetic. `rate` and `Limits.too_fast` take numbers or Polars expressions alike."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal, NamedTuple

from predictors.dialysis.age import ADULT_AGE

# After a longer gap the patient was probably dialysed elsewhere, so the last weight says nothing of the gain.
LONGEST_INTERVAL = timedelta(days=4, hours=12)
# A session's length where none was planned.
USUAL_MINUTES = 240
# What-if curves, and the slider that reads them, run to a goal of this share of body weight.
LARGEST_GOAL_SHARE = 0.06
# Nobody sets a machine to remove less, and no volume in litres reaches it: a smaller one was meant as litres.
MIN_MILLILITRES = 10


def rate(millilitres: Any, minutes: Any, weight_kg: Any) -> Any:
    """Ultrafiltration rate in mL/kg/h."""
    return millilitres / (minutes / 60) / weight_kg


def gain(pre_weight_kg: float | None, last_post_weight_kg: float | None, interval: timedelta) -> float | None:
    """Interdialytic gain in kg, `interval` after the last session began; None after a gap in the record."""
    if pre_weight_kg is None or last_post_weight_kg is None or interval > LONGEST_INTERVAL:
        return None
    return pre_weight_kg - last_post_weight_kg


class Flag(NamedTuple):
    # The stylesheet's class for a badge or notice.
    level: Literal["warning", "danger"]
    text: str


@dataclass(frozen=True)
class Limits:
    """An adult's are in mL/kg/h. A child's are per cent of body weight, an hour and a session."""

    note: float
    warning: float
    child_hourly: float
    child_session: float

    def too_fast(self, rate: Any, minutes: Any, age: Any) -> Any:
        for_child = _above(rate / 10, self.child_hourly) | _above(rate * minutes / 600, self.child_session)
        return ((age < ADULT_AGE) & for_child) | ((age >= ADULT_AGE) & _above(rate, self.warning))

    def flag(self, rate: float, minutes: float, age: float) -> Flag | None:
        if not self.too_fast(rate, minutes, age):
            return (
                Flag("warning", f"Over {self.note:g}")
                if age >= ADULT_AGE and _above(rate, self.note)
                else None
            )
        if age >= ADULT_AGE:
            return Flag("danger", f"Over {self.warning:g}")
        if _above(rate / 10, self.child_hourly):
            return Flag("danger", f"Over {self.child_hourly:g}% an hour")
        return Flag("danger", f"Over {self.child_session:g}% a session")


def _above(value: Any, limit: float) -> Any:
    """A plan made exactly to the limit must not cross it by a rounding error."""
    return value > limit + 1e-9
