"""Scores of the risk of death by one time, where transplant competes and other endings censor."""

import numpy as np
from sklearn.metrics import roc_auc_score

from predictors.metrics.aalen_johansen import aalen_johansen
from predictors.metrics.kaplan_meier import kaplan_meier
from predictors.numerics.arrays import Floats, Mask, quantile_groups


def brier_and_auc(
    times: Floats, died: Mask, transplanted: Mask, risk: Floats, horizon: float
) -> tuple[float, float]:
    """Brier score and time-dependent AUC. Someone must die before the horizon, and someone not.

    A transplanted patient is known not to have died on dialysis. The censored are unknown, so the others
    stand in for them, each weighted by the inverse of their chance of being followed long enough.
    """
    censored = ~(died | transplanted)
    known = ~censored | (times >= horizon)
    dead = (died & (times <= horizon))[known]

    # Whoever is censored at a time was still followed at it, and outlasted that time's deaths.
    followed = kaplan_meier(np.where(censored, np.nextafter(times, np.inf), times), censored)
    row = np.searchsorted(followed.times, np.minimum(times[known], horizon), side="right")
    weight = 1 / np.append(1, followed.survival)[row]

    brier = np.average((dead - risk[known]) ** 2, weights=weight)
    return float(brier), float(roc_auc_score(dead, risk[known], sample_weight=weight))


def calibration(
    times: Floats, died: Mask, transplanted: Mask, risk: Floats, horizon: float, bins: int
) -> Floats:
    """Mean predicted risk, observed risk and its 95% interval, for each group followed that long."""
    group = quantile_groups(risk, bins)

    points = []
    for number in np.unique(group):
        rows = group == number
        if dead := aalen_johansen(times[rows], died[rows], transplanted[rows]).at(horizon):
            points.append([risk[rows].mean(), dead.value, dead.low, dead.high])

    return np.reshape(points, (-1, 4))
