"""The goal that a weight calls for, before staff change it."""

from math import floor

from predictors.dialysis.ultrafiltration import Caps

# A machine takes its goal in steps of this many mL.
GOAL_STEP_ML = 10


def goal_to_dry_weight(weight_kg: float, dry_weight_kg: float, washback_ml: float) -> float:
    """The goal in mL that leaves the patient at their dry weight, once the washback has been given."""
    millilitres = 1000 * (weight_kg - dry_weight_kg) + washback_ml
    return float(max(0, GOAL_STEP_ML * round(millilitres / GOAL_STEP_ML)))


def held_to_caps(goal_ml: float, caps: Caps, dry_weight_kg: float, minutes: float) -> float:
    """The goal, or the largest that the patient's caps allow in that time."""
    allowed = [goal_ml]
    if caps.goal_ml is not None:
        allowed.append(caps.goal_ml)
    if caps.rate is not None:
        by_rate = caps.rate * dry_weight_kg * minutes / 60
        allowed.append(GOAL_STEP_ML * floor(round(by_rate / GOAL_STEP_ML, 6)))
    return float(min(allowed))
