"""Kaplan-Meier curves and the log-rank test. NumPy only, so that a page can draw them for any filter."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from predictors.numerics.arrays import Floats, Mask
from predictors.numerics.interval import Z_95, Interval


def follow_up(times: ArrayLike, died: ArrayLike) -> tuple[Floats, Mask]:
    """Checked arrays of follow-up times and death flags."""
    durations = np.asarray(times, dtype=float)
    flags = np.asarray(died)

    if durations.ndim != 1 or durations.shape != flags.shape or not len(durations):
        raise ValueError("Give one follow-up time and one death flag for each of at least one patient.")
    if not np.isfinite(durations).all() or (durations < 0).any():
        raise ValueError("Follow-up times must be numbers, and none negative.")
    if not np.isin(flags, (0, 1)).all():
        raise ValueError("Death flags must be 0 or 1.")

    return durations, flags.astype(bool)


@dataclass(frozen=True)
class Curve:
    """One row for each distinct time of death or censoring. The band is Greenwood's, on the log-log scale."""

    times: Floats
    at_risk: NDArray[np.int64]
    deaths: NDArray[np.int64]
    censored: NDArray[np.int64]
    survival: Floats
    low: Floats
    high: Floats

    def at_risk_at(self, times: ArrayLike) -> NDArray[np.int64]:
        """Patients followed for at least this long. Whoever dies or leaves at a time is at risk at it."""
        return np.append(self.at_risk, 0)[np.searchsorted(self.times, np.asarray(times))]

    def at(self, time: float) -> Interval | None:
        """Survival with its 95% band, or None past the last follow-up of a survivor."""
        if time > self.times[-1] and self.survival[-1] > 0:
            return None

        row = int(np.searchsorted(self.times, time, side="right")) - 1
        if row < 0:
            return Interval(1.0, 1.0, 1.0)
        return Interval(float(self.survival[row]), float(self.low[row]), float(self.high[row]))

    @property
    def median(self) -> float | None:
        """The first time at which survival is a half or less; None if it never falls that far."""
        reached = self.times[self.survival <= 0.5 + 1e-12]
        return float(reached[0]) if len(reached) else None


def kaplan_meier(times: ArrayLike, died: ArrayLike) -> Curve:
    """The product-limit survival curve, from follow-up times in any unit and death flags of 0 or 1."""
    times, died = follow_up(times, died)
    distinct, row, leaving = np.unique(times, return_inverse=True, return_counts=True)

    deaths = np.bincount(row[died], minlength=len(distinct))
    at_risk = np.cumsum(leaving[::-1])[::-1]
    survival = np.cumprod(1 - deaths / at_risk)

    with np.errstate(divide="ignore", invalid="ignore"):
        greenwood_variance = np.cumsum(deaths / (at_risk * (at_risk - deaths)))
        margin = Z_95 * np.sqrt(greenwood_variance) / -np.log(survival)
    margin = np.where((survival > 0) & (survival < 1), margin, 0)

    return Curve(
        times=distinct,
        at_risk=at_risk,
        deaths=deaths,
        censored=leaving - deaths,
        survival=survival,
        low=survival ** np.exp(margin),
        high=survival ** np.exp(-margin),
    )


@dataclass(frozen=True)
class ChiSquare:
    """A χ² statistic and its degrees of freedom."""

    statistic: float
    df: int

    @property
    def p(self) -> float:
        """The upper tail, by the finite series that whole degrees of freedom allow."""
        half = self.statistic / 2
        if half <= 0 or not self.df:
            return 1.0

        powers = np.arange(self.df / 2 - 1, -0.25, -1)
        series = sum(math.exp(k * math.log(half) - half - math.lgamma(k + 1)) for k in powers)
        normal_tails = math.erfc(math.sqrt(half)) if self.df % 2 else 0
        return min(1.0, series + normal_tails)


def log_rank(times: ArrayLike, died: ArrayLike, groups: ArrayLike) -> ChiSquare | None:
    """Whether survival differs among groups. None when no death falls while two groups are at risk."""
    times, died = follow_up(times, died)
    names, group = np.unique(np.asarray(groups), return_inverse=True)
    distinct, row = np.unique(times, return_inverse=True)

    # Tables with a row for each time and a column for each group.
    cell = row * len(names) + group
    n_cells = len(distinct) * len(names)
    leaving = np.bincount(cell, minlength=n_cells).reshape(-1, len(names))
    deaths = np.bincount(cell[died], minlength=n_cells).reshape(-1, len(names))
    at_risk = np.cumsum(leaving[::-1], axis=0)[::-1]

    all_at_risk = at_risk.sum(axis=1)
    all_deaths = deaths.sum(axis=1)
    share = at_risk / all_at_risk[:, None]
    excess_deaths = deaths.sum(axis=0) - all_deaths @ share

    weight = all_deaths * (all_at_risk - all_deaths) / np.maximum(all_at_risk - 1, 1)
    variance = np.diag(weight @ share) - (share.T * weight) @ share

    # The variance is singular, and its rank is the degrees of freedom.
    eigenvalues, eigenvectors = np.linalg.eigh(variance)
    informative = eigenvalues > 1e-9
    if not informative.any():
        return None

    statistic = ((excess_deaths @ eigenvectors[:, informative]) ** 2 / eigenvalues[informative]).sum()
    return ChiSquare(float(statistic), int(informative.sum()))
