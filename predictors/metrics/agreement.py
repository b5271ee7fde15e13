"""How closely predictions agree with measurements: errors, Bland-Altman limits, the folded distribution."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit

from predictors.numerics.arrays import Floats, dense_ranks

LIMIT_Z = 1.96


def differences(observed: ArrayLike, predicted: ArrayLike, *, percent: bool = False) -> Floats:
    """Predicted minus observed, in their own unit or as a percentage of the observed value."""
    measured = np.asarray(observed, dtype=float)
    estimated = np.asarray(predicted, dtype=float)
    if measured.shape != estimated.shape or measured.size == 0:
        raise ValueError("Agreement needs one prediction for each observation, and at least one of each.")

    errors = estimated - measured
    return 100 * errors / measured if percent else errors


def rmse(observed: ArrayLike, predicted: ArrayLike) -> float:
    """The root mean squared error, in the unit of the values."""
    return float(np.sqrt(np.mean(differences(observed, predicted) ** 2)))


def error_summary(observed: ArrayLike, predicted: ArrayLike) -> dict[str, float]:
    """`rmse`, `mae`, `mape` (per cent), `r` and `r2`. A figure undefined on these rows is left out."""
    measured = np.asarray(observed, dtype=float)
    estimated = np.asarray(predicted, dtype=float)
    errors = differences(measured, estimated)

    summary = {"rmse": rmse(measured, estimated), "mae": float(np.mean(np.abs(errors)))}

    nonzero = measured != 0
    if nonzero.any():
        summary["mape"] = float(100 * np.mean(np.abs(errors[nonzero] / measured[nonzero])))

    if np.ptp(measured) > 0:
        summary["r2"] = float(1 - np.mean(errors**2) / np.var(measured))
        if np.ptp(estimated) > 0:
            summary["r"] = float(np.corrcoef(measured, estimated)[0, 1])

    return summary


@dataclass(frozen=True)
class BlandAltman:
    """Agreement in the unit of the errors. `outside` of the `count` errors lie beyond the limits."""

    bias: float
    sd: float
    bias_interval: tuple[float, float]
    limits: tuple[float, float]
    outside: int
    count: int


def bland_altman(errors: ArrayLike, groups: ArrayLike | None = None) -> BlandAltman:
    """Bias and 95% limits of agreement of `errors`, as `differences` gives them.

    Rows that share a label in `groups` are repeated measurements. The variance is then the sum of its
    between-group and within-group parts from a one-way analysis of variance (Bland and Altman 2007, for a
    true value that varies), and the bias is no more certain than the number of groups allows.
    """
    error = np.asarray(errors, dtype=float)
    count = len(error)
    if count < 2:
        raise ValueError("Limits of agreement need at least two measurements.")

    group = _group_numbers(groups, count)
    sizes = np.bincount(group)
    bias = float(error.mean())

    means = np.bincount(group, error) / sizes
    within = float(np.sum((error - means[group]) ** 2)) / max(count - len(sizes), 1)

    between_mean_square = float(sizes @ (means - bias) ** 2) / (len(sizes) - 1)
    typical_size = (count**2 - sizes @ sizes) / ((len(sizes) - 1) * count)
    between = float((between_mean_square - within) / typical_size)
    if between < 0:
        # The groups are no more alike than chance, so every row informs the variance, not just the repeats.
        between, within = 0.0, float(error.var(ddof=1))

    sd = math.sqrt(between + within)
    bias_variance = between * (sizes @ sizes) / count**2 + within / count
    margin = _t_quantile(len(sizes)) * math.sqrt(bias_variance)

    return BlandAltman(
        bias=bias,
        sd=sd,
        bias_interval=(bias - margin, bias + margin),
        limits=(bias - LIMIT_Z * sd, bias + LIMIT_Z * sd),
        outside=int(np.sum(np.abs(error - bias) > LIMIT_Z * sd)),
        count=count,
    )


def folded_distribution(errors: ArrayLike) -> tuple[Floats, Floats]:
    """The mountain plot: sorted errors, and their percentiles folded over at the median."""
    ordered = np.sort(np.asarray(errors, dtype=float))
    percentile = 100 * np.arange(1, len(ordered) + 1) / (len(ordered) + 1)
    return ordered, np.minimum(percentile, 100 - percentile)


def rmse_interval(
    errors: ArrayLike, groups: ArrayLike | None = None, *, minus: ArrayLike | None = None, log: bool = False
) -> tuple[float, float] | None:
    """A 95% interval for the RMSE or, given another method's errors on the same rows, for the difference.

    It is a jackknife over whole groups with Student's t, which stays honest on the handful of days that a
    personal model holds out, where a bootstrap does not. None where there is only one group. With `log`, the
    difference is of logarithms, which suits two errors of very different sizes.
    """
    count = np.size(errors)
    group = np.arange(count) if groups is None else dense_ranks(groups)
    sizes = np.bincount(group)
    if len(sizes) < 2:
        return None

    def rmse_then_jackknife(values: ArrayLike) -> Floats:
        """The RMSE of all the rows, then with each group left out."""
        squares = np.bincount(group, np.asarray(values, dtype=float) ** 2)
        roots = np.sqrt((squares.sum() - np.append(0, squares)) / (count - np.append(0, sizes)))
        return np.log(np.maximum(roots, 1e-9)) if log else roots

    figures = rmse_then_jackknife(errors)
    if minus is not None:
        figures = figures - rmse_then_jackknife(minus)

    estimate, jackknife = figures[0], figures[1:]
    margin = _t_quantile(len(sizes)) * math.sqrt((len(sizes) - 1) * jackknife.var())
    low, high = float(estimate - margin), float(estimate + margin)

    # A difference may be negative, but an RMSE may not.
    return (max(low, 0.0), high) if minus is None else (low, high)


def conformal_half_width(errors: ArrayLike, coverage: float = 0.9) -> float:
    """The half-width that covers a new error at the stated rate, from errors on rows a model never saw."""
    sizes = np.sort(np.abs(np.asarray(errors, dtype=float)))
    rank = (len(sizes) + 1) * coverage
    if rank <= len(sizes):
        return float(np.interp(rank, np.arange(1, len(sizes) + 1), sizes))

    # Too few errors to reach that rank: never narrower than the largest seen, nor than a normal tail.
    normal_tail = NormalDist().inv_cdf((1 + coverage) / 2) * np.sqrt(np.mean(sizes**2))
    return float(max(sizes[-1], normal_tail))


def _t_quantile(groups: int) -> float:
    return float(stdtrit(groups - 1, 0.975))


def _group_numbers(groups: ArrayLike | None, count: int) -> NDArray[np.intp]:
    """Each row's group, from 0. With no groups, or only one, every row stands alone."""
    if groups is not None:
        group = dense_ranks(groups)
        if group.max() > 0:
            return group
    return np.arange(count)
