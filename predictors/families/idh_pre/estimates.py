"""One session's risks, with their reasons and what-if grid, or why there are none."""

from datetime import datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from predictors import clock
from predictors.dialysis.age import ADULT_AGE
from predictors.families.idh_pre.hour_zero import features
from predictors.families.idh_pre.inputs import FEATURES
from predictors.families.idh_pre.models import (
    HEADLINE,
    RiskModel,
    SimpleRule,
)
from predictors.families.idh_pre.reasons import doubtful_weight, reasons
from predictors.families.idh_pre.what_if import what_if
from predictors.family import Model
from predictors.history import History
from predictors.hypotension.definitions import ACTED_ON, DEFINITIONS
from predictors.reporting.details import IdhPreDetails
from predictors.reporting.estimate import Estimate, Input, Quantity
from predictors.timeline import with_departure

# How far past the training sessions a child's age (years) or a systolic (mmHg) may lie.
AGE_MARGIN = 2
SYSTOLIC_MARGIN = 20
# And an ultrafiltration rate, as a multiple of the highest.
RATE_MARGIN = 1.25
# A session is often charted, with its weight and pressure, a few minutes before it starts.
CHARTED_AHEAD = timedelta(minutes=30)


def when_to_predict(history: History, now: datetime) -> pl.DataFrame:
    """The start of each patient's latest session."""
    begun = history.sessions.filter(pl.col("started_at") <= history.instant(now + CHARTED_AHEAD))
    return begun.group_by("patient_id", maintain_order=True).agg(at=pl.col("started_at").max())


def estimate(model: Model | None, history: History, prediction_times: pl.DataFrame) -> list[Estimate]:
    assert isinstance(model, RiskModel | SimpleRule)
    rows = with_departure(history, features(history, prediction_times), deaths_only=True)
    if rows.is_empty():
        return []

    risks, baseline = model.predict(rows), model.baseline(rows)
    estimates = []
    for number, row in enumerate(clock.local_rows(rows, history.time_zone)):
        if refusal := _refusal(row, model):
            estimates.append(Estimate(row["patient_id"], row["at"], refusal=refusal))
            continue

        values = {
            name: Quantity(label, float(risk), "%")
            for (name, label), risk in zip(DEFINITIONS.items(), risks[number], strict=True)
            if not np.isnan(risk)
        }
        recent_events = {name: row[f"{name}_events"] for name in DEFINITIONS}
        details = IdhPreDetails(
            started_at=row["started_at"],
            recent={"sessions": row[f"{HEADLINE}_sessions"] or 0, **recent_events},
            unit_rate=dict(model.experience.event_rates),
            what_if=None,
        )
        curves = what_if(model, rows[number])
        if isinstance(curves, str):
            details["no_what_if"] = curves
        else:
            details["what_if"] = curves

        estimates.append(
            Estimate(
                row["patient_id"],
                row["at"],
                values,
                baseline=float(baseline[number, 0]),
                inputs=_inputs(model, row),
                reasons=reasons(model, rows[number]),
                details=details,
            )
        )
    return estimates


def low_risk(model: Model, history: History, prediction_times: pl.DataFrame) -> np.ndarray:
    """The risk of a low systolic alone, for scoring many sessions at once."""
    return model.predict(features(history, prediction_times))[:, list(DEFINITIONS).index(ACTED_ON)]


def _refusal(row: dict[str, Any], model: RiskModel | SimpleRule) -> str:
    if row["departure"]:
        return str(row["departure"])
    if row["started_at"] is None:
        return "No session began in the 12 hours up to this time."
    if row["pre_sbp"] is None:
        return "The session has no pre-dialysis blood pressure."

    ranges, age = model.experience.ranges, row["age"]
    youngest, oldest = ranges["age"]
    if age < ADULT_AGE <= youngest:
        return "The model learned only from adults, and this patient is a child."
    if age < min(ADULT_AGE, youngest - AGE_MARGIN) or (oldest < ADULT_AGE and age > oldest + AGE_MARGIN):
        return (
            f"The model learned from ages {int(youngest)} to {int(oldest)}, and this patient is {int(age)}."
        )

    lowest, highest = ranges["pre_sbp"]
    if not lowest - SYSTOLIC_MARGIN <= row["pre_sbp"] <= highest + SYSTOLIC_MARGIN:
        return (
            f"A pre-dialysis systolic of {row['pre_sbp']:.0f} mmHg is far outside the {lowest:.0f} to "
            f"{highest:.0f} that the model learned from. Check the patient and the reading."
        )

    if "uf_rate" not in model.inputs:
        return ""
    if row["doubtful_weight_kg"] is not None and row["uf_goal_ml"] is None:
        return f"{doubtful_weight(row)}, and no goal is set. Check the weight, or enter the goal."
    if (row["uf_rate"] or 0) > RATE_MARGIN * ranges["uf_rate"][1]:
        return (
            f"The planned ultrafiltration of {row['uf_rate']:.1f} mL/kg/h is far above any that the model "
            f"learned from ({ranges['uf_rate'][1]:.1f} at most). Check the goal and the duration."
        )
    return ""


def _inputs(model: RiskModel | SimpleRule, row: dict[str, Any]) -> list[Input]:
    used, inputs = model.inputs, []
    if row["doubtful_weight_kg"] is not None:
        used -= {"pre_weight_kg"}

    for name, feature in FEATURES.items():
        if name in used:
            sampled = row.get(f"{name}_at")
            inputs.append(Input(name, feature.label, row[name], feature.unit, sampled and sampled.date()))
    return inputs
