"""The base of the fluid regressors, and the simplest of them."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from predictors.estimators.tuning import Setting
from predictors.numerics.arrays import Floats
from predictors.storage import storable


class ScaledRegressor(RegressorMixin, BaseEstimator):
    """Standardises the inputs and centres the target, so that no penalty depends on a unit of measure.

    Subclasses see only scaled values, and keep what they learn in plain arrays.

    Attributes
    ----------
    mean_, scale_ : ndarray of shape (n_features,)
        Each input's training mean and standard deviation.
    intercept_ : float
        The target's training mean.
    n_features_in_ : int
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to `X` of shape (n_samples, n_features), with no gaps, and `y` of shape (n_samples,)."""
        inputs, target = validate_data(self, X, y, y_numeric=True, dtype=np.float64)

        self.mean_, self.scale_ = _mean_and_sd(inputs)
        self.intercept_ = float(target.mean())
        self._fit((inputs - self.mean_) / self.scale_, target - self.intercept_)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Predictions in the unit of the target, of shape (n_samples,)."""
        check_is_fitted(self)
        inputs = validate_data(self, X, reset=False, dtype=np.float64)
        return self.intercept_ + self._predict((inputs - self.mean_) / self.scale_)

    def predict_settings(self, settings: list[Setting], X: Floats, y: Floats, X_new: Floats) -> Floats:
        """What this estimator would predict for `X_new` under each setting, as (settings, new rows)."""
        mean, scale = _mean_and_sd(X)
        variants = [type(self)(**(self.get_params() | setting)) for setting in settings]

        centred = self._predict_variants(variants, (X - mean) / scale, y - y.mean(), (X_new - mean) / scale)
        return y.mean() + np.asarray(centred)

    def _fit(self, X: Floats, y: Floats) -> None:
        raise NotImplementedError

    def _predict(self, X: Floats) -> Floats:
        raise NotImplementedError

    def _predict_variants(self, variants: list[Self], X: Floats, y: Floats, X_new: Floats) -> list[Floats]:
        """Fit each variant and predict `X_new`. A subclass may share the work that they have in common."""
        for variant in variants:
            variant._fit(X, y)
        return [variant._predict(X_new) for variant in variants]


@storable("ridge")
class RidgeRegressor(ScaledRegressor):
    """Ridge regression on standardised inputs.

    Parameters
    ----------
    alpha : float, default=1.0
        The L2 penalty. At 0 this is ordinary least squares.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The change in the target for one standard deviation of each input.
    """

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = alpha

    def _fit(self, X: Floats, y: Floats) -> None:
        penalised_gram = X.T @ X + self.alpha * np.eye(X.shape[1])
        self.coef_ = np.linalg.lstsq(penalised_gram, X.T @ y)[0]

    def _predict(self, X: Floats) -> Floats:
        return X @ self.coef_


def rbf(rows: Floats, columns: Floats, gamma: float) -> Floats:
    """The kernel exp(−γ‖a − b‖²) for every pair, computed in one buffer to save memory."""
    kernel = (2 * gamma * rows) @ columns.T
    kernel -= gamma * np.einsum("ij,ij->i", rows, rows)[:, None]
    kernel -= gamma * np.einsum("ij,ij->i", columns, columns)
    return np.exp(kernel, out=kernel)


def _mean_and_sd(X: Floats) -> tuple[Floats, Floats]:
    # A constant column's standard deviation is rounding error, not zero; dividing by it would amplify noise.
    return X.mean(axis=0), np.where(np.ptp(X, axis=0) > 1e-9, X.std(axis=0), 1.0)
