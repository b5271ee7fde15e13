"""Cox's partial likelihood with Efron's ties, on a cohort sorted once, and Newton's method on it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from predictors.metrics.kaplan_meier import follow_up
from predictors.numerics.arrays import Floats, Mask


class RiskSets:
    """Who is at risk at each death. Every array that the methods take has its rows in `order`.

    Rows run from the longest follow-up to the shortest, and at one time the dead come last. A risk set is
    then a prefix, and its tied deaths are the end of that prefix, so running sums give every term.
    """

    def __init__(self, times: ArrayLike, died: ArrayLike) -> None:
        t, dead = follow_up(times, died)
        self.order = np.lexsort((dead, -t))
        self.times, self.died = t[self.order], dead[self.order]
        self.deaths = np.flatnonzero(self.died)
        death_times = -self.times[self.deaths]
        first, after = (np.searchsorted(death_times, death_times, side) for side in ("left", "right"))
        self.tie_start, self.tie_stop = self.deaths[first], self.deaths[after - 1] + 1
        # Efron: the k-th of d tied deaths sees the tied patients with k/d of their weight gone.
        self.gone = (np.arange(len(first)) - first) / (after - first)

    def sums(self, values: Floats) -> Floats:
        """The sum of `values`, (patients,) or (patients, columns), over each death's risk set."""
        running = np.zeros((len(values) + 1, *values.shape[1:]))
        values.cumsum(axis=0, out=running[1:])
        whole = running[self.tie_stop]
        return whole - (self.gone * (whole - running[self.tie_start]).T).T

    def spread(self, per_death: Floats) -> Floats:
        """The transpose of `sums`: for each patient, the total of `per_death` over their risk sets."""
        size, gone = len(self.order) + 1, self.gone * per_death
        ending = np.bincount(self.tie_stop, per_death - gone, size) + np.bincount(self.tie_start, gone, size)
        return ending[:0:-1].cumsum()[::-1]


class Point:
    """The partial likelihood at one linear predictor."""

    def __init__(self, sets: RiskSets, predictor: Floats) -> None:
        self.sets = sets
        self.shift = predictor.max()
        self.predictor = predictor - self.shift
        self.weight = np.exp(self.predictor)
        # The floor keeps a wild trial step finite; such a step is then rejected.
        self.at_risk = np.maximum(sets.sums(self.weight), 1e-290)

    def log_likelihood(self) -> float:
        return float((self.predictor[self.sets.deaths] - np.log(self.at_risk)).sum())

    def gradient(self, x: Floats) -> Floats:
        return (self.sets.died - self.weight * self.sets.spread(1 / self.at_risk)) @ x

    def means(self, x: Floats) -> Floats:
        """The weighted mean of `x` over each death's risk set: (deaths, columns)."""
        return self.sets.sums(x * self.weight[:, None]) / self.at_risk[:, None]

    def information(self, x: Floats, per_death: Floats | float = 1.0) -> Floats:
        """The sum over deaths of `per_death` × the covariance of `x` in the risk set."""
        means = self.means(x)
        exposure = self.weight * self.sets.spread(per_death / self.at_risk)
        return (x.T * exposure) @ x - (means.T * per_death) @ means


@dataclass(frozen=True)
class Maximum:
    coef: Floats
    information: Floats
    point: Point
    # Coefficients still moving when the likelihood had stopped: their maximum is at infinity.
    diverging: Mask


def maximise(sets: RiskSets, x: Floats, penalty: Floats, start: Floats | None = None) -> Maximum:
    """Newton's method with step halving on log L − ½·Σ penalty·β². The columns of `x` are standardised."""
    coef = np.zeros(x.shape[1]) if start is None else start
    point = Point(sets, x @ coef)
    height = point.log_likelihood() - penalty @ coef**2 / 2
    for _ in range(60):
        gradient = point.gradient(x) - penalty * coef
        information = point.information(x) + np.diag(penalty + 1e-11)
        step = np.linalg.solve(information, gradient)
        if gradient @ step < 1e-13 * max(1.0, -float(height)) or np.abs(coef).max(initial=0) > 50:
            break
        longest = 5 / np.abs(step).max(initial=5)
        for halvings in range(30):
            trial = coef + step * longest / 2**halvings
            trial_point = Point(sets, x @ trial)
            trial_height = trial_point.log_likelihood() - penalty @ trial**2 / 2
            if trial_height >= height:
                coef, point, height = trial, trial_point, trial_height
                break
        else:
            break
    return Maximum(coef, information, point, diverging=(np.abs(step) > 1e-3) | (np.abs(coef) > 50))


def estimable(information: Floats) -> Mask:
    """Columns that vary within the risk sets, beyond what the columns before them explain."""
    left = information.copy()
    keep = np.zeros(len(left), dtype=bool)
    for column in range(len(left)):
        keep[column] = left[column, column] > 1e-8 * max(information[column, column], 1)
        if keep[column]:
            left -= np.outer(left[column], left[column]) / left[column, column]
    return keep
