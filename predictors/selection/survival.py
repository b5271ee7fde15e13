"""The selections of the mortality paper that are not swarms: stepwise, and a random survival forest."""

import numpy as np

from predictors.estimators.cox import Design
from predictors.metrics.concordance import Concordance
from predictors.numerics.arrays import Floats, Mask

TREES = 100
# A survival tree holds a curve at every node, so its size is rows × distinct times. These cap both.
ROWS_PER_TREE = 1_000
TIME_STEPS = 32


def stepwise(design: Design, threshold: float = 0.2) -> Mask:
    """From the full model, drop the weakest factor while its p ≥ `threshold`; readmit any that passes."""
    subset = design.usable.copy()

    visited = set()
    while subset.tobytes() not in visited:
        visited.add(subset.tobytes())

        p = np.where(subset, design.p_values(subset), 0)
        if p.max() >= threshold:
            subset[p.argmax()] = False
            continue

        for column in np.flatnonzero(design.usable & ~subset):
            subset[column] = True
            if design.p_values(subset)[column] < threshold:
                break
            subset[column] = False

    return subset


def forest_importance(X: Floats, times: Floats, died: Mask, seed: int = 0) -> Floats:
    """Each factor's VIMP: the mean fall in a tree's out-of-bag C when that factor is shuffled."""
    from sksurv.ensemble import RandomSurvivalForest  # slow to import, and predicting never needs it
    from sksurv.util import Surv

    rng = np.random.default_rng(seed)
    steps = np.unique(np.quantile(times[died], np.linspace(0, 1, TIME_STEPS)))
    outcomes = Surv.from_arrays(died, np.searchsorted(steps, times) + 1)

    forest = RandomSurvivalForest(
        n_estimators=TREES,
        min_samples_leaf=int(np.clip(len(X) // 20, 3, 15)),
        max_samples=min(len(X), ROWS_PER_TREE),
        low_memory=True,
        random_state=seed,
    ).fit(X, outcomes)

    falls = []
    for tree, in_bag in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        out_of_bag = rng.permutation(np.delete(np.arange(len(X)), in_bag))[:ROWS_PER_TREE]
        if not len(out_of_bag):
            continue

        concordance = Concordance(times[out_of_bag], died[out_of_bag])
        if not concordance.pairs:
            continue

        copies = _shuffled_copies(X[out_of_bag], rng)
        risks = tree.predict(copies.reshape(-1, X.shape[1]), check_input=False).reshape(len(copies), -1)
        scores = np.array([concordance(risk) for risk in risks])
        falls.append(scores[-1] - scores[:-1])

    return np.mean(falls, axis=0) if falls else np.zeros(X.shape[1])


def _shuffled_copies(X: Floats, rng: np.random.Generator) -> Floats:
    """Copies of `X`, of shape (factors + 1, rows, factors). Copy j has factor j shuffled; the last is intact."""
    copies = np.tile(X.astype(np.float32), (X.shape[1] + 1, 1, 1))
    for column in range(X.shape[1]):
        copies[column, :, column] = rng.permutation(copies[column, :, column])
    return copies
