"""Feature selection for an undersampled booster, under the objectives of Santamera-Lastras et al. (2025).

Refitting trees for each of a thousand subsets takes an hour on a large unit. Here trees are grown once on
every feature, and each unseen row's score is split into the share due to each feature. A subset is scored by
reweighting its own shares, which is one small linear solve. The finalists then get trees of their own.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import xgboost
from numpy.typing import NDArray
from scipy.linalg import lapack
from sklearn.base import clone

from predictors.estimators.calibrated_booster import CalibratedBooster, undersample
from predictors.numerics.arrays import Floats, Mask
from predictors.selection.swarm import Search, search

Objective = Literal["recall", "f1"]

AGENTS = 10
ITERATIONS = 100
FINALISTS = 3
# Larger samples slow the search without changing what it finds.
MAX_ROWS = 40_000
# Rows this near the threshold (targets are ±1) count in part. With whole counts, the rows that a useless
# feature tips over by luck outweigh its cost, and half of such features stay.
SOFTNESS = 0.3


def cost(metric: float, subset: Mask) -> float:
    """The paper's equation 2; lower is better."""
    return 0.99 * (1 - metric) + 0.01 * float(subset.mean())


@dataclass(frozen=True)
class Selection:
    subset: Mask
    # By the finalist's own trees, on rows that they did not see.
    cost: float
    search: Search


class SubsetJudge:
    """Scores subsets of the columns of `inputs`. One judge serves any number of searches."""

    def __init__(
        self, inputs: NDArray, observed: NDArray, booster: CalibratedBooster, max_rows: int = MAX_ROWS
    ) -> None:
        rows = undersample(observed, np.random.default_rng(booster.seed), max_rows)
        events, others = rows[observed[rows]], rows[~observed[rows]]
        # Each half is balanced, with its events first, and rows keep their order, so halves differ in time.
        self.halves = [
            inputs[np.r_[some_events, some_others]].astype(np.float32)
            for some_events, some_others in zip(
                np.array_split(events, 2), np.array_split(others, 2), strict=True
            )
        ]
        self.booster = clone(booster).set_params(balanced=False, monotone=None)
        self.others_per_event = float((~observed).sum() / observed.sum())
        by_class = [np.split(self._shares(grown, unseen), 2) for grown, unseen in self._folds(slice(None))]
        shares = np.vstack([half[outcome] for outcome in (0, 1) for half in by_class])
        shares = (shares - shares.mean(0)) / (shares.std(0) + 1e-9)
        self.shares = np.ascontiguousarray(shares.T, dtype=np.float32)
        self.gram = shares.T @ shares + np.eye(shares.shape[1])
        self.pull = shares.T @ np.where(_outcomes(shares), 1.0, -1.0)
        # Searches often end on the same finalists.
        self._rates: dict[bytes, Floats] = {}

    def select(self, method: str, objective: Objective, seed: int = 0) -> Selection:
        found = search(
            lambda subset: -self.quick_cost(subset, objective),
            len(self.pull),
            method=method,
            agents=AGENTS,
            iterations=ITERATIONS,
            seed=seed,
        )
        costs = [self.full_cost(subset, objective) for subset in found.subsets[:FINALISTS]]
        return Selection(found.subsets[np.argmin(costs)], min(costs), found)

    def quick_cost(self, subset: Mask, objective: Objective) -> float:
        weights = np.zeros(len(subset), dtype=np.float32)
        weights[subset] = lapack.dposv(self.gram[subset][:, subset], self.pull[subset])[1]
        leaning = np.tanh(weights / np.float32(SOFTNESS) @ self.shares)
        recall, false_alarms = (1 + leaning.reshape(2, -1).mean(axis=1)) / 2
        return self._cost(float(recall), float(false_alarms), subset, objective)

    def full_cost(self, subset: Mask, objective: Objective) -> float:
        if (key := subset.tobytes()) not in self._rates:
            flagged = [
                self.booster.fit_uncalibrated(grown, _outcomes(grown)).margin(unseen) > 0
                for grown, unseen in self._folds(subset)
            ]
            self._rates[key] = np.hstack([flags.reshape(2, -1) for flags in flagged]).mean(axis=1)
        recall, false_alarms = self._rates[key]
        return self._cost(float(recall), float(false_alarms), subset, objective)

    def _cost(self, recall: float, false_alarms: float, subset: Mask, objective: Objective) -> float:
        # F1 is taken at the unit's own event rate, not at the undersample's.
        f1 = 2 * recall / (1 + recall + false_alarms * self.others_per_event)
        return cost(recall if objective == "recall" else f1, subset)

    def _folds(self, columns: Mask | slice) -> list[tuple[NDArray, NDArray]]:
        first, second = (half[:, columns] for half in self.halves)
        return [(first, second), (second, first)]

    def _shares(self, grown: NDArray, unseen: NDArray) -> NDArray:
        trees = self.booster.grow(grown, _outcomes(grown))
        shares = trees.predict(xgboost.DMatrix(unseen), pred_contribs=True, approx_contribs=True)
        return shares[:, :-1].astype(float)


def _outcomes(balanced: NDArray) -> NDArray:
    return np.arange(len(balanced)) < len(balanced) // 2
