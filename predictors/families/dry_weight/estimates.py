"""A suggested dry weight with its interval, or why there is none."""

from datetime import datetime
from typing import Any

import polars as pl

from predictors import clock
from predictors.doubtful_weights import screen, skipped_bcm_reason
from predictors.estimators.correction import Correction
from predictors.families.applicability import first_reason
from predictors.families.dry_weight import limits
from predictors.families.dry_weight.inputs import HYPOTENSION, LABELS, weight_features, with_hypotension
from predictors.family import Model
from predictors.history import History
from predictors.reporting.estimate import Estimate, Input, Quantity
from predictors.reporting.wording import day
from predictors.timeline import with_departure

MAX_REASONS = 2
MIN_EFFECT_KG = 0.1

col = pl.col


def when_to_predict(history: History, now: datetime) -> pl.DataFrame:
    return history.everyone_at(now)


def estimate(model: Model | None, history: History, prediction_times: pl.DataFrame) -> list[Estimate]:
    assert isinstance(model, Correction)
    if prediction_times.is_empty():
        return []

    screened = screen(history)
    rows = with_departure(history, weight_features(screened, prediction_times))
    if HYPOTENSION.keys() & set(model.preparation.columns):
        rows = with_hypotension(screened.history, rows)

    value, preparation = model.predict(rows), model.preparation
    checks = [
        *limits.outside_training(model),
        *limits.too_little(),
        *limits.weight_moved(),
        *limits.impossible_answer(),
    ]

    # How far each input moves the answer from that for a patient who is typical in it.
    effects = {
        name: value - model.predict(rows.with_columns(pl.lit(median).alias(name)))
        for name, median in zip(preparation.columns, preparation.median, strict=True)
    }

    rows = rows.with_columns(value=value, width=model.spread.half_width(rows)).with_columns(
        refusal=pl.coalesce("departure", first_reason(checks)),
        low=col("value") - col("width"),
        high=pl.min_horizontal(col("value") + col("width"), limits.highest_possible()),
    )
    return [
        _estimate(row, {name: sizes[number] for name, sizes in effects.items()})
        for number, row in enumerate(clock.local_rows(rows, history.time_zone))
    ]


def _estimate(row: dict[str, Any], effects: dict[str, float]) -> Estimate:
    if row["refusal"]:
        return Estimate(row["patient_id"], row["at"], refusal=row["refusal"])

    reasons = _starting_point(row)
    effects = {name: size for name, size in effects.items() if name not in ("reference_weight", "has_bcm")}
    for name in sorted(effects, key=lambda name: -abs(effects[name]))[:MAX_REASONS]:
        if abs(effect := effects[name]) >= MIN_EFFECT_KG:
            direction = "lower" if effect < 0 else "higher"
            reasons.append(f"{LABELS[name]}: goes with a dry weight {abs(effect):.1f} kg {direction}.")

    if row["normal_at"] and (skipped := skipped_bcm_reason(row, used_at=row["normal_at"])):
        reasons.append(skipped)

    weighed, measured = (row[time] and row[time].date() for time in ("usual_until", "normal_at"))
    return Estimate(
        row["patient_id"],
        row["at"],
        {"dry_weight": Quantity("Dry weight", row["value"], "kg", row["low"], row["high"])},
        inputs=[
            Input("usual_weight", "Usual pre-dialysis weight", row["usual_weight"], "kg", weighed),
            Input("normal_weight", "BCM normohydration weight", row["normal_weight"], "kg", measured),
            Input("usual_sbp", LABELS["usual_sbp"], row["usual_sbp"], "mmHg", weighed),
            Input("height_cm", "Height", row["height_cm"], "cm"),
        ],
        reasons=reasons,
    )


def _starting_point(row: dict[str, Any]) -> list[str]:
    def against(value: float, other: float) -> str:
        return f"{abs(value - other):.1f} kg {'below' if value < other else 'above'}"

    value, normal, usual = row["value"], row["normal_weight"], row["usual_weight"]
    if normal is None:
        return [
            f"This is {against(value, usual)} the usual pre-dialysis weight of {usual:.1f} kg.",
            "With no recent BCM measurement, it rests on the lowest usual weight of the last six months.",
        ]
    reasons = [
        f"This is {against(value, normal)} the BCM's normohydration weight of {normal:.1f} kg, "
        f"measured on {day(row['normal_at'])}."
    ]
    if row["weighed_at"].date() > row["normal_at"].date():
        reasons.append(
            f"The latest pre-dialysis weight is {against(row['weight'], row['bcm_weight'])} that day's. "
            "The difference is read as fluid."
        )
    return reasons
