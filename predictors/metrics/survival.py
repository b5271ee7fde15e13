"""Censoring-aware scores of the risk of death by one time."""

import numpy as np

from predictors.metrics.kaplan_meier import kaplan_meier
from predictors.numerics.arrays import Floats, Mask, quantile_groups


def brier_and_auc(times: Floats, died: Mask, risk: Floats, horizon: float) -> tuple[float, float]:
    """Brier score and time-dependent AUC, weighted for censoring. Someone must survive to the horizon."""
    # Slow to import, and predicting never needs it.
    from sksurv.metrics import brier_score, cumulative_dynamic_auc
    from sksurv.util import Surv

    # What happens after the horizon is beside the point, and a last death would have no censoring weight.
    dead = died & (times <= horizon)
    survived = ~dead & (times >= horizon)
    outcomes = Surv.from_arrays(dead, np.where(survived, horizon + 1, times))

    _, [brier] = brier_score(outcomes, outcomes, 1 - risk, horizon)
    [auc], _ = cumulative_dynamic_auc(outcomes, outcomes, risk, horizon)
    return float(brier), float(auc)


def calibration(times: Floats, died: Mask, risk: Floats, horizon: float, bins: int) -> Floats:
    """Mean predicted risk, Kaplan-Meier risk and its 95% interval, for each group followed that long."""
    group = quantile_groups(risk, bins)

    points = []
    for number in np.unique(group):
        rows = group == number
        if alive := kaplan_meier(times[rows], died[rows]).at(horizon):
            dead = alive.complement()
            points.append([risk[rows].mean(), dead.value, dead.low, dead.high])

    return np.reshape(points, (-1, 4))
