"""What a lab result may count for in a prognosis.

A fitted slope says that more is always safer, or that less is. Bodies are not like that: potassium goes
with good nutrition up to a point, and then stops the heart. Few patients are seen out there, so the shape
beyond the usual range is set here and not learned.
"""

from dataclasses import dataclass

import numpy as np

from predictors.numerics.arrays import Floats
from predictors.schema.variables import LAB_TESTS


@dataclass(frozen=True)
class LabRange:
    """A test's usual range on dialysis, and where it is extreme. None is for a side that does no harm."""

    low: float
    high: float
    extreme_low: float | None
    extreme_high: float | None

    def is_usual(self, value: float) -> bool:
        return self.low <= value <= self.high

    def extreme_side(self, value: float) -> str:
        """Whether an extreme value lies "below" or "above"; empty for any other value."""
        if self.extreme_low is not None and value <= self.extreme_low:
            return "below"
        return "above" if self.extreme_high is not None and value >= self.extreme_high else ""

    def counted_as(self, values: Floats, typical: float, *, higher_is_safer: bool) -> Floats:
        """The values that a slope may be applied to.

        On the side that the slope favours, credit stops at the edge of the usual range. From there it is
        withdrawn, until an extreme value counts as the least favourable usual one. The other side is kept.
        """
        if higher_is_safer:
            edge, extreme, worst = self.high, self.extreme_high, min(self.low, typical)
            is_beyond = values > edge
        else:
            edge, extreme, worst = self.low, self.extreme_low, max(self.high, typical)
            is_beyond = values < edge

        withdrawn = 0 if extreme is None else ((values - edge) / (extreme - edge)).clip(0, 1)
        return np.where(is_beyond, edge + withdrawn * (worst - edge), values)


def _flagged_range(code: str) -> tuple[float, float]:
    """The range outside which the application flags a result."""
    usual = LAB_TESTS[code].usual
    assert usual
    return usual


LAB_RANGES = {
    "hemoglobin": LabRange(*_flagged_range("hemoglobin"), 8, 14),
    "albumin": LabRange(*_flagged_range("albumin"), 2.5, None),
    "bun": LabRange(40, 90, 20, 140),
    "creatinine": LabRange(5, 14, 2, None),
    "potassium": LabRange(*_flagged_range("potassium"), 3, 6.5),
    "calcium": LabRange(*_flagged_range("calcium"), 7, 11.5),
    "phosphate": LabRange(*_flagged_range("phosphate"), 2, 9),
    "pth": LabRange(*_flagged_range("pth"), 30, 1200),
    "ferritin": LabRange(*_flagged_range("ferritin"), 50, 2000),
    "ktv": LabRange(1.2, 2, 0.9, None),
    "urr": LabRange(65, 85, 50, None),
    "cardiothoracic_ratio": LabRange(0.4, 0.55, None, 0.65),
}
