"""The prescribed dry weight, which follows the true one late, in small steps and with a bias."""

import numpy as np
import polars as pl

from clinic.demo.clock import DAY, Clock
from clinic.demo.cohort import Cohort

REVIEW_CHANCE = 0.1
# A prescription this many steps out shows at the bedside: it is reviewed sooner, and moved two steps.
OBVIOUS_STEPS = 3
MIN_DAYS_BETWEEN_CHANGES = 7
FIRST = "First assessment on record"
LOWERED = "Signs of overload; flesh weight lost"
RAISED = "Eating well; flesh weight gained"
RAISED_FOR_HYPOTENSION = "Repeated hypotension during sessions"


class Prescriber:
    """Keeps each patient's prescription as sessions pass, and a dated list of the changes."""

    def __init__(self, cohort: Cohort, rng: np.random.Generator) -> None:
        self.rng = rng
        # Clinical examination misjudges each patient in a way of their own, more often on the wet side.
        self.bias_kg = cohort.weight_kg * rng.normal(0.003, 0.012, len(cohort))
        self.step_kg = np.where(cohort.child, np.maximum(np.floor(cohort.weight_kg / 10) / 10, 0.1), 0.5)
        self.prescribed_kg = np.full(len(cohort), np.nan)
        self.set_at = np.zeros(len(cohort), int)
        self.recent_hypotension = np.zeros(len(cohort))
        self.changes: list[pl.DataFrame] = []

    def note(self, patient: np.ndarray, hypotension: np.ndarray) -> None:
        self.recent_hypotension[patient] = 0.8 * self.recent_hypotension[patient] + 0.2 * hypotension

    def review(
        self, patient: np.ndarray, at: np.ndarray, true_kg: np.ndarray, in_unit: np.ndarray
    ) -> np.ndarray:
        """The prescription for the sessions that start `at`, after any review that falls then."""
        before, step = self.prescribed_kg[patient], self.step_kg[patient]
        hypotension = self.recent_hypotension[patient]
        judged = self.bias_kg[patient] + true_kg * self.rng.normal(1 + 0.02 * hypotension, 0.004)
        first = np.isnan(before)
        gap = np.abs(judged - before)
        obvious = gap > OBVIOUS_STEPS * step

        review_chance = REVIEW_CHANCE + 0.3 * hypotension + 0.15 * obvious
        reviewed = in_unit & (self.rng.random(len(patient)) < review_chance)
        reviewed &= at - self.set_at[patient] >= MIN_DAYS_BETWEEN_CHANGES * DAY
        changed = first | (reviewed & (gap >= step))

        stepped = before + np.sign(judged - before) * step * np.where(obvious, 2, 1)
        after = np.where(first, judged, stepped).round(1)
        reason = np.select(
            [first, after < before, hypotension > 0.3], [FIRST, LOWERED, RAISED_FOR_HYPOTENSION], RAISED
        )

        self.prescribed_kg[patient[changed]], self.set_at[patient[changed]] = after[changed], at[changed]
        change = {"patient": patient, "at": at, "dry_weight_kg": after, "reason": reason}
        self.changes.append(pl.DataFrame({name: values[changed] for name, values in change.items()}))
        return self.prescribed_kg[patient]

    def table(self, cohort: Cohort, clock: Clock) -> pl.DataFrame:
        changes = pl.concat(self.changes).filter(pl.col("at") <= clock.now).sort("patient", "at")
        return changes.select(
            cohort.patient_id[changes["patient"]].alias("patient_id"),
            clock.local_dates(changes["at"].to_numpy()).alias("set_on"),
            "dry_weight_kg",
            "reason",
        )
