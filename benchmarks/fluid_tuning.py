"""Tuning the fluid models, against `GridSearchCV` on the same grid and folds."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from benchmarks.measure import Result, timed
from predictors.estimators import hybrids, slaprvfl
from predictors.estimators.tuning import Grid, tune
from predictors.metrics.agreement import rmse
from predictors.numerics.arrays import Floats

SEEDS = (11, 12, 13)
# Rows to tune on, as in the papers, and further rows to score on: on 80, chance alone moves an RMSE by 8%.
MEASUREMENTS, PATIENTS, HELD_OUT = 400, 476, 1000
SCORING = "neg_mean_squared_error"


class PlainHybrid(RegressorMixin, BaseEstimator):
    """The paper's hybrid as one would write it with scikit-learn."""

    def __init__(self, net: ElasticNet, second: BaseEstimator) -> None:
        self.net = net
        self.second = second

    def fit(self, X: Floats, y: Floats) -> "PlainHybrid":
        self.scaler_ = StandardScaler().fit(X)
        scaled = self.scaler_.transform(X)
        self.net_ = clone(self.net).fit(scaled, y)
        self.second_ = clone(self.second).fit(scaled, y - self.net_.predict(scaled))
        return self

    def predict(self, X: Floats) -> Floats:
        scaled = self.scaler_.transform(X)
        return self.net_.predict(scaled) + self.second_.predict(scaled)


def measurements(seed: int) -> tuple[Floats, Floats]:
    """Synthetic rows of the paper's shape: a few body states seen through 69 correlated inputs."""
    random, rows = np.random.default_rng(seed), MEASUREMENTS + HELD_OUT
    state = random.normal(size=(rows, 6))
    X = np.hstack([state, state @ random.normal(size=(6, 63))]) + random.normal(0, 0.1, (rows, 69))
    y = state @ [1.1, -0.4, -0.1, 0, 0, 0] + 0.3 * np.abs(state[:, 3]) + random.normal(0, 0.15, rows)
    return X, y


def cohort(seed: int) -> tuple[Floats, Floats]:
    """Synthetic patients with the paper's 7 inputs."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(PATIENTS + HELD_OUT, 7))
    return X, 60 + 5 * X[:, 0] - X[:, 1] + np.cos(X[:, 2]) + random.normal(0, 1.3, len(X))


@dataclass(frozen=True)
class Task:
    data: Callable[[int], tuple[Floats, Floats]]
    training_rows: int
    folds: int

    def mean(self, search: Callable[[Floats, Floats], BaseEstimator]) -> tuple[float, float]:
        """Seconds to tune and refit, and the held-out RMSE, averaged over the seeds."""
        figures, rows = [], self.training_rows
        for X, y in map(self.data, SEEDS):
            model, seconds = timed(partial(search, X[:rows], y[:rows]))
            figures.append((seconds, rmse(y[rows:], model.predict(X[rows:]))))
        seconds, error = np.mean(figures, axis=0)
        return seconds, error

    def ours(self, estimator: BaseEstimator, grid: Grid, keep: float) -> tuple[float, float]:
        def search(X: Floats, y: Floats) -> BaseEstimator:
            best = tune(estimator, grid, X, y, KFold(self.folds).split(X), keep=keep).best
            return clone(estimator).set_params(**best).fit(X, y)

        return self.mean(search)

    def grid_search(self, estimator: BaseEstimator, grid: Grid) -> tuple[float, float]:
        return self.mean(GridSearchCV(estimator, dict(grid), cv=self.folds, scoring=SCORING).fit)

    def grid_search_bound(self, estimator: BaseEstimator, grid: Grid) -> tuple[float, float]:
        """For a search too slow to repeat: one fold's time scaled up, and an RMSE that it could not beat.

        That RMSE belongs to whichever setting does best on the held-out rows themselves.
        """
        rows = np.arange(self.training_rows)
        search = partial(GridSearchCV, estimator, dict(grid), scoring=SCORING, refit=False)
        one_fold = search(cv=[next(KFold(self.folds).split(rows))])
        _, seconds = timed(partial(one_fold.fit, *self.data(SEEDS[0])))
        best = [
            search(cv=[(rows, np.arange(len(rows), len(X)))]).fit(X, y).best_score_
            for X, y in map(self.data, SEEDS)
        ]
        return self.folds * seconds, float(np.mean(np.sqrt(np.negative(best))))


def _result(
    name: str, target: float, ours: tuple[float, float], plain: tuple[float, float], how: str
) -> Result:
    accuracy = f"held-out RMSE {ours[1]:.3f} within 5% of {plain[1]:.3f}, over {len(SEEDS)} seeds"
    conditions = {accuracy: bool(ours[1] <= 1.05 * plain[1])}
    return Result(
        name, plain[0] / ours[0], target, f"{ours[0]:.2f} s", f"{plain[0]:.1f} s, {how}", conditions
    )


def _plain(second: BaseEstimator, grid: Grid) -> tuple[PlainHybrid, Grid]:
    renamed = {f"{'net' if key in hybrids.NET_GRID else 'second'}__{key}": grid[key] for key in grid}
    return PlainHybrid(ElasticNet(), second), renamed


def run() -> list[Result]:
    warnings.simplefilter("ignore", ConvergenceWarning)
    hydration, dry_weight = Task(measurements, MEASUREMENTS, 5), Task(cohort, PATIENTS, 10)
    return [
        _result(
            "Tune EN-GBR, 400 × 69",
            40,
            hydration.ours(hybrids.ElasticNetGBR(), hybrids.GBR_GRID, hybrids.KEEP),
            hydration.grid_search_bound(*_plain(GradientBoostingRegressor(random_state=0), hybrids.GBR_GRID)),
            "GridSearchCV, extrapolated from one fold of five; RMSE of its best setting in hindsight",
        ),
        _result(
            "Tune EN-SVR, 400 × 69",
            5,
            hydration.ours(hybrids.ElasticNetSVR(), hybrids.SVR_GRID, hybrids.KEEP),
            hydration.grid_search(*_plain(SVR(), hybrids.SVR_GRID)),
            "GridSearchCV",
        ),
        _result(
            "Tune SLapRVFL over the paper's λ grid, 476 × 7",
            10,
            dry_weight.ours(slaprvfl.SLapRVFL(), slaprvfl.PAPER_GRID, slaprvfl.KEEP),
            dry_weight.grid_search(slaprvfl.SLapRVFL(), slaprvfl.PAPER_GRID),
            "GridSearchCV, refitting at each point",
        ),
    ]
