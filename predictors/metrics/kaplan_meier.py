"""Kaplan-Meier curves and the log-rank test. NumPy only, so that a page can draw them for any filter."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from predictors.numerics.arrays import Floats, Mask
from predictors.numerics.interval import Z_95, Interval


def follow_up(times: ArrayLike, died: ArrayLike) -> tuple[Floats, Mask]:
    """Checked arrays of follow-up times and death flags."""
    t, flags = np.asarray(times, dtype=float), np.asarray(died)
    if t.ndim != 1 or t.shape != flags.shape or not len(t):
        raise ValueError("Give one follow-up time and one death flag for each of at least one patient.")
    if not np.isfinite(t).all() or (t < 0).any():
        raise ValueError("Follow-up times must be numbers, and none negative.")
    if not np.isin(flags, (0, 1)).all():
        raise ValueError("Death flags must be 0 or 1.")
    return t, flags.astype(bool)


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
        reached = self.times[self.survival <= 0.5 + 1e-12]
        return float(reached[0]) if len(reached) else None


def kaplan_meier(times: ArrayLike, died: ArrayLike) -> Curve:
    t, dead = follow_up(times, died)
    distinct, row, leaving = np.unique(t, return_inverse=True, return_counts=True)
    deaths = np.bincount(row[dead], minlength=len(distinct))
    at_risk = np.cumsum(leaving[::-1])[::-1]
    survival = np.cumprod(1 - deaths / at_risk)
    with np.errstate(divide="ignore", invalid="ignore"):
        spread = Z_95 * np.sqrt(np.cumsum(deaths / (at_risk * (at_risk - deaths)))) / -np.log(survival)
    spread = np.where((survival > 0) & (survival < 1), spread, 0)
    low, high = survival ** np.exp(spread), survival ** np.exp(-spread)
    return Curve(distinct, at_risk, deaths, leaving - deaths, survival, low, high)


@dataclass(frozen=True)
class ChiSquare:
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
        return min(1.0, series + (math.erfc(math.sqrt(half)) if self.df % 2 else 0))


def log_rank(times: ArrayLike, died: ArrayLike, groups: ArrayLike) -> ChiSquare | None:
    """Whether survival differs among groups. None when no death falls while two groups are at risk."""
    t, dead = follow_up(times, died)
    names, group = np.unique(np.asarray(groups), return_inverse=True)
    distinct, row = np.unique(t, return_inverse=True)
    cell, size = row * len(names) + group, len(distinct) * len(names)
    leaving = np.bincount(cell, minlength=size).reshape(-1, len(names))
    deaths = np.bincount(cell[dead], minlength=size).reshape(-1, len(names))
    at_risk = np.cumsum(leaving[::-1], axis=0)[::-1]
    n, d = at_risk.sum(axis=1), deaths.sum(axis=1)
    share = at_risk / n[:, None]
    excess = deaths.sum(axis=0) - d @ share
    weight = d * (n - d) / np.maximum(n - 1, 1)
    variance = np.diag(weight @ share) - (share.T * weight) @ share
    scale, axes = np.linalg.eigh(variance)
    informative = scale > 1e-9
    if not informative.any():
        return None
    statistic = ((excess @ axes[:, informative]) ** 2 / scale[informative]).sum()
    return ChiSquare(float(statistic), int(informative.sum()))
