"""Percentile intervals for AUROC and AUPRC, and for their paired gains over another score."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from predictors.metrics.classification import Ranking, area_under_roc, average_precision
from predictors.numerics.arrays import Floats, dense_ranks
from predictors.numerics.interval import Interval

RESAMPLES = 500


@dataclass(frozen=True)
class Areas:
    """A score's two areas, and how much each gains over another score's on the same rows."""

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
    """Bootstrap the areas of `score` and its gains over `against`, all four from the same resamples.

    With `groups` (patients, or days), a group's rows are drawn together, since they are not independent.
    """
    group = np.arange(np.size(observed)) if groups is None else dense_ranks(groups)
    n_groups = int(group.max(initial=-1)) + 1
    our_areas = _scorer(Ranking(observed, score), group, n_groups)
    their_areas = _scorer(Ranking(observed, against), group, n_groups)

    def areas_and_gains(times_drawn: np.ndarray) -> Floats:
        ours = our_areas(times_drawn)
        return np.concatenate([ours, ours - their_areas(times_drawn)])

    # One group alone has nothing to resample.
    resampled = np.empty((RESAMPLES if n_groups > 1 else 0, 4))
    random = np.random.default_rng(seed)
    for row in resampled:
        drawn = random.integers(n_groups, size=n_groups)
        row[:] = areas_and_gains(np.bincount(drawn, minlength=n_groups))

    estimates = areas_and_gains(np.ones(n_groups))
    auroc, auprc, auroc_gain, auprc_gain = map(_percentile_interval, estimates, resampled.T)
    return Areas(replace(auroc, p=None), replace(auprc, p=None), auroc_gain, auprc_gain)


def effective_groups(groups: ArrayLike) -> float:
    """How many groups of equal size these rows are worth (Kish). Five large and twenty tiny ones make five."""
    sizes = np.bincount(dense_ranks(groups)).astype(float)
    return float(sizes.sum() ** 2 / (sizes @ sizes)) if len(sizes) else 0.0


def _scorer(ranking: Ranking, group: np.ndarray, n_groups: int) -> Callable[[np.ndarray], Floats]:
    """A function from how often each group is drawn to both areas. It reweights rows that are sorted once."""
    # Between two scores that have events, the order of the non-events changes neither area.
    event_counts, _ = ranking.counts()
    has_event = event_counts > 0
    begins_step = has_event | np.r_[True, has_event[:-1]]
    step = (begins_step.cumsum() - 1)[ranking.level]

    def counts_by_step_and_group(rows: np.ndarray) -> csr_array:
        cells = (step[rows], group[rows])
        return csr_array((np.ones(rows.sum()), cells), shape=(begins_step.sum(), n_groups))

    events = counts_by_step_and_group(ranking.event)
    others = counts_by_step_and_group(~ranking.event)

    def score(times_drawn: np.ndarray) -> Floats:
        counts = events @ times_drawn, others @ times_drawn
        return np.array([area_under_roc(*counts), average_precision(*counts)])

    return score


def _percentile_interval(value: float, draws: Floats) -> Interval:
    """The middle 95% of the draws, with the two-sided p-value of a difference from zero."""
    draws = draws[~np.isnan(draws)]
    if not len(draws):
        return Interval(float(value), np.nan, np.nan, np.nan)

    low, high = np.quantile(draws, [0.025, 0.975])
    beyond_zero = min((draws <= 0).sum(), (draws >= 0).sum())
    tail = (beyond_zero + 1) / (len(draws) + 1)
    return Interval(float(value), float(low), float(high), float(min(1, 2 * tail)))
