"""A lab result as the ward reads it: in the unit's display units, and flagged against its range."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from math import inf
from typing import Literal

from clinic.care import ranges
from clinic.care.ranges import Range, RangeSet
from clinic.models import Unit

Flag = Literal["Low", "High", ""]


class LabTest:
    """A test with its name, unit and ranges as one dialysis unit shows them."""

    def __init__(self, code: str, unit: Unit, post_dialysis: bool = False) -> None:
        self.code = code
        self.post_dialysis = post_dialysis
        self.display = unit.lab(code)

        shown = self.display.variable
        self.label = shown.label
        self.unit = shown.unit
        self.heading = shown.heading
        self.decimals = shown.decimals

        self._dialysis_unit = unit
        self._ranges: dict[RangeSet, Range] = {}

    def range(self, range_set: RangeSet) -> Range:
        """In display units, and rounded as results are. A sample from after dialysis has none."""
        if range_set not in self._ranges:
            stored = ranges.range_in_force(self._dialysis_unit, range_set, self.code)
            shown = Range(*(round(self.display.convert(limit), self.decimals) for limit in stored))
            self._ranges[range_set] = Range() if self.post_dialysis else shown
        return self._ranges[range_set]

    def in_words(self, limits: Range) -> str:
        low, high = (f"{limit:,.{self.decimals}f}" for limit in limits)
        if limits.high == inf:
            return f"{low} or more" if limits.has_limits else ""
        return f"{low}–{high}" if limits.low > 0 else f"up to {high}"


@dataclass
class Result:
    """One result. It is judged as it is shown, so that a figure at the limit is never flagged as past it."""

    test: LabTest
    day: date
    # The patient's, in completed years on that day.
    age: int
    # In the test's stored unit. None where the lab gave only `words`, such as "haemolysed".
    stored_value: float | None
    # "<", "<=", ">" or ">=" where the lab gave a limit.
    qualifier: str | None = None
    calculated: bool = False
    # For a Kt/V or URR, the patient's schedule where it is one for which the limit does not hold.
    other_schedule: str | None = None
    words: str | None = None
    # The `LabResult` that it came from.
    record_id: int | None = None

    @cached_property
    def text(self) -> str:
        if self.stored_value is None:
            return self.words or "no value"
        return self.test.display.result(self.stored_value, self.qualifier)

    @property
    def value(self) -> float | None:
        """The number that `text` shows."""
        if self.stored_value is None:
            return None
        if not self.qualifier:
            return round(self.test.display.convert(self.stored_value), self.test.decimals)
        return float(self.text.lstrip("<>=").replace(",", ""))

    @property
    def usual(self) -> Range:
        """The range that fits this patient on this day."""
        return Range() if self.other_schedule else self.test.range(ranges.age_group(self.age))

    @property
    def usual_in_words(self) -> str:
        return self.test.in_words(self.usual) or self.why_unjudged

    @property
    def why_unjudged(self) -> str:
        """Where another patient's result would have a range, why this one has none."""
        if self.other_schedule:
            return f"no limit for {self.other_schedule}"
        if not self.usual.has_limits and self.test.range(RangeSet.ADULT).has_limits:
            return "no range for this age"
        return ""

    @cached_property
    def flag(self) -> Flag:
        return self._past(self.test.range(RangeSet.CRITICAL)) or self._past(self.usual)

    @property
    def is_critical(self) -> bool:
        """Whether it needs action today, not at the next review."""
        return bool(self._past(self.test.range(RangeSet.CRITICAL)))

    @property
    def flag_in_words(self) -> str:
        return f"Critically {self.flag.lower()}" if self.is_critical else self.flag

    def _past(self, limits: Range) -> Flag:
        value, sign = self.value, self.qualifier or ""
        if value is None:
            return ""

        # A limit says only which way the value lies: "<20" is not high, whatever the range.
        is_under = value <= limits.low if sign == "<" else value < limits.low
        if is_under and limits.low > 0 and not sign.startswith(">"):
            return "Low"

        is_over = value >= limits.high if sign == ">" else value > limits.high
        return "High" if is_over and not sign.startswith("<") else ""
