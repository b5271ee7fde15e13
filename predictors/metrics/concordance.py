"""Harrell's C in O(n log n), with the infinitesimal-jackknife interval that R's `concordance` gives.

A pair is comparable when one patient died and the other was followed longer, or was censored that same day.
Tied risks count a half.
"""

import math
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from predictors.metrics.kaplan_meier import follow_up
from predictors.numerics.arrays import Floats, Mask
from predictors.numerics.interval import Interval

Ints = NDArray[np.int64]

# Up to this many deaths × patients, comparing every pair at once is quicker than counting by bits.
FEW_PAIRS = 600_000


class Concordance:
    """Sorts one cohort's follow-up once, then scores any number of risk vectors (higher is riskier)."""

    def __init__(self, times: ArrayLike, died: ArrayLike) -> None:
        t, dead = follow_up(times, died)
        place = -(2 * np.unique(t, return_inverse=True)[1] + ~dead)
        # Longest survivor first, so that those who outlived a death are a prefix.
        self.order = np.argsort(place, kind="stable")
        self.place = place[self.order]
        self.deaths = np.flatnonzero(dead[self.order])
        self.outlived_by = np.searchsorted(self.place, self.place[self.deaths])
        self.pairs = int(self.outlived_by.sum())

    @cached_property
    def _comparable(self) -> Mask:
        return np.arange(len(self.order)) < self.outlived_by[:, None]

    def _ranks(self, risk: ArrayLike) -> Ints:
        values = np.asarray(risk, dtype=float)
        if values.shape != self.order.shape or not np.isfinite(values).all():
            raise ValueError("Give one finite risk for each patient.")
        values = values[self.order]
        rising = values.argsort()
        values = values[rising]
        ranks = np.zeros(len(values), dtype=np.int64)
        # Equal patients can differ in the last bit of a matrix product, and are still a tie.
        ranks[rising[1:]] = (values[1:] - values[:-1] > 1e-12 * max(-values[0], values[-1])).cumsum()
        return ranks

    def __call__(self, risk: ArrayLike) -> float:
        """Harrell's C; NaN when no pair is comparable."""
        ranks = self._ranks(risk)
        if not self.pairs:
            return float("nan")
        if len(self.deaths) * len(ranks) > FEW_PAIRS or len(ranks) >= 2**15:
            return float(_count_below(ranks, self.outlived_by, ranks[self.deaths]).sum() / self.pairs)
        short = ranks.astype(np.int16)
        dying = short[self.deaths, None]
        right, wrong = ((test & self._comparable) for test in (dying > short, dying < short))
        return float(0.5 + (np.count_nonzero(right) - np.count_nonzero(wrong)) / (2 * self.pairs))

    def influence(self, risk: ArrayLike) -> Floats:
        """Each patient's pull on C. Its norm is C's standard error."""
        ranks = self._ranks(risk)
        earlier_deaths = len(self.deaths) - np.searchsorted(self.place[self.deaths], self.place, side="right")
        agreeing = earlier_deaths - _count_below(ranks[self.deaths[::-1]], earlier_deaths, ranks)
        agreeing[self.deaths] += _count_below(ranks, self.outlived_by, ranks[self.deaths])
        pairs = earlier_deaths.copy()
        pairs[self.deaths] += self.outlived_by
        return (agreeing - pairs * agreeing.sum() / (2 * self.pairs)) / self.pairs

    def interval(self, risk: ArrayLike, baseline: ArrayLike | None = None, inflation: float = 1) -> Interval:
        """C, or its paired gain over `baseline`, with a 95% interval. `inflation` scales the variance."""
        if not self.pairs:
            return Interval(np.nan, np.nan, np.nan)
        value, pull = self(risk), self.influence(risk)
        if baseline is not None:
            value, pull = value - self(baseline), pull - self.influence(baseline)
        return Interval.wald(value, math.sqrt(inflation * pull @ pull)).within(
            0 if baseline is None else -1, 1
        )


def _count_below(values: Ints, prefixes: Ints, limits: Ints) -> Floats:
    """For each i, how many of `values[:prefixes[i]]` are below `limits[i]`, ties counting a half.

    A wavelet matrix: each pass splits the values by one bit, and follows every range into its own half.
    """
    start, stop, below = np.zeros_like(prefixes), prefixes, np.zeros_like(prefixes)
    zeros = np.zeros(len(values) + 1, dtype=np.int64)
    for bit in reversed(range(int(max(values.max(), limits.max())).bit_length())):
        clear, high = (values & (1 << bit)) == 0, (limits & (1 << bit)) != 0
        np.cumsum(clear, out=zeros[1:])
        before, upto = zeros[start], zeros[stop]
        below += high * (upto - before)
        start = np.where(high, zeros[-1] + start - before, before)
        stop = np.where(high, zeros[-1] + stop - upto, upto)
        values = np.concatenate([values.compress(clear), values.compress(~clear)])
    return below.astype(float) + (stop - start) / 2
