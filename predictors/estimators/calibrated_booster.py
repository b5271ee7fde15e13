"""Shallow boosted trees whose scores are turned into probabilities on rows that they did not see."""

from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
import xgboost
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import KFold

from predictors.metrics.classification import logistic_line
from predictors.storage import storable

Folds = Iterable[tuple[NDArray, NDArray]]


def undersample(observed: NDArray, random: np.random.Generator, most: int | None = None) -> NDArray:
    """Sorted row numbers: as many of each class as the rarer one has, and at most `most` in all."""
    classes = [np.flatnonzero(observed), np.flatnonzero(np.logical_not(observed))]
    each = min(*map(len, classes), (most or len(observed)) // 2)
    return np.sort(np.concatenate([random.choice(rows, each, replace=False) for rows in classes]))


def platt(observed: ArrayLike, margin: ArrayLike) -> NDArray:
    """Intercept and slope that turn unseen rows' margins into log-odds.

    The slope stays positive, so calibration never reverses a ranking or a monotone constraint.
    """
    outcome, score = np.asarray(observed, dtype=float), np.asarray(margin, dtype=float)
    events = outcome.sum()
    # Platt's softened targets keep the line finite when the rows are separable or all of one class.
    target = np.where(outcome, (events + 1) / (events + 2), 1 / (len(outcome) - events + 2))
    line, _ = logistic_line(target, score, slope_prior=4.0)
    flattest = 0.01
    if line[1] < flattest:
        return np.array([np.log(target.mean() / (1 - target.mean())) - flattest * score.mean(), flattest])
    return line


@storable("calibrated_booster")
class CalibratedBooster(ClassifierMixin, BaseEstimator):
    """XGBoost, then Platt scaling on out-of-fold margins. NaN marks a missing input.

    `balanced` trains on a 1:1 random undersample, while calibration uses every row. `monotone` holds 1, 0 or
    −1 for each column. Learned: `booster_`, and `calibration_` (intercept and slope).
    """

    def __init__(
        self,
        trees: int = 120,
        depth: int = 3,
        learning_rate: float = 0.06,
        min_child_weight: float = 3.0,
        balanced: bool = False,
        monotone: Sequence[int] | None = None,
        seed: int = 0,
    ) -> None:
        self.trees = trees
        self.depth = depth
        self.learning_rate = learning_rate
        self.min_child_weight = min_child_weight
        self.balanced = balanced
        self.monotone = monotone
        self.seed = seed

    def fit(self, X: ArrayLike, y: ArrayLike, folds: Folds | None = None) -> Self:
        """`folds` are pairs of training and test rows; by default, three consecutive blocks."""
        inputs, observed = np.asarray(X, dtype=np.float32), np.asarray(y, dtype=bool)
        if observed.all() or not observed.any():
            raise ValueError("Training needs rows both with and without the event.")
        self.booster_ = self.grow(inputs, observed)
        unseen = np.full(len(observed), np.nan)
        for train, test in KFold(3).split(inputs) if folds is None else folds:
            if observed[train].any() and not observed[train].all():
                booster = self.grow(inputs[train], observed[train])
                unseen[test] = booster.inplace_predict(inputs[test], predict_type="margin")
        scored = ~np.isnan(unseen)
        if not scored.any():
            raise ValueError("Calibration needs a fold that has rows both with and without the event.")
        self.calibration_ = platt(observed[scored], unseen[scored])
        return self

    def grow(self, inputs: NDArray, observed: NDArray) -> xgboost.Booster:
        """The trees alone, uncalibrated."""
        if self.balanced:
            rows = undersample(observed, np.random.default_rng(self.seed))
            inputs, observed = inputs[rows], observed[rows]
        settings = {
            "objective": "binary:logistic",
            "max_depth": self.depth,
            "eta": self.learning_rate,
            "min_child_weight": self.min_child_weight,
            "lambda": 5.0,
            "colsample_bytree": 0.6,
            "max_bin": 32,
            "seed": self.seed,
        }
        if self.monotone is not None and any(self.monotone):
            settings["monotone_constraints"] = tuple(int(sign) for sign in self.monotone)
        return xgboost.train(settings, xgboost.QuantileDMatrix(inputs, observed, max_bin=32), self.trees)

    def decision_function(self, X: ArrayLike) -> NDArray:
        """Calibrated log-odds."""
        margin = self.booster_.inplace_predict(np.asarray(X, dtype=np.float32), predict_type="margin")
        return self.calibration_[0] + self.calibration_[1] * margin.astype(float)

    def predict_proba(self, X: ArrayLike) -> NDArray:
        risk = expit(self.decision_function(X))
        return np.column_stack([1 - risk, risk])

    def predict(self, X: ArrayLike) -> NDArray:
        return self.decision_function(X) > 0

    def contributions(self, X: ArrayLike) -> NDArray:
        """SHAP values in calibrated log-odds, of shape (rows, columns)."""
        shap = self.booster_.predict(xgboost.DMatrix(np.asarray(X, dtype=np.float32)), pred_contribs=True)
        return self.calibration_[1] * shap[:, :-1].astype(float)
