"""Cox regression with Efron's ties: hazard ratios, absolute risks with intervals, and fits of subsets."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from predictors.estimators.partial_likelihood import Point, RiskSets, estimable, maximise
from predictors.metrics.concordance import Concordance
from predictors.metrics.kaplan_meier import ChiSquare, kaplan_meier
from predictors.numerics.arrays import Floats, Mask
from predictors.numerics.interval import Z_95
from predictors.storage import storable

# A separating factor has no finite estimate. This normal prior (SD 0.75 on the log hazard ratio for one
# standard deviation) keeps its direction in the predictions, at a believable size.
SEPARATION_PENALTY = 1 / 0.75**2

# However little the data show, shrinking keeps this much, so that risks stay in the order of the scores.
MIN_SHRINKAGE = 0.1


class Design:
    """A cohort made ready for many fits: sorted, standardised, and fitted once with every usable column."""

    def __init__(self, X: ArrayLike, times: ArrayLike, died: ArrayLike) -> None:
        self.sets = RiskSets(times, died)
        x = np.asarray(X, dtype=float)
        if x.ndim != 2 or len(x) != len(self.sets.order) or not np.isfinite(x).all():
            raise ValueError("X must hold one row of finite numbers for each patient.")
        if not len(self.sets.deaths):
            raise ValueError("A Cox model needs at least one death.")
        self.constant: Mask = np.ptp(x, axis=0) == 0
        self.mean, self.scale = x.mean(axis=0), np.where(self.constant, 1, x.std(axis=0))
        x = (x[self.sets.order] - self.mean) / self.scale
        self.usable = estimable(Point(self.sets, np.zeros(len(x))).information(x))
        self.x = np.asfortranarray(x[:, self.usable])
        self.penalty = np.zeros(self.x.shape[1])
        self.separated = np.zeros_like(self.usable)
        self.full = maximise(self.sets, self.x, self.penalty)
        while (new := self.full.diverging & ~self.separated[self.usable]).any():
            self.separated[np.flatnonzero(self.usable)[new]] = True
            self.penalty[new] += SEPARATION_PENALTY
            self.full = maximise(self.sets, self.x, self.penalty)
        self._concordance = Concordance(self.sets.times, self.sets.died)

    def _start(self, columns: Mask) -> tuple[Floats, Floats]:
        """Where the full model's quadratic approximation peaks with the other columns at zero."""
        rows = self.full.information[columns]
        inverse = np.linalg.inv(rows[:, columns])
        return inverse @ (rows @ self.full.coef), inverse

    def p_values(self, subset: Mask) -> Floats:
        """Wald p for each column in the model of `subset`; 1 for a column outside it."""
        columns = subset[self.usable]
        fit = maximise(self.sets, self.x[:, columns], self.penalty[columns], self._start(columns)[0])
        p = np.ones(len(subset))
        p[subset & self.usable] = _wald(fit.coef, np.linalg.inv(fit.information))
        return p

    def concordance(self, subset: Mask) -> float:
        """In-sample Harrell's C of the model of `subset`: the fitness of a search.

        Steps reuse the full model's curvature, so each costs one gradient. Where that curvature is too far
        off for them to shrink quickly, Newton's method takes over.
        """
        columns = subset[self.usable]
        x, penalty = self.x[:, columns], self.penalty[columns]
        start, inverse = self._start(columns)
        coef, previous = start, np.inf
        while previous > 1e-7:
            gradient = Point(self.sets, x @ coef).gradient(x) - penalty * coef
            step = inverse @ gradient
            if not (remaining := float(gradient @ step)) < previous / 4:
                coef = maximise(self.sets, x, penalty, start).coef
                break
            coef, previous = coef + step, remaining
        return self._concordance(x @ coef)


