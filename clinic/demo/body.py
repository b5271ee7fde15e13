"""Lean and fat tissue, whose change moves the true dry weight."""

from dataclasses import dataclass

import numpy as np

from clinic.demo.clock import YEAR_DAYS
from clinic.demo.cohort import Cohort
from clinic.demo.episodes import Episodes

CHILD_GROWTH_A_YEAR = 0.08
# Illness wastes muscle before fat.
LEAN_SHARE_OF_HOSPITAL_LOSS = 0.7


@dataclass(frozen=True)
class Body:
    """Normally hydrated tissue, as a grid of current patients by days."""

    lean_kg: np.ndarray
    adipose_kg: np.ndarray

    @property
    def dry_weight_kg(self) -> np.ndarray:
        """The weight at which overhydration is nil: the normohydration weight."""
        return self.lean_kg + self.adipose_kg


def draw_body(cohort: Cohort, episodes: Episodes, rng: np.random.Generator) -> Body:
    bmi = cohort.weight_kg / (cohort.height_cm / 100) ** 2
    lean_share = 0.63 - 0.09 * cohort.female - 0.016 * (bmi - 23) - 0.03 * cohort.frailty
    lean_share = (lean_share + rng.normal(0, 0.04, len(cohort))).clip(0.32, 0.78)[cohort.current, None]

    trend = np.where(cohort.child, CHILD_GROWTH_A_YEAR, -0.01 * cohort.frailty)[cohort.current, None]
    change = trend * episodes.days / YEAR_DAYS + episodes.tissue_change()
    weight = cohort.weight_kg[cohort.current, None] * np.exp(change)
    patients, days = weight.shape
    lean = weight * lean_share * np.exp(0.02 * _drift(patients, days, rng))
    adipose = weight * (1 - lean_share) * np.exp(0.06 * _drift(patients, days, rng))

    lost = weight * episodes.tissue_lost_in_hospital()
    return Body(
        lean_kg=lean * np.exp(-LEAN_SHARE_OF_HOSPITAL_LOSS * lost / lean),
        adipose_kg=adipose * np.exp(-(1 - LEAN_SHARE_OF_HOSPITAL_LOSS) * lost / adipose),
    )


def _drift(patients: int, days: int, rng: np.random.Generator) -> np.ndarray:
    """A smooth wander of unit variance for each patient, turning over weeks and months."""
    pace, level = rng.normal(size=(2, patients))
    path = np.empty((patients, days))
    for day in range(days):
        pace = 0.978 * pace + 0.208 * rng.normal(size=patients)
        path[:, day] = level = 0.9957 * level + 0.0107 * pace
    return path
