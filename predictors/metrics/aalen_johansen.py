"""The cumulative incidence of death where transplant competes. NumPy only, like the Kaplan-Meier curves."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from predictors.metrics.kaplan_meier import follow_up, kaplan_meier
from predictors.numerics.arrays import Floats
from predictors.numerics.interval import Z_95, Interval


@dataclass(frozen=True)
class Incidence:
    """One row for each distinct time at which follow-up ended. The 95% band is on the log-log scale."""

    times: Floats
    transplants: NDArray[np.int64]
    risk: Floats
    low: Floats
    high: Floats
    # Whether everyone had died or been transplanted by the last time, so that the risk can rise no further.
    is_complete: bool

    def at(self, time: float) -> Interval | None:
        """The share who have died by then, with its band; None past the end of follow-up."""
        if time > self.times[-1] and not self.is_complete:
            return None

        row = int(np.searchsorted(self.times, time, side="right")) - 1
        if row < 0:
            return Interval(0.0, 0.0, 0.0)
        return Interval(float(self.risk[row]), float(self.low[row]), float(self.high[row]))


def aalen_johansen(times: ArrayLike, died: ArrayLike, transplanted: ArrayLike) -> Incidence:
    """Aalen and Johansen's estimate of the share who die before any transplant.

    One minus Kaplan-Meier survival overstates it, by supposing that the transplanted go on dying on dialysis.
    """
    times, died = follow_up(times, died)
    free = kaplan_meier(times, died | np.asarray(transplanted, dtype=bool))
    at_risk, endings = free.at_risk.astype(float), free.deaths

    deaths = np.bincount(np.searchsorted(free.times, times[died]), minlength=len(free.times))
    free_before = np.append(1, free.survival[:-1])
    risk = np.cumsum(free_before * deaths / at_risk).clip(max=1)

    # The delta method's variance (Marubini and Valsecchi), with its squares expanded into running sums.
    greenwood = endings / (at_risk * np.maximum(at_risk - endings, 1))
    shared = free_before * deaths / at_risk**2
    variance = (
        risk**2 * greenwood.cumsum()
        - 2 * risk * ((risk * greenwood).cumsum() + shared.cumsum())
        + (risk**2 * greenwood + 2 * risk * shared).cumsum()
        + (shared * free_before * (at_risk - deaths) / at_risk).cumsum()
    )

    with np.errstate(divide="ignore", invalid="ignore"):
        margin = Z_95 * np.sqrt(variance.clip(0)) / (risk * -np.log(risk))
    margin = np.where((risk > 0) & (risk < 1 - 1e-9), margin, 0)

    return Incidence(
        times=free.times,
        transplants=endings - deaths,
        risk=risk,
        low=risk ** np.exp(margin),
        high=risk ** np.exp(-margin),
        is_complete=bool(free.survival[-1] == 0),
    )
