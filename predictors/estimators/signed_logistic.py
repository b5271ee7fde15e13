"""Ridge logistic regression in which a coefficient can be held to a sign."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import lsq_linear
from scipy.special import expit

from predictors.estimators.calibration import CalibratedClassifier
from predictors.numerics.arrays import Floats
from predictors.storage import storable

MAX_ITERATIONS = 30
TOLERANCE = 1e-4
# Just enough to keep the equations solvable.
INTERCEPT_PENALTY = 1e-6


@storable("signed_logistic")
class SignedLogistic(CalibratedClassifier):
    """Ridge logistic regression with sign constraints and Platt scaling, for standardised inputs with no gaps.

    scikit-learn's own has neither bounds nor a penalty for each column.

    Parameters
    ----------
    penalty : float or sequence of shape (n_features,), default=10.0
        The precision of each coefficient's normal prior, which is 1 / C in scikit-learn.
    monotone : sequence of shape (n_features,), optional
        1 where a coefficient may not be negative, −1 where it may not be positive, and 0 where it is free.

    Attributes
    ----------
    coefficients_ : ndarray of shape (1 + n_features,)
        The intercept, then the log odds ratio for one unit of each input, before calibration.
    calibration_, classes_, n_features_in_
        As in `CalibratedClassifier`.
    """

    def __init__(
        self, penalty: float | Sequence[float] = 10.0, monotone: Sequence[int] | None = None
    ) -> None:
        self.penalty = penalty
        self.monotone = monotone

    def fit_uncalibrated(self, inputs: NDArray, observed: NDArray) -> Self:
        """Fit by Newton's method, with each step solved as bounded least squares."""
        n_samples, n_features = inputs.shape
        design = np.column_stack([np.ones(n_samples), inputs])
        prior = np.diag(np.r_[INTERCEPT_PENALTY, np.broadcast_to(self.penalty, n_features)])

        signs = np.r_[0, np.zeros(n_features) if self.monotone is None else self.monotone]
        lower = np.where(signs > 0, 0, -np.inf)
        upper = np.where(signs < 0, 0, np.inf)

        coefficients = np.zeros(1 + n_features)
        for _ in range(MAX_ITERATIONS):
            previous = coefficients
            risk = expit(design @ previous)
            gradient = design.T @ (observed - risk) - prior @ previous

            weighted = design * np.sqrt(risk * (1 - risk))[:, None]
            hessian_root = cholesky(weighted.T @ weighted + prior)
            target = hessian_root @ previous + solve_triangular(hessian_root, gradient, trans="T")

            solution = lsq_linear(hessian_root, target, (lower, upper), method="bvls")
            coefficients = np.clip(solution.x, lower, upper)
            if np.abs(coefficients - previous).max() < TOLERANCE:
                break

        self.coefficients_ = coefficients
        return self

    def margin(self, inputs: NDArray) -> Floats:
        return self.coefficients_[0] + inputs @ self.coefficients_[1:]

    def contributions(self, X: ArrayLike) -> Floats:
        """Each input's share of the calibrated log-odds against the average row, in the shape of `X`."""
        inputs = self._checked(X)
        return self.calibration_[1] * inputs * self.coefficients_[1:]
