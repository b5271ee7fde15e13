"""EN-GBR and EN-SVR: an elastic net, then boosted trees or a support vector machine on its residuals.

From "Hybrid Regression Models for Predicting Hydration: A Case Study in Pediatric Hemodialysis".
"""

import warnings
from collections.abc import Sequence
from typing import Self

import numpy as np
import xgboost
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import enet_path
from sklearn.svm import SVR

from predictors.estimators.scaled import ScaledRegressor, rbf
from predictors.estimators.tuning import Grid
from predictors.numerics.arrays import Floats, at_most
from predictors.storage import storable

NET_GRID: Grid = {"alpha": (0.001, 0.005, 0.02, 0.1, 0.5), "l1_ratio": (0.1, 0.5, 0.9)}
GBR_GRID: Grid = {**NET_GRID, "learning_rate": (0.01, 0.05, 0.2)}
SVR_GRID: Grid = {**NET_GRID, "epsilon": (0.02, 0.2, 1.0), "C": (1.0, 10.0, 100.0)}
# The share of settings that `tune` should carry from one fold to the next.
KEEP = 1 / 4

# The support vector machine's kernel is quadratic in its rows; the net still learns from them all.
MAX_KERNEL_ROWS = 500


class _Hybrid(ScaledRegressor):
    alpha: float
    l1_ratio: float
    coef_: Floats

    @staticmethod
    def _nets(variants: Sequence["_Hybrid"], X: Floats, y: Floats) -> list[Floats]:
        """Each variant's net coefficients, from one Gram matrix and one warm-started path per L1 ratio."""
        gram, moment = X.T @ X, X.T @ y
        found = {}
        for ratio in {variant.l1_ratio for variant in variants}:
            alphas = sorted({v.alpha for v in variants if v.l1_ratio == ratio}, reverse=True)
            with warnings.catch_warnings():
                # Neighbouring spectrum frequencies are nearly collinear: coefficients drift long after
                # the predictions have settled, and validation judges the predictions.
                warnings.simplefilter("ignore", ConvergenceWarning)
                path = enet_path(
                    X, y, l1_ratio=ratio, alphas=alphas, precompute=gram, Xy=moment, check_input=False
                )[1]
            found.update({(alpha, ratio): coef.copy() for alpha, coef in zip(alphas, path.T, strict=True)})
        return [found[variant.alpha, variant.l1_ratio] for variant in variants]


@storable("en-gbr")
class ElasticNetGBR(_Hybrid):
    """An elastic net (`alpha`, `l1_ratio`) plus binned boosted trees (the paper's ν is `learning_rate`)."""

    def __init__(
        self,
        alpha: float = 0.02,
        l1_ratio: float = 0.5,
        learning_rate: float = 0.05,
        n_estimators: int = 100,
        max_depth: int = 3,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.learning_rate = learning_rate
        self.n_estimators = n_estimators
        self.max_depth = max_depth

    def _fit(self, X: Floats, y: Floats) -> None:
        [self.coef_] = self._nets([self], X, y)
        self.booster_ = self._boost(_binned(X), y - X @ self.coef_)

    def _predict(self, X: Floats) -> Floats:
        return X @ self.coef_ + self.booster_.inplace_predict(X)

    def _predict_variants(self, variants: list[Self], X: Floats, y: Floats, X_new: Floats) -> list[Floats]:
        binned = _binned(X)
        return [
            X_new @ coef + variant._boost(binned, y - X @ coef).inplace_predict(X_new)
            for variant, coef in zip(variants, self._nets(variants, X, y), strict=True)
        ]

    def _boost(self, binned: xgboost.QuantileDMatrix, residuals: Floats) -> xgboost.Booster:
        binned.set_label(residuals)
        options = {"eta": self.learning_rate, "max_depth": self.max_depth, "base_score": 0.0, **_TREES}
        booster = xgboost.Booster(options, [binned])
        # `xgboost.train` spends as long on its callbacks as on trees this small.
        for number in range(self.n_estimators):
            booster.update(binned, number)
        return booster


@storable("en-svr")
class ElasticNetSVR(_Hybrid):
    """An elastic net (`alpha`, `l1_ratio`) plus an RBF support vector machine (`epsilon`, `C`)."""

    def __init__(
        self, alpha: float = 0.02, l1_ratio: float = 0.5, epsilon: float = 0.2, C: float = 1.0
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.epsilon = epsilon
        self.C = C

    def _fit(self, X: Floats, y: Floats) -> None:
        [self.coef_] = self._nets([self], X, y)
        rows = at_most(MAX_KERNEL_ROWS, len(X))
        X, y = X[rows], y[rows]
        support, self.dual_coef_, self.bias_ = self._machine(_kernel(X, X), y - X @ self.coef_)
        self.support_vectors_ = X[support]

    def _predict(self, X: Floats) -> Floats:
        blocks = np.array_split(X, -(-len(X) // MAX_KERNEL_ROWS))
        curved = [_kernel(block, self.support_vectors_) @ self.dual_coef_ for block in blocks]
        return X @ self.coef_ + np.concatenate(curved) + self.bias_

    def _predict_variants(self, variants: list[Self], X: Floats, y: Floats, X_new: Floats) -> list[Floats]:
        nets = self._nets(variants, X, y)
        rows = at_most(MAX_KERNEL_ROWS, len(X))
        X, y = X[rows], y[rows]
        kernel, kernel_new = _kernel(X, X), _kernel(X_new, X)
        predictions: list[Floats] = []
        for variant, coef in zip(variants, nets, strict=True):
            support, dual, bias = variant._machine(kernel, y - X @ coef)
            predictions.append(X_new @ coef + kernel_new[:, support] @ dual + bias)
        return predictions

    def _machine(self, kernel: Floats, residuals: Floats) -> tuple[np.ndarray, Floats, float]:
        machine = SVR(kernel="precomputed", epsilon=self.epsilon, C=self.C).fit(kernel, residuals)
        return machine.support_, machine.dual_coef_[0], float(machine.intercept_[0])


# One thread: these trees are too small to share out, and the result then repeats on any machine.
_TREES = {"tree_method": "hist", "max_bin": 16, "nthread": 1}


def _binned(X: Floats) -> xgboost.QuantileDMatrix:
    return xgboost.QuantileDMatrix(X, max_bin=_TREES["max_bin"], nthread=1)


def _kernel(rows: Floats, columns: Floats) -> Floats:
    return rbf(rows, columns, 1 / rows.shape[1])
