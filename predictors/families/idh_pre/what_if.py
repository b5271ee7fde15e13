"""A session's risks across ultrafiltration goals and durations, stored so that a slider needs no model."""

import numpy as np
import polars as pl

from predictors.dialysis.ultrafiltration import LARGEST_GOAL_SHARE
from predictors.families.idh_pre.hour_zero import with_rate
from predictors.families.idh_pre.models import RiskModel, SimpleRule
from predictors.hypotension.definitions import DEFINITIONS
from predictors.metrics.classification import log_odds
from predictors.reporting.details import PlanGrid, WhatIf

NOTE = (
    "These risks are associations in this unit's earlier sessions, with everything else as recorded. "
    "They do not show what changing the goal or the duration would cause."
)
NO_PLAN = "There is no what-if, because the session has no goal, duration or weight to start from."
RATE_NOT_USED = "There is no what-if, because this model does not use the ultrafiltration rate."
TOO_FLAT = (
    "There is no what-if, because the records behind this model show too little rise in risk with faster "
    "removal. That does not make it harmless: a goal lowered after hypotension hides the rise."
)
EDITED_GOALS = (
    "There is no what-if, because this model may have learned from goals that were lowered after hypotension. "
    "That makes faster removal look safer than it is. Train again, on the goals that sessions began with."
)
# A curve counts as flat unless the odds rise by a twentieth for each mL/kg/h, on average.
MIN_RISE = np.log(1.05)
# In log-odds. Trees add up their leaves in single precision.
ROUNDING = 1e-5
MAX_STEPS = 24
GOAL_STEPS_ML = (10, 25, 50, 100, 250, 500, 1000)
DURATION_CHANGES = np.arange(-60, 61, 30)


def what_if(model: RiskModel | SimpleRule, session: pl.DataFrame) -> WhatIf | str:
    """The grids, indexed by goal and then duration, or a sentence on why there are none.

    Faster removal must never look harmless. So a plan has no risk beyond the rates seen in training, or
    beyond the last at which the risk still rises, and a flat curve withholds them all.
    """
    row = session.row(0, named=True)
    if "uf_rate" not in model.inputs:
        return RATE_NOT_USED
    if model.experience.has_edited_goals:
        return EDITED_GOALS
    if row["uf_rate"] is None:
        return NO_PLAN

    goal, duration, weight = row["uf_goal_ml"], row["planned_minutes"], row["reference_weight"]
    largest = max(1000 * weight * LARGEST_GOAL_SHARE, 1.2 * goal)
    step = next((step for step in GOAL_STEPS_ML if largest <= step * MAX_STEPS), GOAL_STEPS_ML[-1])
    goals = np.union1d(np.arange(0, largest + step, step), [goal])
    nearby = 30 * round(duration / 30) + DURATION_CHANGES
    durations = np.union1d(nearby[nearby >= 60], [duration])

    plans = pl.DataFrame({"uf_goal_ml": goals}).join(
        pl.DataFrame({"planned_minutes": durations}), how="cross", maintain_order="left_right"
    )
    grid = with_rate(plans.join(session.drop(plans.columns), how="cross", maintain_order="left"))
    rates, risks = grid["uf_rate"].to_numpy(), model.predict(grid)
    defined = ~np.isnan(risks).all(axis=0)

    is_familiar = rates <= max(model.experience.ranges["uf_rate"][1], row["uf_rate"])
    for column in np.flatnonzero(defined):
        fastest = rises_until(rates[is_familiar], risks[is_familiar, column])
        if fastest is None:
            return TOO_FLAT
        risks[rates > max(fastest, row["uf_rate"]), column] = np.nan

    def by_plan(values: np.ndarray, decimals: int) -> PlanGrid:
        table = values.reshape(len(goals), len(durations)).round(decimals)
        return np.where(np.isnan(table), np.array(None), table).tolist()

    return WhatIf(
        goals_ml=goals.tolist(),
        minutes=durations.tolist(),
        goal_ml=goal,
        planned_minutes=duration,
        weight_kg=weight,
        rate=by_plan(rates, 2),
        risk={
            name: by_plan(risks[:, column], 4) for column, name in enumerate(DEFINITIONS) if defined[column]
        },
        note=NOTE,
    )


def rises_until(rates: np.ndarray, risks: np.ndarray) -> float | None:
    """The rate at which the risk reaches its peak. None if the curve ever falls, or is flat on the whole."""
    order = np.argsort(rates)
    rates, curve = rates[order], log_odds(risks[order])

    falls = (np.diff(curve) < -ROUNDING).any()
    is_flat = curve[-1] - curve[0] <= MIN_RISE * (rates[-1] - rates[0])
    if falls or is_flat:
        return None
    return float(rates[np.argmax(curve >= curve[-1] - ROUNDING)])
