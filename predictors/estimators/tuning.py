"""A grid search for regressors that shares work among settings, and can drop weak ones after each fold."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import ParameterGrid

from predictors.numerics.arrays import Floats, Split

Setting = dict[str, Any]
Grid = Mapping[str, Sequence[Any]]


@dataclass(frozen=True)
class Tuning:
    """The settings that a grid search tried, and how each did."""

    settings: list[Setting]
    # Pooled over every fold; NaN for a setting that was dropped on the way.
    rmse: Floats

    @property
    def best(self) -> Setting:
        return self.settings[int(np.nanargmin(self.rmse))]


def tune(
    estimator: BaseEstimator, grid: Grid, X: Floats, y: Floats, folds: Iterable[Split], *, keep: float = 1.0
) -> Tuning:
    """Cross-validate every setting in `grid`; after each fold, only the best share `keep` go on.

    An estimator with a `predict_settings` method is given all of a fold's settings at once, so that it
    computes what they have in common only once. Any other is refitted for each.
    """
    settings = list(ParameterGrid(dict(grid)))
    running = np.arange(len(settings))
    squared_errors = np.zeros(len(settings))
    rows_scored = 0

    # The fold with most to learn from decides first: it is the most like the final fit.
    for train, test in sorted(folds, key=lambda fold: -len(fold[0])):
        if rows_scored:
            survivors = max(2, math.ceil(keep * len(running)))
            best_first = np.argsort(squared_errors[running], kind="stable")
            running = np.sort(running[best_first[:survivors]])

        chosen = [settings[number] for number in running]
        predicted = _predict_settings(estimator, chosen, X[train], y[train], X[test])
        squared_errors[running] += np.sum((predicted - y[test]) ** 2, axis=1)
        rows_scored += len(test)

    if not rows_scored:
        raise ValueError("Tuning needs at least one fold with rows to score.")

    rmse = np.full(len(settings), np.nan)
    rmse[running] = np.sqrt(squared_errors[running] / rows_scored)
    return Tuning(settings, rmse)


def _predict_settings(
    estimator: BaseEstimator, settings: list[Setting], X: Floats, y: Floats, X_new: Floats
) -> Floats:
    if hasattr(estimator, "predict_settings"):
        return estimator.predict_settings(settings, X, y, X_new)

    variants = (clone(estimator).set_params(**setting) for setting in settings)
    return np.asarray([variant.fit(X, y).predict(X_new) for variant in variants])
