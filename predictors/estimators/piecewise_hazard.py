"""Proportional hazards on a clock that patients join late, such as time on dialysis, and competing risks."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from predictors.numerics.arrays import Floats, Mask
from predictors.storage import storable

# The baseline hazard is constant from each of these years on the clock to the next.
PERIOD_STARTS = np.array([0, 0.25, 0.5, 1, 2, 3, 5, 8, 12, 17])
PERIOD_ENDS = np.append(PERIOD_STARTS[1:], np.inf)
# The prior SD of the change in log hazard from each period to the next. It lets a period with few events
# borrow from its neighbours, and allows the steep fall of the first year.
PERIOD_CHANGE_SD = np.where(PERIOD_STARTS[1:] <= 1, 0.5, 0.2)

MAX_ITERATIONS = 100
TOLERANCE = 1e-4


@storable("piecewise_hazard")
@dataclass(frozen=True)
class PiecewiseHazard:
    """The hazard of one kind of event: a rate for each period of the clock, times exp(x · coef).

    The first column of `x` is age in years, which advances during follow-up. The rest stay as given.
    """

    mean: Floats
    # Log events a year in each period, for a patient at `mean`.
    log_rates: Floats
    coef: Floats
    # Of `log_rates`, then `coef`.
    covariance: Floats

    @classmethod
    def fit(cls, x: Floats, clock: Floats, years: Floats, event: Mask, prior_sd: Floats) -> Self:
        """Fit by penalised Poisson likelihood.

        Each patient is followed for `years` from their time on the `clock`, and is at risk only then.
        `prior_sd` is that of a normal prior on each coefficient.
        """
        mean = x.mean(axis=0)
        centred = x - mean
        periods = len(PERIOD_STARTS)

        exposure, elapsed = _time_in_periods(clock, years)
        last_period = np.searchsorted(PERIOD_ENDS, (clock + years)[event])
        observed = np.r_[np.bincount(last_period, minlength=periods), centred[event].sum(axis=0)]

        changes = np.diff(np.eye(periods), axis=0) / PERIOD_CHANGE_SD[:, None]
        prior = block_diag(changes.T @ changes, np.diag(prior_sd**-2.0))
        scale = np.r_[np.ones(periods), centred.std(axis=0)]

        estimate = np.r_[np.full(periods, np.log(event.sum() / years.sum())), np.zeros(x.shape[1])]
        for _ in range(MAX_ITERATIONS):
            expected = _expected_events(estimate[:periods], estimate[periods:], centred, exposure, elapsed)
            by_period, by_patient = expected.sum(axis=0), expected.sum(axis=1)

            cross = expected.T @ centred
            information = prior + np.block(
                [[np.diag(by_period), cross], [cross.T, (centred.T * by_patient) @ centred]]
            )
            gradient = observed - np.r_[by_period, by_patient @ centred] - prior @ estimate
            step = np.linalg.solve(information, gradient)

            # Newton's method overshoots an exponential from afar, so no step moves a log hazard by over 1.
            size = np.abs(step * scale).max()
            estimate = estimate + step / max(1, size)
            if size < TOLERANCE:
                break

        return cls(mean, estimate[:periods], estimate[periods:], np.linalg.inv(information))

    def log_ratio(self, x: Floats) -> Floats:
        """Each patient's log hazard against one at `mean` who is as far along the clock."""
        return (x - self.mean) @ self.coef

    def by_period(self, x: Floats, clock: Floats, years: float) -> Floats:
        """The hazard that builds up over the next `years`, of shape (patients, periods)."""
        exposure, elapsed = _time_in_periods(clock, np.full(len(x), years))
        return _expected_events(self.log_rates, self.coef, x - self.mean, exposure, elapsed)

    def log_variance(self, x: Floats, by_period: Floats) -> Floats:
        """The variance of the logarithm of each patient's total in `by_period`, by the delta method."""
        gradient = np.column_stack([by_period / by_period.sum(axis=1, keepdims=True), x - self.mean])
        return ((gradient @ self.covariance) * gradient).sum(axis=1)


def cumulative_incidence(hazard: Floats, competing: Floats) -> Floats:
    """The probability that the event comes, and comes first. Both are hazards from `by_period`."""
    either = hazard + competing
    free_at_start = np.exp(either - either.cumsum(axis=1))
    share = np.divide(hazard, either, out=np.zeros_like(either), where=either > 0)
    return (free_at_start * -np.expm1(-either) * share).sum(axis=1)


def _time_in_periods(clock: Floats, years: Floats) -> tuple[Floats, Floats]:
    """The years that each patient spends in each period, and those gone by at the middle of that stay."""
    enters = (PERIOD_STARTS - clock[:, None]).clip(0, years[:, None])
    leaves = (PERIOD_ENDS - clock[:, None]).clip(0, years[:, None])
    return leaves - enters, (enters + leaves) / 2


def _expected_events(
    log_rates: Floats, coef: Floats, centred: Floats, exposure: Floats, elapsed: Floats
) -> Floats:
    ageing = coef[0] * elapsed
    # The cap keeps a wild input finite. Its risk is 1 either way.
    return exposure * np.exp(np.minimum(log_rates + ageing + (centred @ coef)[:, None], 30))
