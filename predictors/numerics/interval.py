"""A figure with its 95% interval."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

Z_95 = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Interval:
    """A figure and the ends of its 95% interval, NaN where undefined. A difference may have a two-sided p."""

    value: float
    low: float
    high: float
    p: float | None = None

    @classmethod
    def wald(cls, value: float, standard_error: float) -> Self:
        """The normal interval: 1.96 standard errors on each side."""
        margin = Z_95 * float(standard_error)
        return cls(float(value), float(value) - margin, float(value) + margin)

    def within(self, lowest: float, highest: float) -> Self:
        """The interval, cut short where the figure itself can go no further."""
        return type(self)(self.value, max(self.low, lowest), min(self.high, highest), self.p)

    def complement(self) -> Self:
        """One minus the figure, such as the risk of death from a survival."""
        return type(self)(1 - self.value, 1 - self.high, 1 - self.low, self.p)
