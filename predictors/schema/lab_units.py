"""Lab values as a unit chooses to read them. What is stored never changes."""

from dataclasses import dataclass, replace
from functools import cache
from math import floor, log10

from predictors.schema.variables import LAB_TESTS, Variable


@dataclass(frozen=True)
class LabDisplay:
    """`variable` has the label, unit and decimals on show. The methods take values in the stored unit."""

    variable: Variable
    factor: float = 1

    def convert(self, stored: float) -> float:
        return stored * self.factor

    def number(self, stored: float) -> str:
        return f"{self.convert(stored):,.{self.variable.decimals}f}"

    def show(self, stored: float | None) -> str:
        return self.variable.show(None if stored is None else self.convert(stored))


@cache
def lab_display(test: str, si: bool) -> LabDisplay:
    stored = LAB_TESTS[test]
    if not (si and stored.si_unit):
        return LabDisplay(stored)
    factor = stored.conversions[stored.si_unit]
    shown = replace(
        stored,
        # SI counts the whole urea molecule, not its nitrogen.
        label="Urea" if test == "bun" else stored.label,
        unit=stored.si_unit,
        decimals=max(0, stored.decimals - floor(log10(factor))),
    )
    return LabDisplay(shown, factor)
