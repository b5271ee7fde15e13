"""A session's risks across ultrafiltration goals and durations, stored so that a slider needs no model."""

import numpy as np
import polars as pl

from predictors.families.idh_pre.hour_zero import with_rate
from predictors.families.idh_pre.models import RecentRate, RiskModel
from predictors.hypotension.definitions import DEFINITIONS
from predictors.reporting.details import PlanGrid, WhatIf

NOTE = (
    "These risks are associations in this unit's earlier sessions, with everything else as recorded. "
    "They do not show what changing the goal or the duration would cause."
)
# Goals run up to this share of body weight, or a little past today's.
LARGEST_SHARE = 0.06
MAX_STEPS = 24
GOAL_STEPS_ML = (10, 25, 50, 100, 250, 500, 1000)
DURATION_CHANGES = np.arange(-60, 61, 30)


def what_if(model: RiskModel | RecentRate, session: pl.DataFrame) -> WhatIf | None:
    """Grids are indexed by goal, then duration. A rate beyond those seen in training has no risk."""
    row = session.row(0, named=True)
    if row["uf_rate"] is None or "uf_rate" not in model.inputs:
        return None

    goal, duration, weight = row["uf_goal_ml"], row["planned_minutes"], row["reference_weight"]
    largest = max(1000 * weight * LARGEST_SHARE, 1.2 * goal)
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
    risks[rates > max(model.experience.ranges["uf_rate"][1], row["uf_rate"])] = np.nan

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
