"""A suggested dry weight with its interval, or why there is none."""

from typing import Any

import numpy as np
import polars as pl

from predictors.estimate import Estimate, Input, Quantity
from predictors.estimators.correction import Correction
from predictors.families.applicability import first_reason, unfamiliar
from predictors.families.dry_weight.inputs import LABELS, SESSION_SHELF_LIFE_DAYS, features
from predictors.family import Model
from predictors.history import History
from predictors.timeline import with_departure

MOST_REASONS = 2
LEAST_EFFECT_KG = 0.1

col = pl.col


def estimate(model: Model | None, history: History, moments: pl.DataFrame) -> list[Estimate]:
    assert isinstance(model, Correction)
    if moments.is_empty():
        return []
    rows = with_departure(history, features(history, moments))
    checks = [
        (col("weight").is_null(), f"No pre-dialysis weight in the last {SESSION_SHELF_LIFE_DAYS} days."),
        (
            col("usual_weight").is_null(),
            "The model needs pre-dialysis weights from earlier weeks: the latest alone may be mostly fluid.",
        ),
        *unfamiliar(model, weight="usual_weight"),
    ]
    value, preparation = model.predict(rows), model.preparation
    # How far each input moves the answer from that for a patient who is typical in it.
    effects = np.array(
        [
            value - model.predict(rows.with_columns(pl.lit(median).alias(name)))
            for name, median in zip(preparation.columns, preparation.median, strict=True)
        ]
    )
    rows = rows.with_columns(
        refusal=pl.coalesce("departure", first_reason(checks)),
        value=value,
        width=model.spread.half_width(rows),
    )
    return [
        _estimate(row, dict(zip(preparation.columns, effects[:, number], strict=True)))
        for number, row in enumerate(rows.iter_rows(named=True))
    ]


def _estimate(row: dict[str, Any], effects: dict[str, float]) -> Estimate:
    if row["refusal"]:
        return Estimate(row["patient_id"], row["at"], refusal=row["refusal"])
    value, width, usual = row["value"], row["width"], row["usual_weight"]
    side = "below" if value < usual else "above"
    reasons = [f"This is {abs(usual - value):.1f} kg {side} the usual pre-dialysis weight of {usual:.1f} kg."]
    effects.pop("usual_weight", None)
    for name in sorted(effects, key=lambda name: -abs(effects[name]))[:MOST_REASONS]:
        if abs(effect := effects[name]) >= LEAST_EFFECT_KG:
            direction = "lower" if effect < 0 else "higher"
            reasons.append(f"{LABELS[name]}: goes with a dry weight {abs(effect):.1f} kg {direction}.")
    weighed, measured = row["usual_until"].date(), row["normal_at"] and row["normal_at"].date()
    return Estimate(
        row["patient_id"],
        row["at"],
        {"dry_weight": Quantity("Dry weight", value, "kg", value - width, value + width)},
        inputs=[
            Input("usual_weight", LABELS["usual_weight"], usual, "kg", weighed),
            Input("normal_weight", "BCM normohydration weight", row["normal_weight"], "kg", measured),
            Input("usual_sbp", LABELS["usual_sbp"], row["usual_sbp"], "mmHg", weighed),
            Input("height_cm", "Height", row["height_cm"], "cm"),
        ],
        reasons=reasons,
    )
