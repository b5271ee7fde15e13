import tracemalloc

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from sklearn.linear_model import Ridge

from predictors.estimators import slaprvfl
from predictors.estimators.slaprvfl import RVFL, SLapRVFL


def cohort(count=120, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(count, 4))
    return X * [10, 1, 3, 1] + 50, 60 + 2 * X[:, 0] + np.cos(2 * X[:, 1]) + random.normal(0, 0.3, count)


def design(model, X):
    """H, straight from equations 2-4."""
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    H = np.hstack([Z, np.exp(-((Z @ model.weights_.T + model.biases_) ** 2))])
    return H - H.mean(axis=0)


def laplacian(Z, gamma):
    """L, straight from equations 12-13."""
    S = np.exp(-gamma * cdist(Z, Z, "sqeuclidean"))
    root = np.diag(S.sum(axis=1) ** -0.5)
    return root @ (np.diag(S.sum(axis=1)) - S) @ root


def objective(model, X, y):
    H = design(model, X)
    L = laplacian(H[:, : X.shape[1]], model.gamma)

    def value(beta):
        fitted = H @ beta
        misfit = np.sum((fitted - y + y.mean()) ** 2)
        return (misfit + model.lambda1 * fitted @ L @ fitted + model.lambda2 * np.abs(beta).sum()) / 2

    return value


@pytest.mark.parametrize(("lambda1", "lambda2"), [(2**-3, 2**-2.5), (1, 1), (0, 16)])
def test_the_objective_falls_at_each_iteration(lambda1, lambda2):
    X, y = cohort()
    model = SLapRVFL(lambda1=lambda1, lambda2=lambda2, gamma=0.3).fit(X, y)
    values = list(map(objective(model, X, y), model.coef_path_))
    assert len(values) == 11
    assert (np.diff(values) < 0).all()


def test_rvfl_is_ridge_on_the_expanded_inputs():
    X, y = cohort()
    model = RVFL(alpha=0.7).fit(X, y)
    assert model.coef_ == pytest.approx(Ridge(alpha=0.7).fit(design(model, X), y).coef_, abs=1e-9)


@pytest.mark.parametrize(
    ("options", "alpha"),
    [({"max_iter": 0, "lambda2": 0.7}, 0.7), ({"lambda1": 0, "lambda2": 0}, 0)],
    ids=["before iterating", "with no penalties"],
)
def test_it_equals_rvfl(options, alpha):
    X, y = cohort()
    expected = RVFL(n_hidden=12, alpha=alpha).fit(X, y).predict(X)
    assert SLapRVFL(n_hidden=12, **options).fit(X, y).predict(X) == pytest.approx(expected)


def test_the_solution_agrees_with_a_general_optimiser():
    X, y = cohort()
    model = SLapRVFL(n_hidden=10, lambda1=0.25, lambda2=4, gamma=0.3, max_iter=500).fit(X, y)
    value, size = objective(model, X, y), len(model.coef_)

    # β as a positive part minus a negative part makes the L1 penalty smooth.
    def smooth(parts):
        beta = parts[:size] - parts[size:]
        return value(beta) + model.lambda2 / 2 * (parts.sum() - np.abs(beta).sum())

    best = minimize(smooth, np.zeros(2 * size), bounds=[(0, None)] * 2 * size, tol=1e-14)
    assert value(model.coef_) == pytest.approx(best.fun, rel=1e-6)
    assert model.coef_ == pytest.approx(best.x[:size] - best.x[size:], abs=1e-3)
    assert (np.abs(model.coef_) < 1e-6).any()


def test_blocks_give_the_whole_graph_and_a_sample_comes_close(monkeypatch):
    Z = np.random.default_rng(0).normal(size=(1200, 3))
    exact = Z.T @ laplacian(Z, 0.3) @ Z
    assert slaprvfl.graph_roughness(Z, Z, 0.3) == pytest.approx(exact)
    monkeypatch.setattr(slaprvfl, "MAX_GRAPH_ROWS", 600)
    assert np.diag(slaprvfl.graph_roughness(Z, Z, 0.3)) == pytest.approx(np.diag(exact), rel=0.1)


def test_memory_is_not_quadratic_in_the_cohort():
    X, y = cohort(20_000)
    tracemalloc.start()
    SLapRVFL().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 80e6  # L alone would take 3,200 MB
