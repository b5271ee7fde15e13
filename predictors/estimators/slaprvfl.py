"""Random vector functional link networks: the plain RVFL, and the sparse Laplacian SLapRVFL.

Equation numbers are those of Guo, Zhou et al., "Assessing Dry Weight of Hemodialysis Patients via Sparse
Laplacian Regularized RVFL Neural Network with L2,1-Norm".
"""

from collections.abc import Iterator
from typing import Self

import numpy as np
from scipy.linalg.lapack import dposv

from predictors.estimators.scaled import ScaledRegressor, rbf
from predictors.estimators.tuning import Grid
from predictors.numerics.arrays import Floats, at_most
from predictors.storage import storable

_PAPER_LAMBDAS = tuple(2 ** (half / 2) for half in range(-10, 1))
PAPER_GRID: Grid = {"lambda1": _PAPER_LAMBDAS, "lambda2": _PAPER_LAMBDAS}
# The paper's penalties are too weak for standardised inputs: the best λ₂ grows with the cohort and its noise.
WIDE_GRID: Grid = {
    "lambda1": tuple(2.0**power for power in (-9, -6, -3, 0)),
    "lambda2": tuple(2.0**power for power in (-2.5, -1, 1, 2, 3, 4, 5, 6, 7, 9)),
}
# The share of settings that `tune` should carry from one fold to the next. Ten small folds drop them gently.
KEEP = 0.7

# Equation 10 divides by a coefficient's size, which the iteration drives towards zero.
COEFFICIENT_FLOOR = 1e-8
# Past this many patients the graph is built on a sample; it is only ever held a block of rows at a time.
MAX_GRAPH_ROWS = 2000
BLOCK_ROWS = 512


@storable("rvfl")
class RVFL(ScaledRegressor):
    """Fixed random Gaussian nodes beside direct links, with ridge output weights (Guo et al., equations 1-7).

    Parameters
    ----------
    n_hidden : int, default=100
        The number of random nodes.
    alpha : float, default=1.0
        The L2 penalty.
    random_state : int, default=0

    Attributes
    ----------
    coef_ : ndarray of shape (n_features + n_hidden,)
        The output weights β, the direct links first.
    weights_ : ndarray of shape (n_hidden, n_features)
    biases_ : ndarray of shape (n_hidden,)
    centre_ : ndarray of shape (n_features + n_hidden,)
        The training mean of each column of H.
    """

    def __init__(self, n_hidden: int = 100, alpha: float = 1.0, random_state: int = 0) -> None:
        self.n_hidden = n_hidden
        self.alpha = alpha
        self.random_state = random_state

    def _fit(self, X: Floats, y: Floats) -> None:
        H = self._draw_nodes(X)
        self.coef_ = _solve(H.T @ H, self.alpha, H.T @ y)

    def _predict(self, X: Floats) -> Floats:
        return self._expand(X) @ self.coef_

    def _draw_nodes(self, X: Floats) -> Floats:
        """Draw the hidden layer, and return H. Its columns are centred, so the intercept has no penalty."""
        features = X.shape[1]

        # A node is a row, so a larger network begins with a smaller one's nodes.
        nodes = np.random.default_rng(self.random_state).uniform(-1, 1, (self.n_hidden, features + 1))
        # Scaled so that a node's input has unit variance, where e^(−x²) is not flat.
        self.weights_ = nodes[:, 1:] * np.sqrt(3 / features)
        self.biases_ = nodes[:, 0].copy()

        self.centre_ = np.zeros(features + self.n_hidden)
        H = self._expand(X)
        self.centre_ = H.mean(axis=0)
        return H - self.centre_

    def _expand(self, X: Floats) -> Floats:
        """H: the inputs beside the nodes' activations."""
        activations = np.exp(-((X @ self.weights_.T + self.biases_) ** 2))
        return np.hstack([X, activations]) - self.centre_


