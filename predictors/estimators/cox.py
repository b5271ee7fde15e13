"""Cox regression with Efron's ties: hazard ratios, absolute risks with intervals, and fits of subsets."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from predictors.estimators.partial_likelihood import PartialLikelihood, RiskSets, estimable, maximise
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

# An estimate, then the ends of its 95% interval, in standard errors.
_INTERVAL_STEPS = (0, -Z_95, Z_95)


class Design:
    """A cohort made ready for many fits: sorted, standardised, and fitted once with every usable column."""

    def __init__(self, X: ArrayLike, times: ArrayLike, died: ArrayLike) -> None:
        self.risk_sets = RiskSets(times, died)
        x = np.asarray(X, dtype=float)
        if x.ndim != 2 or len(x) != len(self.risk_sets.order) or not np.isfinite(x).all():
            raise ValueError("X must hold one row of finite numbers for each patient.")
        if not len(self.risk_sets.deaths):
            raise ValueError("A Cox model needs at least one death.")

        self.constant: Mask = np.ptp(x, axis=0) == 0
        self.mean = x.mean(axis=0)
        self.scale = np.where(self.constant, 1, x.std(axis=0))
        standardised = (x[self.risk_sets.order] - self.mean) / self.scale

        self.null = PartialLikelihood(self.risk_sets, np.zeros(len(x)))
        self.usable = estimable(self.null.information(standardised))
        self.x = np.asfortranarray(standardised[:, self.usable])

        # A factor that turns out to separate the dead from the living gets a prior, and the fit is repeated.
        self.penalty = np.zeros(self.x.shape[1])
        self.separated = np.zeros_like(self.usable)
        self.full = maximise(self.risk_sets, self.x, self.penalty)
        while (newly_separated := self.full.diverging & ~self.separated[self.usable]).any():
            self.separated[np.flatnonzero(self.usable)[newly_separated]] = True
            self.penalty[newly_separated] += SEPARATION_PENALTY
            self.full = maximise(self.risk_sets, self.x, self.penalty)

        self._concordance = Concordance(self.risk_sets.times, self.risk_sets.died)

    def shrinkage(self, considered: int) -> float:
        """The share of the full model's effects that is not overfitting: (χ² − considered) / χ²."""
        chi_square = 2 * (self.full.likelihood.log_likelihood() - self.null.log_likelihood())
        return max(MIN_SHRINKAGE, 1 - considered / max(chi_square, 1e-9))

    def p_values(self, subset: Mask) -> Floats:
        """Wald p for each column in the model of `subset`; 1 for a column outside it."""
        columns = subset[self.usable]
        start, _ = self._approximate_fit(columns)
        fit = maximise(self.risk_sets, self.x[:, columns], self.penalty[columns], start)

        p = np.ones(len(subset))
        p[subset & self.usable] = _wald_p_values(fit.coef, np.linalg.inv(fit.information))
        return p

    def concordance(self, subset: Mask) -> float:
        """In-sample Harrell's C of the model of `subset`: the fitness of a search.

        Steps reuse the full model's curvature, so each costs one gradient. Where that curvature is too far
        off for them to shrink quickly, Newton's method takes over.
        """
        columns = subset[self.usable]
        x = self.x[:, columns]
        penalty = self.penalty[columns]
        start, covariance = self._approximate_fit(columns)

        coef = start
        last_gain = np.inf
        while last_gain > 1e-7:
            gradient = PartialLikelihood(self.risk_sets, x @ coef).gradient(x) - penalty * coef
            step = covariance @ gradient
            gain = float(gradient @ step)

            shrinking_quickly = gain < last_gain / 4
            if not shrinking_quickly:
                coef = maximise(self.risk_sets, x, penalty, start).coef
                break
            coef = coef + step
            last_gain = gain

        return self._concordance(x @ coef)

    def _approximate_fit(self, columns: Mask) -> tuple[Floats, Floats]:
        """Coefficients and covariance by the full model's quadratic approximation, other columns at zero."""
        information = self.full.information[columns]
        covariance = np.linalg.inv(information[:, columns])
        return covariance @ (information @ self.full.coef), covariance