@storable("cox")
class Cox:
    """Proportional hazards, as R's `coxph` fits it.

    For prediction, give the number of factors that were `considered`: the coefficients are then shrunk by
    (χ² − considered) / χ², after van Houwelingen and le Cessie (1990), and their covariance is left whole.

    Learned values are plain arrays. A column that is `constant_`, or `redundant_` given the columns before
    it, is left out with a coefficient of 0. One that is `separated_` has no hazard ratio to report.
    """

    def __init__(self, considered: int = 0) -> None:
        self.considered = considered

    def fit(self, X: ArrayLike, times: ArrayLike, died: ArrayLike) -> Self:
        """X is (patients, factors), with no gaps; `times` in any unit; `died` 0 or 1."""
        design = Design(X, times, died)
        sets, fit = design.sets, design.full
        self.constant_, self.separated_ = design.constant, design.separated
        self.redundant_ = ~design.usable & ~design.constant
        self.mean_ = design.mean
        to_columns = np.eye(len(design.scale))[design.usable] / design.scale
        gain = fit.point.log_likelihood() - Point(sets, np.zeros(len(design.x))).log_likelihood()
        self.shrinkage_ = max(MIN_SHRINKAGE, 1 - self.considered / max(2 * gain, 1e-9))
        self.coef_ = self.shrinkage_ * fit.coef @ to_columns
        self.covariance_ = to_columns.T @ np.linalg.inv(fit.information) @ to_columns

        # The hazard of a patient at the means, and the two parts of its variance, at each time of death.
        point = Point(sets, design.x @ fit.coef * self.shrinkage_)
        hazard = (np.exp(-point.shift) / point.at_risk)[::-1]
        means = point.means(design.x)[::-1] @ (to_columns * design.scale**2)
        self.times_, tied = np.unique(sets.times[sets.deaths], return_counts=True)
        last = tied.cumsum() - 1
        self.hazard_ = hazard.cumsum()[last]
        self.hazard_variance_ = (hazard**2).cumsum()[last]
        self.hazard_drift_ = (means * hazard[:, None]).cumsum(axis=0)[last]
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """The log hazard relative to a patient at the training means."""
        return (np.asarray(X, dtype=float) - self.mean_) @ self.coef_

    def risk(self, X: ArrayLike, time: float, doubt: ArrayLike = 0.0) -> Floats:
        """The probability of death by `time`, and its 95% interval: (patients, 3).

        `doubt` is added to the variance of each patient's log hazard, for inputs that had to be assumed.
        """
        centred = np.asarray(X, dtype=float) - self.mean_
        row = int(np.searchsorted(self.times_, time, side="right")) - 1
        if row < 0:
            return np.zeros((len(centred), 3))
        hazard = self.hazard_[row]
        apart = centred - self.hazard_drift_[row] / hazard
        variance = self.hazard_variance_[row] / hazard**2 + ((apart @ self.covariance_) * apart).sum(axis=1)
        log_hazard = (centred @ self.coef_)[:, None] + np.outer(np.sqrt(variance + doubt), [0, -Z_95, Z_95])
        return -np.expm1(-hazard * np.exp(np.minimum(log_hazard, 50)))

    @property
    def standard_errors(self) -> Floats:
        return np.sqrt(np.diag(self.covariance_))

    def hazard_ratios(self, per: ArrayLike = 1.0) -> Floats:
        """Ratio, 95% interval and Wald p for a rise of `per`: (factors, 4). NaN where there is none."""
        known = ~(self.constant_ | self.redundant_ | self.separated_)
        logs = (self.coef_ + np.outer([0, -Z_95, Z_95], self.standard_errors)) * np.asarray(per)
        table = np.full((len(known), 4), np.nan)
        table[known, :3] = np.exp(logs.T[known])
        table[known, 3] = _wald(self.coef_[known], self.covariance_[np.ix_(known, known)])
        return table


def _wald(coef: Floats, covariance: Floats) -> list[float]:
    return [ChiSquare(square, 1).p for square in coef**2 / np.diag(covariance)]


def proportional_hazards(design: Design) -> tuple[list[ChiSquare | None], ChiSquare]:
    """Whether each effect, then any, drifts with follow-up: Grambsch and Therneau's score test.

    Time is measured as the share who have died by then (Kaplan-Meier), as in R's `cox.zph`.
    """
    sets, x, point = design.sets, design.x, design.full.point
    curve = kaplan_meier(sets.times, sets.died)
    clock = 1 - np.append(1, curve.survival)[np.searchsorted(curve.times, sets.times[sets.deaths])]
    clock -= clock.mean()
    score = clock @ (x[sets.deaths] - point.means(x))
    cross = point.information(x, clock)
    variance = point.information(x, clock**2) - cross @ np.linalg.solve(design.full.information, cross)
    each: list[ChiSquare | None] = [None] * len(design.usable)
    for column, u, v in zip(np.flatnonzero(design.usable), score, np.diag(variance), strict=True):
        each[column] = ChiSquare(float(u**2 / v), 1) if v > 1e-9 else None
    return each, ChiSquare(float(score @ np.linalg.pinv(variance) @ score), len(score))
