"""Weights as they reach the record: now and then mistyped, or taken with the wheelchair."""

import numpy as np
import polars as pl

SCALE_ERROR_KG = 0.06
MISTYPED_SHARE = 0.005
WHEELCHAIR_SHARE = 0.003
WHEELCHAIR_KG = (11, 19)
# Whoever types a weight further than this from the real one, as a ratio, sees the slip and corrects it.
MAX_UNNOTICED_RATIO = 1.6


def weigh(true_kg: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """What the scale shows."""
    return rng.normal(true_kg, SCALE_ERROR_KG).round(1)


def draw_wheelchairs(count: int, rng: np.random.Generator) -> np.ndarray:
    """The weight of a wheelchair that nobody subtracted, which is nearly always 0."""
    return rng.uniform(*WHEELCHAIR_KG, count).round(1) * (rng.random(count) < WHEELCHAIR_SHARE)


def record_weights(
    scale_kg: np.ndarray, wheelchair_kg: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, pl.Series]:
    """The weights as written down, and the error in each: "wheelchair", "mistyped" or null."""
    in_wheelchair = wheelchair_kg > 0
    mistyped = ~in_wheelchair & (rng.random(len(scale_kg)) < MISTYPED_SHARE)
    recorded = np.where(mistyped, _mistype(scale_kg, rng), scale_kg + wheelchair_kg).round(1)

    error = (
        pl.when(pl.Series(in_wheelchair))
        .then(pl.lit("wheelchair"))
        .when(pl.Series(mistyped))
        .then(pl.lit("mistyped"))
    )
    return recorded, pl.select(error).to_series()


def with_wrong_weights(sessions: pl.DataFrame, rng: np.random.Generator) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The sessions as charted, and row for row what the scale showed and which weights are wrong.

    The error is in the record alone: staff set the goal from the patient's real weight.
    """
    before = draw_wheelchairs(len(sessions), rng)
    # Half of the time the wheelchair is forgotten on the way out too, and the weight lost looks right.
    wheelchairs = {"pre": before, "post": before * (rng.random(len(sessions)) < 0.5)}

    charted: dict[str, np.ndarray] = {}
    truth: dict[str, pl.Series] = {}
    for when, wheelchair_kg in wheelchairs.items():
        column = f"{when}_weight_kg"
        charted[column], error = record_weights(sessions[column].to_numpy(), wheelchair_kg, rng)
        truth |= {f"true_{column}": sessions[column], f"{when}_weight_error": error}
    return sessions.with_columns(**charted), pl.DataFrame(truth)


def _mistype(kg: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Swap the tens and the units, or miss a key in either: 67.4 becomes 76.4, 57.4 or 64.4."""
    tens, units = kg // 10 % 10, kg // 1 % 10
    direction = rng.choice([-1, 1], len(kg))
    keypad_neighbour = np.where(units >= 4, -3, 3)
    slip = np.choose(rng.integers(0, 3, len(kg)), [9 * (units - tens), 10 * direction, keypad_neighbour])

    ratio = (kg + slip) / kg
    unnoticed = (slip != 0) & (ratio < MAX_UNNOTICED_RATIO) & (ratio > 1 / MAX_UNNOTICED_RATIO)
    return kg + np.where(unnoticed, slip, keypad_neighbour)
