"""How past patients left: death by the mortality paper's hazards, a transplant or a transfer."""

import numpy as np
import polars as pl

from clinic.demo.clock import YEAR_DAYS, Clock
from clinic.demo.cohort import Cohort

# Yang et al. (2022), Table 4, fully adjusted: at or above the cut-off against below it.
HAZARD_RATIOS = {
    "years_on_dialysis": 1.19,
    "age": 1.98,
    "hemoglobin": 0.66,
    "albumin": 0.62,
    "bun": 1.12,
    "creatinine": 0.61,
    "potassium": 0.73,
    "calcium": 0.90,
    "pth": 1.12,
    "ferritin": 0.99,
    "ktv": 0.61,
    "cardiothoracic_ratio": 1.98,
}
DIABETES_HAZARD_RATIO, FEMALE_HAZARD_RATIO = 1.64, 0.95
# The halves of a normal variable lie this many SDs apart, which turns each ratio into a smooth slope.
HALVES_APART = 1.6
# For an average patient. Above the paper's rate, so that a few hundred patients give enough deaths.
DEATHS_A_YEAR = 0.07
TRANSPLANTS_A_YEAR, TRANSFERS_A_YEAR = 0.04, 0.02


def log_hazard(cohort: Cohort, levels: dict[str, np.ndarray]) -> np.ndarray:
    """Against an average patient, at admission."""
    scores = levels | {
        "age": (cohort.age - 60) / 12.5,
        "years_on_dialysis": (cohort.years_on_dialysis - 6.3) / 3.6,
    }
    return (
        np.sum([np.log(ratio) / HALVES_APART * scores[name] for name, ratio in HAZARD_RATIOS.items()], axis=0)
        + np.log(DIABETES_HAZARD_RATIO) * (cohort.diabetes - 0.26)
        + np.log(FEMALE_HAZARD_RATIO) * (cohort.female - 0.55)
    )


def draw_outcomes(
    cohort: Cohort, risk: np.ndarray, clock: Clock, rng: np.random.Generator
) -> tuple[pl.DataFrame, np.ndarray]:
    """The past patients' outcomes, and a leaving day for everyone that holds for those patients only."""
    count = len(cohort)
    # Whoever remained moved to another unit 6 to 12 months ago, whatever their health.
    closure = (-rng.integers(185, 365, count) - cohort.admitted_day) / YEAR_DAYS
    years_until = {
        "death": rng.exponential(1 / (DEATHS_A_YEAR * np.exp(risk))),
        "transplant": np.where(cohort.age < 65, rng.exponential(1 / TRANSPLANTS_A_YEAR, count), np.inf),
        "transfer": np.minimum(rng.exponential(1 / TRANSFERS_A_YEAR, count), closure),
    }
    years = np.array(list(years_until.values()))
    leaving_day = cohort.admitted_day + np.ceil(years.min(axis=0) * YEAR_DAYS).astype(int)
    outcomes = pl.DataFrame(
        {
            "patient_id": cohort.patient_id,
            "date": clock.dates(leaving_day),
            "outcome": np.take(list(years_until), years.argmin(axis=0)),
        }
    )
    return outcomes.filter(~cohort.current), leaving_day
