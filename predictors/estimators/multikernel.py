"""Multiple-kernel ridge and support vector regression, comparators for dry weight."""

from collections.abc import Iterator
from typing import Self

import numpy as np
from scipy.linalg import solve
from sklearn.svm import SVR

from predictors.estimators.scaled import ScaledRegressor, rbf
from predictors.numerics.arrays import Floats, at_most

MAX_KERNEL_ROWS = 1500


class _MultiKernel(ScaledRegressor):
    """A linear kernel and RBF kernels of three widths, each weighted by its centred alignment with y."""

    def _fit(self, X: Floats, y: Floats) -> None:
        self.dual_coef_, self.bias_ = self._dual(*self._mix(X, y))

    def _predict(self, X: Floats) -> Floats:
        return self._kernel(X) @ self.dual_coef_ + self.bias_

    def _predict_variants(self, variants: list[Self], X: Floats, y: Floats, X_new: Floats) -> list[Floats]:
        mixer = variants[0]
        kernel, target = mixer._mix(X, y)
        kernel_new = mixer._kernel(X_new)
        return [kernel_new @ dual + bias for dual, bias in (v._dual(kernel, target) for v in variants)]

    def _dual(self, kernel: Floats, y: Floats) -> tuple[Floats, float]:
        raise NotImplementedError

    def _mix(self, X: Floats, y: Floats) -> tuple[Floats, Floats]:
        rows = at_most(MAX_KERNEL_ROWS, len(X))
        self.rows_, y = X[rows].copy(), y[rows]
        alignments = []
        for kernel in self._parts(self.rows_):
            centred = kernel - kernel.mean(axis=0) - kernel.mean(axis=1)[:, None] + kernel.mean()
            alignments.append(np.maximum(y @ centred @ y, 1e-12) / np.maximum(np.linalg.norm(centred), 1e-12))
        self.kernel_weights_ = np.array(alignments) / sum(alignments)
        return self._kernel(self.rows_), y

    def _kernel(self, X: Floats) -> Floats:
        weighted = zip(self.kernel_weights_, self._parts(X), strict=True)
        return np.asarray(sum(weight * part for weight, part in weighted))

    def _parts(self, X: Floats) -> Iterator[Floats]:
        features = X.shape[1]
        yield X @ self.rows_.T / features
        for width in (0.1, 1.0, 4.0):
            yield rbf(X, self.rows_, width / features)


class MultiKernelRidge(_MultiKernel):
    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = alpha

    def _dual(self, kernel: Floats, y: Floats) -> tuple[Floats, float]:
        return solve(kernel + self.alpha * np.eye(len(y)), y, assume_a="pos"), 0.0


class MultiKernelSVR(_MultiKernel):
    def __init__(self, C: float = 1.0, epsilon: float = 0.1) -> None:
        self.C = C
        self.epsilon = epsilon

    def _dual(self, kernel: Floats, y: Floats) -> tuple[Floats, float]:
        machine = SVR(kernel="precomputed", C=self.C, epsilon=self.epsilon).fit(kernel, y)
        dual = np.zeros(len(y))
        dual[machine.support_] = machine.dual_coef_[0]
        return dual, float(machine.intercept_[0])
