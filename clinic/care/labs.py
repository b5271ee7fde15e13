"""A lab result as it reads on a page: in the unit's display units, and flagged against its range."""

from dataclasses import dataclass
from datetime import date
from math import inf

from clinic.models import Unit
from predictors.schema.variables import LAB_TESTS

# A result over the range of one of these needs action today, not at the next review.
URGENT_WHEN_HIGH = ("potassium",)


@dataclass(frozen=True, slots=True)
class Result:
    # The number with any sign, or the lab's words where it gave no number.
    text: str
    day: date
    # In display units.
    value: float | None = None
    flag: str = ""
    level: str = ""
    calculated: bool = False
    # The `LabResult` that it came from.
    key: int | None = None


class Test:
    def __init__(self, code: str, unit: Unit, post_dialysis: bool = False) -> None:
        self.code, self.post_dialysis, self.display = code, post_dialysis, unit.lab(code)
        shown = self.display.variable
        self.label, self.unit, self.heading = shown.label, shown.unit, shown.heading
        least = {"ktv": unit.ktv_minimum, "urr": unit.urr_minimum}.get(code)
        usual = (least, inf) if least else LAB_TESTS[code].usual
        if usual is None or post_dialysis:
            usual = (-inf, inf)
        # Judged as displayed, so that a value shown at the limit is not flagged as past it.
        self.low, self.high = map(self._rounded, usual)

    @property
    def usual(self) -> str:
        low, high = (f"{limit:,.{self.display.variable.decimals}f}" for limit in (self.low, self.high))
        if self.high == inf:
            return "" if self.low == -inf else f"{low} or more"
        return f"{low}–{high}" if self.low else f"up to {high}"

    def result(
        self,
        value: float | None,
        qualifier: str | None,
        day: date,
        calculated: bool,
        words: str | None = None,
        key: int | None = None,
    ) -> Result:
        if value is None:
            return Result(words or "no value", day, key=key)
        shown, sign = self._rounded(value), qualifier or ""
        # A limit says only which way the value lies: "<20" is not high, whatever the range.
        if not sign.startswith(">") and (shown < self.low or (sign == "<" and shown == self.low)):
            flag = "Low"
        elif not sign.startswith("<") and (shown > self.high or (sign == ">" and shown == self.high)):
            flag = "High"
        else:
            flag = ""
        level = "danger" if flag == "High" and self.code in URGENT_WHEN_HIGH else "warning"
        return Result(
            sign + self.display.number(value), day, shown, flag, level if flag else "", calculated, key
        )

    def _rounded(self, stored: float) -> float:
        return round(self.display.convert(stored), self.display.variable.decimals)
