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
    alive = np.arange(len(settings))
    squares, rows = np.zeros(len(settings)), 0
    # The fold with most to learn from decides first: it is the most like the final fit.
    for train, test in sorted(folds, key=lambda fold: -len(fold[0])):
        if rows:
            survivors = max(2, math.ceil(keep * len(alive)))
            alive = np.sort(alive[np.argsort(squares[alive], kind="stable")[:survivors]])
        chosen = [settings[number] for number in alive]
        if hasattr(estimator, "predict_settings"):
            predicted = estimator.predict_settings(chosen, X[train], y[train], X[test])
        else:
            predicted = [
                clone(estimator).set_params(**setting).fit(X[train], y[train]).predict(X[test])
                for setting in chosen
            ]
        squares[alive] += np.sum((np.asarray(predicted) - y[test]) ** 2, axis=1)
        rows += len(test)
    if not rows:
        raise ValueError("Tuning needs at least one fold with rows to score.")
    rmse = np.full(len(settings), np.nan)
    rmse[alive] = np.sqrt(squares[alive] / rows)
    return Tuning(settings, rmse)