@storable("slaprvfl")
class SLapRVFL(RVFL):
    """RVFL with a graph penalty and a sparsity penalty (Guo et al., equations 8-13).

    Each of the `max_iter` reweighted solves lowers ½‖Hβ − y‖² + (λ₁/2)·(Hβ)ᵀL(Hβ) + (λ₂/2)·‖β‖₁, starting
    from RVFL with α = λ₂.

    Parameters
    ----------
    n_hidden : int, default=100
        The number of random nodes.
    lambda1 : float, default=2**-3
        The graph penalty λ₁, which draws similar patients' predictions together.
    lambda2 : float, default=2**-2.5
        The sparsity penalty λ₂.
    gamma : float, optional
        The γ of the graph's RBF similarity, on standardised inputs. By default 1 / n_features.
    max_iter : int, default=10
    random_state : int, default=0

    Attributes
    ----------
    coef_path_ : ndarray of shape (max_iter + 1, n_features + n_hidden)
        β at the start and after each iteration.
    coef_, weights_, biases_, centre_
        As in `RVFL`.
    """

    def __init__(
        self,
        n_hidden: int = 100,
        lambda1: float = 2**-3,
        lambda2: float = 2**-2.5,
        gamma: float | None = None,
        max_iter: int = 10,
        random_state: int = 0,
    ) -> None:
        self.n_hidden = n_hidden
        self.lambda1 = lambda1
        self.lambda2 = lambda2
        self.gamma = gamma
        self.max_iter = max_iter
        self.random_state = random_state

    def _fit(self, X: Floats, y: Floats) -> None:
        gram, roughness, moment = self._products(X, y)
        start = _solve(gram, self.lambda2, moment)
        path = self._iterate(gram + self.lambda1 * roughness, moment, start)

        self.coef_path_ = np.array(list(path))
        self.coef_ = self.coef_path_[-1].copy()
        self.n_iter_ = self.max_iter

    def _predict_variants(self, variants: list[Self], X: Floats, y: Floats, X_new: Floats) -> list[Floats]:
        # Only these products involve the patients, and the penalties change none of them.
        shared = {}
        starts = {}

        predictions: list[Floats] = []
        for variant in variants:
            network = (variant.n_hidden, variant.gamma, variant.random_state)
            if network not in shared:
                shared[network] = (*variant._products(X, y), variant._expand(X_new))
            gram, roughness, moment, H_new = shared[network]

            key = (network, variant.lambda2)
            if key not in starts:
                starts[key] = _solve(gram, variant.lambda2, moment)

            *_, coef = variant._iterate(gram + variant.lambda1 * roughness, moment, starts[key])
            predictions.append(H_new @ coef)

        return predictions

    def _products(self, X: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
        """HᵀH, HᵀLH and Hᵀy."""
        H = self._draw_nodes(X)
        gamma = 1 / X.shape[1] if self.gamma is None else self.gamma
        return H.T @ H, graph_roughness(X, H, gamma), H.T @ y

    def _iterate(self, curvature: Floats, moment: Floats, coef: Floats) -> Iterator[Floats]:
        """Yield β, then β after each reweighted solve."""
        yield coef
        for _ in range(self.max_iter):
            penalties = self.lambda2 / 2 / np.maximum(np.abs(coef), COEFFICIENT_FLOOR)
            coef = _solve(curvature, penalties, moment)
            yield coef


def graph_roughness(X: Floats, H: Floats, gamma: float) -> Floats:
    """HᵀLH for the normalised Laplacian of equations 12-13, without ever holding L."""
    count = len(X)
    rows = at_most(MAX_GRAPH_ROWS, count)
    X, H = X[rows], H[rows]

    blocks = [slice(start, start + BLOCK_ROWS) for start in range(0, len(X), BLOCK_ROWS)]
    degree = np.concatenate([rbf(X[block], X, gamma).sum(axis=1) for block in blocks])

    scaled = H / np.sqrt(degree)[:, None]
    smooth = sum(scaled[block].T @ (rbf(X[block], X, gamma) @ scaled) for block in blocks)
    return (H.T @ H - smooth) * (count / len(X))


def _solve(matrix: Floats, diagonal: Floats | float, vector: Floats) -> Floats:
    """(matrix + diag)⁻¹·vector. Straight to LAPACK's Cholesky: at this size SciPy's checks cost as much."""
    system = matrix.copy()
    system.reshape(-1)[:: len(system) + 1] += diagonal

    _, solution, failed = dposv(system.T, vector, lower=True, overwrite_a=True)
    if failed:
        raise ValueError("The network's equations are singular: raise its penalty above zero.")
    return solution
