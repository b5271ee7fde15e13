"""What a new session starts from, before staff change anything."""

from clinic.models import Session
from clinic.records.kind import Value
from predictors.schema.kinds import PRESCRIPTION

# A machine takes its goal in steps of this many mL.
GOAL_STEP_ML = 10


def carried_over(last: Session | None) -> dict[str, Value]:
    """The duration and prescription that a session takes from the one before it."""
    if last is None:
        return {}

    values = {code: getattr(last, code) for code in ("planned_minutes", *PRESCRIPTION)}
    return {code: value for code, value in values.items() if value not in (None, "")}


def goal_to_dry_weight(weight_kg: float, dry_weight_kg: float, washback_ml: float) -> float:
    """The goal in mL that leaves the patient at their dry weight, once the washback has been given."""
    millilitres = 1000 * (weight_kg - dry_weight_kg) + washback_ml
    return float(max(0, GOAL_STEP_ML * round(millilitres / GOAL_STEP_ML)))