@storable("cox")
class Cox(BaseEstimator):
    """Cox's proportional hazards model with Efron's ties, as R's `coxph` fits it.

    It is the model of Yang et al. (2022). Its outcomes and its score are those of scikit-survival.

    Parameters
    ----------
    considered : int, default=0
        For prediction, the number of factors that were considered. The coefficients are then shrunk by
        (χ² − considered) / χ², after van Houwelingen and le Cessie (1990). Their covariance is left whole.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The log hazard ratio for one unit of each factor, multiplied by `shrinkage_`.
    covariance_ : ndarray of shape (n_features, n_features)
    shrinkage_ : float
    constant_, redundant_ : boolean ndarray of shape (n_features,)
        Factors that never vary, or add nothing to those before them. Their coefficients are 0.
    separated_ : boolean ndarray of shape (n_features,)
        Factors that separate the dead from the living, and so have no hazard ratio to report.
    mean_ : ndarray of shape (n_features,)
    times_ : ndarray of shape (n_times,)
        The distinct times of death.
    cumulative_hazard_, hazard_variance_ : ndarray of shape (n_times,)
        The cumulative hazard of a patient at `mean_`, and its variance were the coefficients known.
    hazard_sensitivity_ : ndarray of shape (n_times, n_features)
        How fast that hazard falls as each coefficient rises, which gives the rest of its variance.
    n_features_in_ : int
    """

    def __init__(self, considered: int = 0) -> None:
        self.considered = considered

    def fit(self, X: ArrayLike, y: ArrayLike, died: ArrayLike | None = None) -> Self:
        """Fit the coefficients and the baseline hazard.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The factors, in any units and with no gaps.
        y : structured array of shape (n_samples,)
            A death flag, then a follow-up time in any unit, as `sksurv.util.Surv` makes them. With `died`,
            the follow-up times alone.
        died : array-like of shape (n_samples,), optional
            1 for a death and 0 for censoring, where the outcomes are two plain columns.
        """
        times, flags = _times_and_deaths(y) if died is None else (y, died)
        validate_data(self, X, skip_check_array=True)
        design = Design(X, times, flags)

        self.mean_ = design.mean
        self.constant_ = design.constant
        self.redundant_ = ~design.usable & ~design.constant
        self.separated_ = design.separated

        self.shrinkage_ = design.shrinkage(self.considered)

        # From the standardised, usable columns to every column in its own unit.
        unscale = np.eye(len(design.scale))[design.usable] / design.scale
        self.coef_ = self.shrinkage_ * design.full.coef @ unscale
        self.covariance_ = unscale.T @ np.linalg.inv(design.full.information) @ unscale

        self._fit_baseline_hazard(design, unscale)
        return self

    def _fit_baseline_hazard(self, design: Design, unscale: Floats) -> None:
        risk_sets = design.risk_sets
        likelihood = PartialLikelihood(risk_sets, design.x @ design.full.coef * self.shrinkage_)

        # One row for each death, reversed so that the earliest is first.
        hazard = (np.exp(-likelihood.shift) / likelihood.at_risk)[::-1]
        means = likelihood.means(design.x)[::-1] @ (unscale * design.scale**2)

        self.times_, tied = np.unique(risk_sets.times[risk_sets.deaths], return_counts=True)
        last_tied = tied.cumsum() - 1
        self.cumulative_hazard_ = hazard.cumsum()[last_tied]
        self.hazard_variance_ = (hazard**2).cumsum()[last_tied]
        self.hazard_sensitivity_ = (means * hazard[:, None]).cumsum(axis=0)[last_tied]

    def predict(self, X: ArrayLike) -> Floats:
        """The log hazard relative to a patient at the training means, of shape (n_samples,)."""
        return self._centred(X) @ self.coef_

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Harrell's C against the structured outcomes `y`: 0.5 is chance, and 1 a perfect ranking."""
        return Concordance(*_times_and_deaths(y))(self.predict(X))

    def risk(self, X: ArrayLike, time: float, doubt: ArrayLike = 0.0) -> Floats:
        """The probability of death by `time` and the ends of its 95% interval, of shape (n_samples, 3).

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        time : float
            In the unit of the training times.
        doubt : float or array-like of shape (n_samples,), default=0.0
            Added to the variance of each patient's log hazard, for inputs that had to be assumed.
        """
        centred = self._centred(X)
        row = int(np.searchsorted(self.times_, time, side="right")) - 1
        if row < 0:
            return np.zeros((len(centred), 3))

        baseline = self.cumulative_hazard_[row]
        gradient = centred - self.hazard_sensitivity_[row] / baseline
        baseline_variance = self.hazard_variance_[row] / baseline**2
        coefficient_variance = ((gradient @ self.covariance_) * gradient).sum(axis=1)
        standard_error = np.sqrt(baseline_variance + coefficient_variance + doubt)

        log_ratio = (centred @ self.coef_)[:, None] + np.outer(standard_error, _INTERVAL_STEPS)
        return -np.expm1(-baseline * np.exp(np.minimum(log_ratio, 50)))

    @property
    def standard_errors(self) -> Floats:
        """The standard error of each coefficient, of shape (n_features,)."""
        return np.sqrt(np.diag(self.covariance_))

    def hazard_ratios(self, per: ArrayLike = 1.0) -> Floats:
        """The ratio for a rise of `per` units, its 95% interval and Wald p, of shape (n_features, 4).

        The row of a constant, redundant or separated factor is NaN.
        """
        check_is_fitted(self, "coef_")
        known = ~(self.constant_ | self.redundant_ | self.separated_)
        log_ratios = (self.coef_ + np.outer(_INTERVAL_STEPS, self.standard_errors)) * np.asarray(per)

        table = np.full((len(known), 4), np.nan)
        table[known, :3] = np.exp(log_ratios.T[known])
        table[known, 3] = _wald_p_values(self.coef_[known], self.covariance_[np.ix_(known, known)])
        return table

    def _centred(self, X: ArrayLike) -> Floats:
        check_is_fitted(self, "coef_")
        # Only the columns are checked: a model of no factors is still a model, and a gap gives NaN.
        validate_data(self, X, reset=False, skip_check_array=True)
        return np.asarray(X, dtype=float) - self.mean_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _times_and_deaths(y: ArrayLike) -> tuple[NDArray, NDArray]:
    """The two fields of scikit-survival's outcomes, whatever they are named."""
    outcomes = np.asarray(y)
    fields = outcomes.dtype.names or ()
    if len(fields) != 2 or outcomes.dtype[0].kind != "b":
        raise ValueError("y must be a structured array of a boolean death flag, then a follow-up time.")

    died, time = fields
    return outcomes[time], outcomes[died]


