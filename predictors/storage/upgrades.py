"""How the objects in an older model file become today's.

A file holds each object's attributes by name. After renaming, adding or dropping a stored attribute, list a
step here under the class's `storable` name. It goes under a new format number, unless the latest format has
not been released yet. Steps hold literal values, because they describe the past and must not follow the code.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

# One object's attributes. The objects inside it have been upgraded already.
State = dict[str, Any]
Step = Callable[[State], None]


def rename(old: str, new: str) -> Step:
    def step(state: State) -> None:
        state[new] = state.pop(old)

    return step


def add(name: str, value_of: Callable[[State], object]) -> Step:
    def step(state: State) -> None:
        state[name] = value_of(state)

    return step


def unsafe(because: str, where: Callable[[State], bool] = lambda _: True) -> Step:
    """Mark a model that lacks what today's guards need. `because` completes "It cannot serve because …".

    List it under the outermost object's name. The file still opens, and `storage.why_unsafe` gives the reason.
    """

    def step(state: State) -> None:
        if where(state):
            state["unsafe_because"] = because

    return step


def _add_zero_slopes(state: State) -> None:
    """Give each of a simple rule's lines a second input, which counts for nothing."""
    state["lines"] = {name: np.append(line, 0.0) for name, line in state["lines"].items()}


# For each format, the steps that lead to it from the one before.
UPGRADES: dict[int, dict[str, list[Step]]] = {
    2: {
        "calibrated_booster": [
            add("classes_", lambda _: np.array([False, True])),
            add("n_features_in_", lambda state: state["booster_"].num_features()),
        ],
        "signed_logistic": [
            add("classes_", lambda _: np.array([False, True])),
            add("n_features_in_", lambda state: len(state["coefficients_"]) - 1),
        ],
        "window-cnn": [
            add("n_channels", lambda _: 1),
            add("n_constants", lambda _: 0),
            add("classes_", lambda _: np.array([0, 1])),
            # Every window in format 1 was 30 minutes long.
            add("n_features_in_", lambda state: 30 * state["shape_"][0] + state["shape_"][1]),
        ],
        # Format 1 was trained on each plan as it was last edited.
        "idh_pre.experience": [add("has_edited_goals", lambda _: True)],
        "idh_pre.recent_rate": [_add_zero_slopes],
        "idh_pre.risk_model": [add("simple_rule", lambda _: None)],
        "idh-live-baseline": [_add_zero_slopes, add("typical_fall", lambda _: 0.0)],
        "idh-live-networks": [add("held_rising", lambda _: False)],
        "idh-live": [
            add("is_monotone", lambda _: False),
            add("forecast", lambda _: None),
            add("simple_forecast", lambda _: None),
        ],
        "cox": [
            rename("hazard_", "cumulative_hazard_"),
            rename("hazard_drift_", "hazard_sensitivity_"),
            add("n_features_in_", lambda state: len(state["coef_"])),
        ],
        "mortality": [
            unsafe("it gives established patients the risk of a new starter, and ignores transplants"),
        ],
        "spread": [rename("typical", "typical_half_width")],
    },
}

FORMAT = max(UPGRADES)


def upgrade(name: str, state: State, file_format: int) -> State:
    """Today's attributes for the object stored under `name` in a file of that format."""
    upgraded = dict(state)
    for later_format in range(file_format + 1, FORMAT + 1):
        for step in UPGRADES[later_format].get(name, []):
            step(upgraded)
    return upgraded
