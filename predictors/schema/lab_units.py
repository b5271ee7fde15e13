"""Lab values as a unit chooses to read them. What is stored never changes."""

from dataclasses import dataclass, replace
from functools import cache
from math import floor, log10

from predictors.schema.variables import LAB_TESTS, Variable

# Significant digits. A laboratory states no limit more finely, and a converted one should not seem to.
LIMIT_DIGITS = 3


@dataclass(frozen=True)
class LabDisplay:
    """`variable` has the label, unit, decimals and possible range on show. Methods take stored values."""

    variable: Variable
    factor: float = 1

    def convert(self, stored: float) -> float:
        return stored * self.factor

    def number(self, stored: float) -> str:
        return f"{self.convert(stored):,.{self.variable.decimals}f}"

    def show(self, stored: float | None) -> str:
        return self.variable.show(None if stored is None else self.convert(stored))

    def result(self, stored: float, qualifier: str | None = None) -> str:
        """A result without its unit. A limit keeps its sign and its digits: <0.04 is not <0.0."""
        if not qualifier:
            return self.number(stored)

        limit = self.convert(stored)
        decimals = self.variable.decimals
        if limit > 0:
            decimals = max(decimals, LIMIT_DIGITS - 1 - floor(log10(limit)))
        digits = f"{limit:,.{decimals}f}"
        return qualifier + (digits.rstrip("0").removesuffix(".") if decimals else digits)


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
        possible=stored.possible and (stored.possible[0] * factor, stored.possible[1] * factor),
    )
    return LabDisplay(shown, factor)
