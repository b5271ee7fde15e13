"""Ridge logistic regression in which a coefficient can be held to a sign."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import lsq_linear
from scipy.special import expit

from predictors.estimators.calibrated_booster import CalibratedClassifier
from predictors.storage import storable


@storable("signed_logistic")
class SignedLogistic(CalibratedClassifier):
    """For standardised inputs with no gaps. scikit-learn's has neither bounds nor a penalty for each column.

    `penalty` is the precision of each coefficient's normal prior. `monotone` holds 1, 0 or −1 for each
    column. Learned: `coefficients_` (the intercept first) and `calibration_`.
    """

    def __init__(
        self, penalty: float | Sequence[float] = 10.0, monotone: Sequence[int] | None = None
    ) -> None:
        self.penalty = penalty
        self.monotone = monotone

    def fit_uncalibrated(self, inputs: NDArray, observed: NDArray) -> Self:
        """Newton's method, with each step solved as bounded least squares."""
        design = np.column_stack([np.ones(len(inputs)), inputs])
        prior = np.diag(np.r_[1e-6, np.broadcast_to(self.penalty, inputs.shape[1])])
        signs = np.r_[0, np.zeros(inputs.shape[1]) if self.monotone is None else self.monotone]
        bounds = np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)
        self.coefficients_ = np.zeros(design.shape[1])
        for _ in range(30):
            previous = self.coefficients_
            fitted = expit(design @ previous)
            weighted = design * np.sqrt(fitted * (1 - fitted))[:, None]
            root = cholesky(weighted.T @ weighted + prior)
            gradient = design.T @ (observed - fitted) - prior @ previous
            target = root @ previous + solve_triangular(root, gradient, trans="T")
            self.coefficients_ = np.clip(lsq_linear(root, target, bounds, method="bvls").x, *bounds)
            if np.abs(self.coefficients_ - previous).max() < 1e-4:
                break
        return self

    def margin(self, inputs: NDArray) -> NDArray:
        return self.coefficients_[0] + inputs @ self.coefficients_[1:]

    def contributions(self, X: ArrayLike) -> NDArray:
        """Each input's share of the calibrated log-odds, against the average row."""
        return self.calibration_[1] * np.asarray(X) * self.coefficients_[1:]
