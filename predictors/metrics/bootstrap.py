"""Percentile intervals for AUROC and AUPRC, and for their paired gains over another score."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from predictors.metrics.classification import Ranking, area_under_roc, average_precision
from predictors.numerics.arrays import Floats
from predictors.numerics.interval import Interval

RESAMPLES = 500


@dataclass(frozen=True)
class Areas:
    auroc: Interval
    auprc: Interval
    auroc_gain: Interval
    auprc_gain: Interval


def areas(
    observed: ArrayLike,
    score: ArrayLike,
    against: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    seed: int = 0,
) -> Areas:
    """All four from the same resamples. With `groups` (patients, or days), a group's rows are drawn together."""
    group = np.arange(np.size(observed)) if groups is None else np.unique(groups, return_inverse=True)[1]
    count, random = int(group.max(initial=-1)) + 1, np.random.default_rng(seed)
    ours, theirs = (_scorer(Ranking(observed, values), group, count) for values in (score, against))

    def figures(times_drawn: np.ndarray) -> Floats:
        own = ours(times_drawn)
        return np.concatenate([own, own - theirs(times_drawn)])

    # One group alone has nothing to resample.
    resampled = [
        figures(np.bincount(random.integers(count, size=count), minlength=count))
        for _ in range(RESAMPLES if count > 1 else 0)
    ]
    auroc, auprc, *gains = map(_percentiles, figures(np.ones(count)), np.reshape(resampled, (-1, 4)).T)
    return Areas(replace(auroc, p=None), replace(auprc, p=None), *gains)


def _scorer(ranking: Ranking, group: np.ndarray, count: int) -> Callable[[np.ndarray], Floats]:
    """Both areas, from how often each group is drawn. A resample only reweights rows that are sorted once."""
    # Between two scores that have events, the order of the non-events changes neither area.
    has_event = ranking.counts()[0] > 0
    begins_step = has_event | np.r_[True, has_event[:-1]]
    step = (begins_step.cumsum() - 1)[ranking.level]
    events, others = (
        csr_array((np.ones(rows.sum()), (step[rows], group[rows])), shape=(begins_step.sum(), count))
        for rows in (ranking.event, ~ranking.event)
    )

    def score(times_drawn: np.ndarray) -> Floats:
        counts = events @ times_drawn, others @ times_drawn
        return np.array([area_under_roc(*counts), average_precision(*counts)])

    return score


def _percentiles(value: float, draws: Floats) -> Interval:
    """With the two-sided p-value of a difference from zero."""
    draws = draws[~np.isnan(draws)]
    if not len(draws):
        return Interval(float(value), np.nan, np.nan, np.nan)
    low, high = np.quantile(draws, [0.025, 0.975])
    tail = (min((draws <= 0).sum(), (draws >= 0).sum()) + 1) / (len(draws) + 1)
    return Interval(float(value), float(low), float(high), float(min(1, 2 * tail)))
