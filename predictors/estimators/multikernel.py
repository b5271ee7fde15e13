"""Multiple-kernel ridge and support vector regression, comparators for dry weight."""

from collections.abc import Iterator
from typing import Self

import numpy as np
from scipy.linalg import solve
from sklearn.svm import SVR

from predictors.estimators.scaled import ScaledRegressor, rbf
from predictors.numerics.arrays import Floats, at_most

MAX_KERNEL_ROWS = 1500
# γ × the number of features, for each RBF kernel.
RBF_WIDTHS = (0.1, 1.0, 4.0)


class _MultiKernel(ScaledRegressor):
    """A linear kernel and RBF kernels of three widths, each weighted by its centred alignment with y.

    Attributes
    ----------
    kernel_weights_ : ndarray of shape (4,)
        The linear kernel's first. They sum to 1.
    rows_ : ndarray of shape (n_rows, n_features)
        The standardised training rows, thinned to `MAX_KERNEL_ROWS`.
    dual_coef_ : ndarray of shape (n_rows,)
    bias_ : float
    """

    def _fit(self, X: Floats, y: Floats) -> None:
        kernel, target = self._weigh_kernels(X, y)
        self.dual_coef_, self.bias_ = self._solve_dual(kernel, target)

    def _predict(self, X: Floats) -> Floats:
        return self._kernel(X) @ self.dual_coef_ + self.bias_

    def _predict_variants(self, variants: list[Self], X: Floats, y: Floats, X_new: Floats) -> list[Floats]:
        # No setting bears on the kernel, so one serves every variant.
        kernel, target = variants[0]._weigh_kernels(X, y)
        kernel_new = variants[0]._kernel(X_new)

        solutions = (variant._solve_dual(kernel, target) for variant in variants)
        return [kernel_new @ dual + bias for dual, bias in solutions]

    def _solve_dual(self, kernel: Floats, y: Floats) -> tuple[Floats, float]:
        """The dual coefficients and the bias."""
        raise NotImplementedError

    def _weigh_kernels(self, X: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Learn the kernels' weights, and return the combined kernel and the target of the rows kept."""
        rows = at_most(MAX_KERNEL_ROWS, len(X))
        self.rows_ = X[rows].copy()
        target = y[rows]

        alignments = []
        for kernel in self._base_kernels(self.rows_):
            centred = kernel - kernel.mean(axis=0) - kernel.mean(axis=1)[:, None] + kernel.mean()
            agreement = np.maximum(target @ centred @ target, 1e-12)
            alignments.append(agreement / np.maximum(np.linalg.norm(centred), 1e-12))

        self.kernel_weights_ = np.array(alignments) / sum(alignments)
        return self._kernel(self.rows_), target

    def _kernel(self, X: Floats) -> Floats:
        weighted = zip(self.kernel_weights_, self._base_kernels(X), strict=True)
        return np.asarray(sum(weight * part for weight, part in weighted))

    def _base_kernels(self, X: Floats) -> Iterator[Floats]:
        features = X.shape[1]
        yield X @ self.rows_.T / features
        for width in RBF_WIDTHS:
            yield rbf(X, self.rows_, width / features)


class MultiKernelRidge(_MultiKernel):
    """Kernel ridge regression on a weighted sum of a linear kernel and three RBF kernels.

    Parameters
    ----------
    alpha : float, default=1.0
        The L2 penalty.
    """

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = alpha

    def _solve_dual(self, kernel: Floats, y: Floats) -> tuple[Floats, float]:
        return solve(kernel + self.alpha * np.eye(len(y)), y, assume_a="pos"), 0.0


class MultiKernelSVR(_MultiKernel):
    """Support vector regression on a weighted sum of a linear kernel and three RBF kernels.

    Parameters
    ----------
    C : float, default=1.0
        The cost of an error beyond `epsilon`.
    epsilon : float, default=0.1
        Errors smaller than this are ignored. In the unit of the target.
    """

    def __init__(self, C: float = 1.0, epsilon: float = 0.1) -> None:
        self.C = C
        self.epsilon = epsilon

    def _solve_dual(self, kernel: Floats, y: Floats) -> tuple[Floats, float]:
        machine = SVR(kernel="precomputed", C=self.C, epsilon=self.epsilon).fit(kernel, y)

        dual = np.zeros(len(y))
        dual[machine.support_] = machine.dual_coef_[0]
        return dual, float(machine.intercept_[0])
