"""Classifiers, boosted trees above all, whose scores become probabilities on rows they did not see."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
import xgboost
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.model_selection import KFold

from predictors.metrics.classification import logistic_line
from predictors.numerics.arrays import Split
from predictors.storage import storable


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


class CalibratedClassifier(ClassifierMixin, BaseEstimator, ABC):
    """Platt scaling on out-of-fold margins. Learned: `calibration_`, an intercept and a slope."""

    @abstractmethod
    def fit_uncalibrated(self, inputs: NDArray, observed: NDArray) -> Self: ...

    @abstractmethod
    def margin(self, inputs: NDArray) -> NDArray:
        """Log-odds before calibration."""

    @abstractmethod
    def contributions(self, X: ArrayLike) -> NDArray:
        """Each input's share of the calibrated log-odds, of shape (rows, columns)."""

    def fit(self, X: ArrayLike, y: ArrayLike, folds: Iterable[Split] | None = None) -> Self:
        """`folds` are pairs of training and test rows; by default, three consecutive blocks."""
        inputs, observed = np.asarray(X), np.asarray(y, dtype=bool)
        if observed.all() or not observed.any():
            raise ValueError("Training needs rows both with and without the event.")
        self.fit_uncalibrated(inputs, observed)
        unseen = np.full(len(observed), np.nan)
        for train, test in KFold(3).split(inputs) if folds is None else folds:
            # Where every event lies in one fold, the whole model's own margins have to stand in.
            mixed = observed[train].any() and not observed[train].all()
            model = clone(self).fit_uncalibrated(inputs[train], observed[train]) if mixed else self
            unseen[test] = model.margin(inputs[test])
        scored = ~np.isnan(unseen)
        self.calibration_ = platt(observed[scored], unseen[scored])
        return self

    def decision_function(self, X: ArrayLike) -> NDArray:
        """Calibrated log-odds."""
        return self.calibration_[0] + self.calibration_[1] * self.margin(np.asarray(X))

    def predict_proba(self, X: ArrayLike) -> NDArray:
        risk = expit(self.decision_function(X))
        return np.column_stack([1 - risk, risk])

    def predict(self, X: ArrayLike) -> NDArray:
        return self.decision_function(X) > 0


@storable("calibrated_booster")
class CalibratedBooster(CalibratedClassifier):
    """Shallow XGBoost trees. NaN marks a missing input.

    `balanced` trains on a 1:1 random undersample, while calibration uses every row. `monotone` holds 1, 0 or
    −1 for each column. Learned: `booster_` and `calibration_`.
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

    def fit_uncalibrated(self, inputs: NDArray, observed: NDArray) -> Self:
        self.booster_ = self.grow(inputs, observed)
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

    def margin(self, inputs: NDArray) -> NDArray:
        return self.booster_.inplace_predict(inputs, predict_type="margin").astype(float)

    def contributions(self, X: ArrayLike) -> NDArray:
        """SHAP values in calibrated log-odds, of shape (rows, columns)."""
        shap = self.booster_.predict(xgboost.DMatrix(np.asarray(X, dtype=np.float32)), pred_contribs=True)
        return self.calibration_[1] * shap[:, :-1].astype(float)
