"""A lab result as the ward reads it: in the unit's display units, and flagged against its range."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from math import inf
from typing import Literal

from clinic.models import Unit
from predictors.schema.variables import LAB_TESTS

# A result over the range of one of these needs action today, not at the next review.
URGENT_WHEN_HIGH = ("potassium",)


class LabTest:
    """A test with its name, unit and range as one dialysis unit shows them."""

    def __init__(self, code: str, unit: Unit, post_dialysis: bool = False) -> None:
        self.code = code
        self.post_dialysis = post_dialysis
        self.display = unit.lab(code)

        shown = self.display.variable
        self.label = shown.label
        self.unit = shown.unit
        self.heading = shown.heading
        self.decimals = shown.decimals

        minimum = {"ktv": unit.ktv_minimum, "urr": unit.urr_minimum}.get(code)
        usual = (minimum, inf) if minimum else LAB_TESTS[code].usual
        if usual is None or post_dialysis:
            usual = (-inf, inf)
        self.low, self.high = (round(self.display.convert(limit), self.decimals) for limit in usual)

    @property
    def usual(self) -> str:
        """The range in words, or nothing for a test that has none."""
        low, high = (f"{limit:,.{self.decimals}f}" for limit in (self.low, self.high))
        if self.high == inf:
            return "" if self.low == -inf else f"{low} or more"
        return f"{low}–{high}" if self.low else f"up to {high}"


@dataclass
class Result:
    """One result. It is judged as it is shown, so that a figure at the limit is never flagged as past it."""

    test: LabTest
    day: date
    # In the test's stored unit. None where the lab gave only `words`, such as "haemolysed".
    stored_value: float | None
    # "<", "<=", ">" or ">=" where the lab gave a limit.
    qualifier: str | None = None
    calculated: bool = False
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

    @cached_property
    def flag(self) -> Literal["Low", "High", ""]:
        value, sign, test = self.value, self.qualifier or "", self.test
        if value is None:
            return ""

        # A limit says only which way the value lies: "<20" is not high, whatever the range.
        is_under = value <= test.low if sign == "<" else value < test.low
        if is_under and test.low > 0 and not sign.startswith(">"):
            return "Low"

        is_over = value >= test.high if sign == ">" else value > test.high
        return "High" if is_over and not sign.startswith("<") else ""

    @property
    def urgent(self) -> bool:
        return self.flag == "High" and self.test.code in URGENT_WHEN_HIGH
