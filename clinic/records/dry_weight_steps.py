"""Moves a dry weight in dated steps. Each step is an ordinary dry weight, which comes into force on its day."""

from datetime import date, timedelta
from math import ceil, copysign
from typing import NamedTuple

from django.db import transaction

from clinic.accounts.actors import Actor
from clinic.models import Patient
from clinic.records.kind import Value
from clinic.records.single import Invalid, add, correct, locked, remove
from predictors.schema.variables import VARIABLES

MAX_STEPS = 12
MIN_STEP_KG = 0.05
MAX_DAYS_AHEAD = VARIABLES["set_on"].max_days_ahead


class Steps(NamedTuple):
    target_kg: float
    # The last step is smaller, where this does not divide the distance.
    step_kg: float
    first_on: date
    days_apart: int
    reason: str


@transaction.atomic
def plan(patient: Patient, steps: Steps, actor: Actor) -> list[str]:
    """Put these steps in place of any that are planned. Returns what a person should confirm."""
    _, patient = locked(patient, actor)
    unit, today = patient.unit, patient.unit.today()
    current = patient.dry_weights.in_force(today).first()
    if current is None:
        raise Invalid(("", "Set a dry weight on the Fluid tab first."))

    dated = _dated(steps, current.dry_weight_kg, today)
    questions = []
    if cancel(patient, actor, "Replaced by other steps"):
        questions.append("These replace the steps that were planned.")
    if steps.first_on == today:
        questions.append(f"{dated[today]:g} kg comes into force now.")

    for day, kg in dated.items():
        values: dict[str, Value] = {"dry_weight_kg": kg, "reason": steps.reason}
        if day == current.set_on:
            saved = correct(current, values, actor, steps.reason)
        else:
            saved = add(
                "dry_weights", {"patient_id": patient.identifier, "set_on": day, **values}, actor, unit
            )
        questions += saved.questions
    return questions


@transaction.atomic
def cancel(patient: Patient, actor: Actor, reason: str) -> int:
    """Remove the steps that have yet to come into force, and say how many they were."""
    _, patient = locked(patient, actor)
    planned = list(patient.dry_weights.planned(patient.unit.today()))
    for step in planned:
        remove(step, actor, reason)
    return len(planned)


def _dated(steps: Steps, from_kg: float, today: date) -> dict[date, float]:
    distance_kg = round(steps.target_kg - from_kg, 3)
    if distance_kg == 0:
        raise Invalid(("target_kg", "This is the present dry weight."))
    if steps.step_kg < MIN_STEP_KG:
        raise Invalid(
            ("step_kg", f"A step is at least {MIN_STEP_KG:g} kg. The weight to reach gives its direction.")
        )
    if steps.first_on < today:
        raise Invalid(("first_on", "The first step cannot be in the past."))

    count = ceil(round(abs(distance_kg) / steps.step_kg, 6)) or 1
    if count > MAX_STEPS:
        raise Invalid(("step_kg", f"That would take more than {MAX_STEPS} steps from {from_kg:g} kg."))
    if (steps.first_on - today).days + (count - 1) * steps.days_apart > MAX_DAYS_AHEAD:
        raise Invalid(("days_apart", f"The last step must be within {MAX_DAYS_AHEAD} days."))

    step_kg = copysign(steps.step_kg, distance_kg)
    weights = [*(round(from_kg + number * step_kg, 3) for number in range(1, count)), steps.target_kg]
    return {steps.first_on + timedelta(days=place * steps.days_apart): kg for place, kg in enumerate(weights)}
