"""Harrell's C in O(n log n), with the infinitesimal-jackknife interval that R's `concordance` gives.

A pair is comparable when one patient died and the other was followed longer, or was censored that same day.
Tied risks count a half.
"""

import math
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from predictors.metrics.kaplan_meier import follow_up
from predictors.numerics.arrays import Floats, Mask, dense_ranks
from predictors.numerics.interval import Interval

Ints = NDArray[np.int64]

# Up to this many deaths × patients, comparing every pair at once is quicker than counting by bits.
FEW_PAIRS = 600_000


class Concordance:
    """Sorts one cohort's follow-up once, then scores any number of risk vectors (higher is riskier)."""

    def __init__(self, times: ArrayLike, died: ArrayLike) -> None:
        times, died = follow_up(times, died)

        # Whoever was censored at a time outlived whoever died at it.
        place = -(2 * dense_ranks(times) + ~died)

        # Longest survivor first, so that those who outlived a death are a prefix.
        self.order = np.argsort(place, kind="stable")
        self.place = place[self.order]

        self.deaths = np.flatnonzero(died[self.order])
        self.outlived_by = np.searchsorted(self.place, self.place[self.deaths])
        self.pairs = int(self.outlived_by.sum())

    @cached_property
    def _comparable(self) -> Mask:
        """Whether each patient outlived each death, of shape (deaths, patients)."""
        return np.arange(len(self.order)) < self.outlived_by[:, None]

    def _ranks(self, risk: ArrayLike) -> Ints:
        """Dense ranks of the risks, with the patients in `order`."""
        values = np.asarray(risk, dtype=float)
        if values.shape != self.order.shape or not np.isfinite(values).all():
            raise ValueError("Give one finite risk for each patient.")

        values = values[self.order]
        rising = values.argsort()
        ascending = values[rising]

        # Equal patients can differ in the last bit of a matrix product, and are still a tie.
        tolerance = 1e-12 * max(-ascending[0], ascending[-1])
        ranks = np.zeros(len(values), dtype=np.int64)
        ranks[rising[1:]] = (ascending[1:] - ascending[:-1] > tolerance).cumsum()
        return ranks

    def __call__(self, risk: ArrayLike) -> float:
        """Harrell's C; NaN when no pair is comparable."""
        ranks = self._ranks(risk)
        if not self.pairs:
            return float("nan")

        if len(self.deaths) * len(ranks) > FEW_PAIRS or len(ranks) >= 2**15:
            concordant = _count_below(ranks, self.outlived_by, ranks[self.deaths]).sum()
            return float(concordant / self.pairs)

        # Short integers are quicker to compare.
        everyone = ranks.astype(np.int16)
        dead = everyone[self.deaths, None]
        concordant = np.count_nonzero((dead > everyone) & self._comparable)
        discordant = np.count_nonzero((dead < everyone) & self._comparable)
        return float(0.5 + (concordant - discordant) / (2 * self.pairs))

    def influence(self, risk: ArrayLike) -> Floats:
        """Each patient's influence on C. Its norm is C's standard error."""
        ranks = self._ranks(risk)
        earlier_deaths = len(self.deaths) - np.searchsorted(self.place[self.deaths], self.place, side="right")

        # A patient's pairs are those with earlier deaths and, if they died, with those who outlived them.
        concordant = earlier_deaths - _count_below(ranks[self.deaths[::-1]], earlier_deaths, ranks)
        concordant[self.deaths] += _count_below(ranks, self.outlived_by, ranks[self.deaths])

        pairs = earlier_deaths.copy()
        pairs[self.deaths] += self.outlived_by

        return (concordant - pairs * concordant.sum() / (2 * self.pairs)) / self.pairs

    def interval(self, risk: ArrayLike, baseline: ArrayLike | None = None, inflation: float = 1) -> Interval:
        """C, or its paired gain over `baseline`, with a 95% interval. `inflation` scales the variance."""
        if not self.pairs:
            return Interval(np.nan, np.nan, np.nan)

        value = self(risk)
        influence = self.influence(risk)
        if baseline is not None:
            value -= self(baseline)
            influence -= self.influence(baseline)

        standard_error = math.sqrt(inflation * influence @ influence)
        lowest = 0 if baseline is None else -1
        return Interval.wald(value, standard_error).within(lowest, 1)


def _count_below(values: Ints, prefixes: Ints, limits: Ints) -> Floats:
    """For each i, how many of `values[:prefixes[i]]` are below `limits[i]`, ties counting a half.

    A wavelet matrix: each pass splits the values by one bit, and follows every range into its own half.
    """
    start = np.zeros_like(prefixes)
    stop = prefixes
    below = np.zeros_like(prefixes)
    zeros_so_far = np.zeros(len(values) + 1, dtype=np.int64)

    bits = int(max(values.max(), limits.max())).bit_length()
    for bit in reversed(range(bits)):
        value_is_zero = (values & (1 << bit)) == 0
        limit_is_one = (limits & (1 << bit)) != 0

        np.cumsum(value_is_zero, out=zeros_so_far[1:])
        zeros_at_start = zeros_so_far[start]
        zeros_at_stop = zeros_so_far[stop]
        below += limit_is_one * (zeros_at_stop - zeros_at_start)

        start = np.where(limit_is_one, zeros_so_far[-1] + start - zeros_at_start, zeros_at_start)
        stop = np.where(limit_is_one, zeros_so_far[-1] + stop - zeros_at_stop, zeros_at_stop)
        values = np.concatenate([values.compress(value_is_zero), values.compress(~value_is_zero)])

    # What is left in each range equals its limit.
    return below.astype(float) + (stop - start) / 2
