"""One patient's OH with its interval, inputs and reasons, or why there is none."""

from datetime import datetime
from typing import Any

import numpy as np
import polars as pl

from predictors import clock
from predictors.doubtful_weights import skipped_bcm_reason
from predictors.families.hydration.inputs import OH_SHELF_LIFE_DAYS
from predictors.families.hydration.models import HydrationModel
from predictors.families.hydration.projection import project
from predictors.families.hydration.weighing import Weighings
from predictors.family import Model
from predictors.history import History
from predictors.numerics.arrays import Floats
from predictors.reporting.details import EndOfSession, HydrationDetails, PreDialysisTrail
from predictors.reporting.estimate import Estimate, Input, Quantity
from predictors.reporting.wording import day, number
from predictors.timeline import latest, with_departure

Z_90 = 1.645
CORRECTED_BY = {
    "personal": "From this patient's earlier records, the model",
    "pooled": "From the unit's earlier records, the model",
    "baseline": "Averaging that visit's measurements",
}


def when_to_predict(history: History, now: datetime) -> pl.DataFrame:
    """Now or, for a patient on the machine, when they were last weighed or measured."""
    rows = Weighings(history).with_state(history.everyone_at(now))
    rows = latest(rows, history.sessions.select("patient_id", "started_at"), "started_at")
    rows = latest(rows, history.bcm.select("patient_id", "measured_at"), "measured_at", before=True)
    # Just after the measurement, since an estimate never reads one taken at its own time.
    newest = pl.max_horizontal("started_at", pl.col("measured_at") + pl.duration(seconds=1))
    return rows.select(
        "patient_id", at=pl.when("running").then(pl.min_horizontal(newest, "at")).otherwise("at")
    )


def estimate(model: Model | None, history: History, prediction_times: pl.DataFrame) -> list[Estimate]:
    assert model is None or isinstance(model, HydrationModel)
    if prediction_times.is_empty():
        return []
    rows = with_departure(history, project(model, history, prediction_times))
    return [
        _estimate(row, model.tier if model else "baseline")
        for row in clock.local_rows(rows, history.time_zone)
    ]


def _estimate(row: dict[str, Any], model_tier: str) -> Estimate:
    if refusal := _refusal(row):
        return Estimate(row["patient_id"], row["at"], refusal=refusal)

    tier = "baseline" if row["obstacle"] else model_tier
    ends: Floats = np.array(row["ends"])
    end_width = _width(row, "plan_sd")

    values = {"oh_now": Quantity.around("OH now", row["oh"], "L", _width(row, "weight_sd"))}
    if (goal := row["plan_goal"]) is not None:
        session = "this session" if row["running"] else "the next session"
        which = "planned" if row["goal_is_set"] else "usual"
        label = f"OH after {session}, with the {which} {goal:.1f} L removed"
        label += "" if row["end_predicted"] else " (calculated)"
        values["oh_end"] = Quantity.around(label, float(np.interp(goal, row["goals"], ends)), "L", end_width)

    return Estimate(
        row["patient_id"],
        row["at"],
        values,
        baseline=row["simple"],
        inputs=_inputs(row),
        reasons=_reasons(row, tier),
        details=HydrationDetails(
            tier=tier,
            end_of_session=EndOfSession(
                basis="predicted" if row["end_predicted"] else "calculated",
                running=row["running"],
                start_weight_kg=row["plan_weight"],
                planned_goal_l=goal,
                goal_l=row["goals"],
                oh_l=ends.round(2).tolist(),
                half_width_l=end_width,
            ),
            pre_dialysis=PreDialysisTrail(at=row["trail_at"] or [], oh_l=row["trail"] or []),
        ),
    )


def _refusal(row: dict[str, Any]) -> str:
    if row["departure"]:
        return row["departure"]
    if row["newest_at"] is None:
        return row["weight_refusal"] or "No BCM measurement is on record. One is enough for a first estimate."
    if row["days"] > OH_SHELF_LIFE_DAYS:
        return f"The last BCM measurement, on {day(row['newest_at'])}, is over {OH_SHELF_LIFE_DAYS} days old."
    return row["weight_refusal"] or ""


def _width(row: dict[str, Any], weight_sd: str) -> float | None:
    """The model's errors were measured on weighed patients; a guessed weight adds its own."""
    if row["half_width"] is None:
        return None
    return float(np.hypot(row["half_width"], Z_90 * (row[weight_sd] or 0)))


def _inputs(row: dict[str, Any]) -> list[Input]:
    weighed = row["weighed_at"].date() if row["weight"] is not None and row["weighed_at"] else None
    return [
        Input("oh_l", "Last measured OH", row["newest_oh"], "L", row["newest_at"].date()),
        Input("weight_kg", "Expected weight" if row["weight_sd"] else "Weight", row["weight"], "kg", weighed),
        Input("weight_change", "Weight change since the measurement", row["since"], "kg"),
        Input("pre_sbp", "Pre-dialysis systolic", row["sbp"], "mmHg"),
    ]


def _reasons(row: dict[str, Any], tier: str) -> list[str]:
    reasons = [f"OH measured {number(row['newest_oh'], 1)} L on {day(row['newest_at'])}."]
    if (since := row["since"]) is None:
        reasons.append("There is no weight to compare with that day's.")
    else:
        verb = "is expected to be" if row["weight_sd"] else "is"
        change = f"{abs(since):.1f} kg {'lower' if since < 0 else 'higher'} than"
        reasons.append(f"Weight {verb} {change if round(since, 1) else 'the same as'} it was then.")

    correction = row["oh"] - row["newest_oh"] - (since or 0)
    if abs(correction) >= 0.05:
        verb = "takes off" if correction < 0 else "adds"
        reasons.append(f"{CORRECTED_BY[tier]} {verb} {abs(correction):.1f} L.")

    if skipped := skipped_bcm_reason(row, used_at=row["newest_at"]):
        reasons.append(skipped)
    return reasons + ([row["obstacle"]] if row["obstacle"] else [])
