"""Cox's partial likelihood with Efron's ties, on a cohort sorted once, and Newton's method on it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from predictors.metrics.kaplan_meier import follow_up
from predictors.numerics.arrays import Floats, Mask

MAX_ITERATIONS = 60
MAX_HALVINGS = 30
# Both are log hazard ratios for one standard deviation.
MAX_STEP = 5
MAX_COEFFICIENT = 50


class RiskSets:
    """Who is at risk at each death. Every array that the methods take has its rows in `order`.

    Rows run from the longest follow-up to the shortest, and at one time the dead come last. A risk set is
    then a prefix, and its tied deaths are the end of that prefix, so running sums give every term.
    """

    def __init__(self, times: ArrayLike, died: ArrayLike) -> None:
        times, died = follow_up(times, died)
        self.order = np.lexsort((died, -times))
        self.times = times[self.order]
        self.died = died[self.order]
        self.deaths = np.flatnonzero(self.died)

        ascending = -self.times[self.deaths]
        first_tied = np.searchsorted(ascending, ascending, side="left")
        after_tied = np.searchsorted(ascending, ascending, side="right")
        self.tie_start = self.deaths[first_tied]
        self.tie_stop = self.deaths[after_tied - 1] + 1

        # Efron: the k-th of d tied deaths sees the tied patients with k/d of their weight gone.
        self.share_gone = (np.arange(len(self.deaths)) - first_tied) / (after_tied - first_tied)

    def sum_by_death(self, values: Floats) -> Floats:
        """The sum of `values`, (patients,) or (patients, columns), over each death's risk set."""
        running = np.zeros((len(values) + 1, *values.shape[1:]))
        values.cumsum(axis=0, out=running[1:])

        whole = running[self.tie_stop]
        tied = whole - running[self.tie_start]
        return whole - (self.share_gone * tied.T).T

    def sum_by_patient(self, per_death: Floats) -> Floats:
        """For each patient, the total of `per_death` over their risk sets: the transpose of `sum_by_death`."""
        size = len(self.order) + 1
        gone = self.share_gone * per_death

        ending = np.bincount(self.tie_stop, per_death - gone, size) + np.bincount(self.tie_start, gone, size)
        return ending[:0:-1].cumsum()[::-1]


class PartialLikelihood:
    """The partial likelihood and its derivatives at one linear predictor."""

    def __init__(self, risk_sets: RiskSets, predictor: Floats) -> None:
        self.risk_sets = risk_sets

        # The likelihood is the same under any shift, and this one keeps the weights from overflowing.
        self.shift = predictor.max()
        self.predictor = predictor - self.shift
        self.weight = np.exp(self.predictor)

        # The floor keeps a wild trial step finite; such a step is then rejected.
        self.at_risk = np.maximum(risk_sets.sum_by_death(self.weight), 1e-290)

    def log_likelihood(self) -> float:
        return float((self.predictor[self.risk_sets.deaths] - np.log(self.at_risk)).sum())

    def gradient(self, x: Floats) -> Floats:
        expected_deaths = self.weight * self.risk_sets.sum_by_patient(1 / self.at_risk)
        return (self.risk_sets.died - expected_deaths) @ x

    def means(self, x: Floats) -> Floats:
        """The weighted mean of `x` over each death's risk set, of shape (deaths, columns)."""
        return self.risk_sets.sum_by_death(x * self.weight[:, None]) / self.at_risk[:, None]

    def information(self, x: Floats, per_death: Floats | float = 1.0) -> Floats:
        """The sum over deaths of `per_death` × the covariance of `x` in the risk set."""
        means = self.means(x)
        exposure = self.weight * self.risk_sets.sum_by_patient(per_death / self.at_risk)
        return (x.T * exposure) @ x - (means.T * per_death) @ means


@dataclass(frozen=True)
class Maximum:
    """Where Newton's method stopped."""

    coef: Floats
    information: Floats
    likelihood: PartialLikelihood
    # Coefficients still moving when the likelihood had stopped: their maximum is at infinity.
    diverging: Mask


def maximise(risk_sets: RiskSets, x: Floats, penalty: Floats, start: Floats | None = None) -> Maximum:
    """Maximise log L − ½·Σ penalty·β² by Newton's method with step halving. `x` is standardised."""

    def evaluate(coef: Floats) -> tuple[PartialLikelihood, float]:
        likelihood = PartialLikelihood(risk_sets, x @ coef)
        return likelihood, float(likelihood.log_likelihood() - penalty @ coef**2 / 2)

    coef = np.zeros(x.shape[1]) if start is None else start
    likelihood, objective = evaluate(coef)

    for _ in range(MAX_ITERATIONS):
        gradient = likelihood.gradient(x) - penalty * coef
        information = likelihood.information(x) + np.diag(penalty + 1e-11)
        step = np.linalg.solve(information, gradient)

        converged = gradient @ step < 1e-13 * max(1.0, -objective)
        if converged or np.abs(coef).max(initial=0) > MAX_COEFFICIENT:
            break

        allowed_share = MAX_STEP / np.abs(step).max(initial=MAX_STEP)
        for halvings in range(MAX_HALVINGS):
            trial = coef + step * allowed_share / 2**halvings
            trial_likelihood, trial_objective = evaluate(trial)
            if trial_objective >= objective:
                coef, likelihood, objective = trial, trial_likelihood, trial_objective
                break
        else:
            break

    diverging = (np.abs(step) > 1e-3) | (np.abs(coef) > MAX_COEFFICIENT)
    return Maximum(coef, information, likelihood, diverging)


def estimable(information: Floats) -> Mask:
    """Which columns vary within the risk sets, beyond what the columns before them explain."""
    unexplained = information.copy()
    keep = np.zeros(len(information), dtype=bool)

    for column in range(len(information)):
        variance = unexplained[column, column]
        keep[column] = variance > 1e-8 * max(information[column, column], 1)
        if keep[column]:
            unexplained -= np.outer(unexplained[column], unexplained[column]) / variance

    return keep