def _wald_p_values(coef: Floats, covariance: Floats) -> list[float]:
    return [ChiSquare(statistic, 1).p for statistic in coef**2 / np.diag(covariance)]


def proportional_hazards(design: Design) -> tuple[list[ChiSquare | None], ChiSquare]:
    """Test whether each effect, then any, drifts with follow-up: Grambsch and Therneau's score test.

    Time is measured as the share who have died by then (Kaplan-Meier), as in R's `cox.zph`.
    """
    risk_sets, x, likelihood = design.risk_sets, design.x, design.full.likelihood

    curve = kaplan_meier(risk_sets.times, risk_sets.died)
    steps = np.searchsorted(curve.times, risk_sets.times[risk_sets.deaths])
    time = 1 - np.append(1, curve.survival)[steps]
    time -= time.mean()

    schoenfeld_residuals = x[risk_sets.deaths] - likelihood.means(x)
    score = time @ schoenfeld_residuals
    cross = likelihood.information(x, time)
    variance = likelihood.information(x, time**2) - cross @ np.linalg.solve(design.full.information, cross)

    by_factor: list[ChiSquare | None] = [None] * len(design.usable)
    for position, column in enumerate(np.flatnonzero(design.usable)):
        if variance[position, position] > 1e-9:
            by_factor[column] = ChiSquare(float(score[position] ** 2 / variance[position, position]), 1)

    overall = ChiSquare(float(score @ np.linalg.pinv(variance) @ score), len(score))
    return by_factor, overall
