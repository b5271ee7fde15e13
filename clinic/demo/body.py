"""Lean and fat tissue, whose slow change moves the true dry weight."""

from dataclasses import dataclass

import numpy as np

from clinic.demo.clock import DAY, YEAR_DAYS, Clock
from clinic.demo.cohort import Cohort
from clinic.demo.schedule import Schedule

CHILD_GROWTH_A_YEAR = 0.08


@dataclass(frozen=True)
class Body:
    """Normally hydrated tissue at each session."""

    lean_kg: np.ndarray
    adipose_kg: np.ndarray

    @property
    def dry_weight_kg(self) -> np.ndarray:
        """The weight at which overhydration is nil."""
        return self.lean_kg + self.adipose_kg


def draw_body(cohort: Cohort, schedule: Schedule, clock: Clock, rng: np.random.Generator) -> Body:
    bmi = cohort.weight_kg / (cohort.height_cm / 100) ** 2
    lean_share = 0.63 - 0.09 * cohort.female - 0.016 * (bmi - 23) - 0.03 * cohort.frailty
    lean_share = (lean_share + rng.normal(0, 0.04, len(cohort))).clip(0.32, 0.78)

    patient = schedule.patient
    years = (schedule.start - clock.now) / DAY / YEAR_DAYS
    trend = np.where(cohort.child, CHILD_GROWTH_A_YEAR, -0.01 * cohort.frailty)
    weight = cohort.weight_kg[patient] * np.exp(trend[patient] * years)
    return Body(
        lean_kg=weight * lean_share[patient] * np.exp(0.02 * _drift(schedule, rng)),
        adipose_kg=weight * (1 - lean_share[patient]) * np.exp(0.06 * _drift(schedule, rng)),
    )


def _drift(schedule: Schedule, rng: np.random.Generator) -> np.ndarray:
    """A smooth wander of unit variance for each patient, turning over weeks and months."""
    shape = (schedule.patient.max() + 1, schedule.turn.max() + 1)
    pace, level = rng.normal(size=(2, shape[0]))
    path = np.empty(shape)
    for turn in range(shape[1]):
        pace = 0.95 * pace + 0.31 * rng.normal(size=shape[0])
        path[:, turn] = level = 0.99 * level + 0.025 * pace
    return path[schedule.patient, schedule.turn]
