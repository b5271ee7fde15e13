"""The 16 factors of Yang et al. (2022), with the cuts of their Table 2 and their eight-factor count."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from predictors.numerics.arrays import Floats
from predictors.schema.lab_units import LabDisplay
from predictors.schema.variables import LAB_TESTS, VARIABLES, Variable

RISK_GROUPS = ("Lower risk", "Middle risk", "Higher risk")
PUBLISHED_HIGH_RISK = 7


@dataclass(frozen=True)
class Factor:
    """A variable as the mortality model reads it, with the paper's cut between low and high."""

    variable: Variable
    cut: float
    # The rise that a hazard ratio is quoted for. A skewed test is modelled, and quoted, per doubling.
    step: float = 1
    skewed: bool = False
    # For a yes-or-no factor, the names of 0 and 1.
    names: tuple[str, str] | None = None
    # How to word its values, where that is not in the stored unit.
    display: LabDisplay | None = None

    def shown_by(self, lab: Callable[[str], LabDisplay]) -> Self:
        """The same factor, worded in a unit's choice of lab units."""
        return replace(self, display=lab(self.code)) if self.code in LAB_TESTS else self

    @cached_property
    def _shown(self) -> LabDisplay:
        return self.display or LabDisplay(self.variable)

    @property
    def code(self) -> str:
        return self.variable.code

    @cached_property
    def label(self) -> str:
        return self._shown.variable.label

    @property
    def levels(self) -> tuple[str, str]:
        """The names of the patients below the cut, and of those at or above it."""
        cut = f"{self._shown.convert(self.cut):.4g} {self._shown.variable.unit}".strip()
        return self.names or (f"under {cut}", f"{cut} or over")

    def term(self, values: Floats) -> Floats:
        """Values as a model takes them: in steps, or in doublings."""
        return np.log2(np.maximum(values, 1)) if self.skewed else values / self.step

    def value(self, term: float) -> float:
        """The inverse of `term`."""
        return float(2**term if self.skewed else term * self.step)

    def level(self, above: bool) -> str:
        return self.names[above] if self.names else f"{self.label} {self.levels[above]}"

    def comparison(self, cut: bool) -> str:
        """What its hazard ratio compares."""
        if self.names:
            return "yes vs no" if self.variable.type == "flag" else " vs ".join(self.names[::-1]).lower()
        if cut:
            return f"{self.levels[1]} vs under"
        return "per doubling" if self.skewed else f"per {self.step:g} {self.variable.unit}".strip()

    def show(self, value: float | None) -> str:
        return self.names[round(value)] if self.names and value is not None else self._shown.show(value)


FACTORS = {
    factor.code: factor
    for factor in (
        Factor(Variable("years_on_dialysis", "Time on dialysis", "years", 1), 5.6, step=5),
        Factor(Variable("age", "Age", "years", 1), 65, step=10),
        Factor(Variable("female", "Sex"), 0.5, names=("Male", "Female")),
        Factor(VARIABLES["diabetes"], 0.5, names=("No diabetes", "Diabetes")),
        Factor(LAB_TESTS["hemoglobin"], 10.64),
        Factor(LAB_TESTS["albumin"], 3.87, step=0.5),
        Factor(LAB_TESTS["bun"], 68.91, step=10),
        Factor(LAB_TESTS["creatinine"], 10.52),
        Factor(LAB_TESTS["potassium"], 4.95),
        Factor(LAB_TESTS["calcium"], 9.22),
        Factor(LAB_TESTS["phosphate"], 4.84),
        Factor(LAB_TESTS["pth"], 205.6, skewed=True),
        Factor(LAB_TESTS["ferritin"], 412.7, skewed=True),
        Factor(LAB_TESTS["ktv"], 1.7, step=0.2),
        Factor(LAB_TESTS["urr"], 65, step=5),
        Factor(LAB_TESTS["cardiothoracic_ratio"], 0.5, step=0.05),
    )
}
LABS = [code for code in FACTORS if code in LAB_TESTS]

# The paper's eight risk factors, and whether the risk lies at or above the cut.
PUBLISHED_RISKS = {
    "age": True,
    "diabetes": True,
    "hemoglobin": False,
    "albumin": False,
    "creatinine": False,
    "potassium": False,
    "ktv": False,
    "cardiothoracic_ratio": True,
}
