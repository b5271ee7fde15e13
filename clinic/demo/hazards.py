"""Each patient's true hazards of death and of transplant."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from clinic.demo.clock import YEAR_DAYS
from clinic.demo.cohort import Cohort
from clinic.demo.labs import ANALYTES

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


class UShape(NamedTuple):
    """Outside `low` to `high`, the log hazard rises by so much for each unit of the test."""

    low: float
    high: float
    rise_below: float
    rise_above: float


U_SHAPES = {
    "potassium": UShape(4.0, 5.3, 0.5, 0.4),
    "hemoglobin": UShape(9.0, 12.0, 0.1, 0.15),
    "phosphate": UShape(3.5, 6.0, 0.25, 0.1),
    "calcium": UShape(8.4, 10.0, 0.1, 0.4),
}

# For an average patient past their first year on dialysis.
DEATHS_A_YEAR = 0.1
# The Rio cohort's death rate in each period of time on dialysis, against its rate after the first year.
PERIOD_STARTS_YEARS = np.array([0, 0.25, 0.5, 1])
PERIOD_ENDS_YEARS = np.append(PERIOD_STARTS_YEARS[1:], np.inf)
PERIOD_HAZARD_RATIOS = np.array([3.6, 1.9, 1.4, 1])

# For a patient of 55 and of average frailty.
TRANSPLANTS_A_YEAR = 0.04
MAX_TRANSPLANT_AGE = 75


@dataclass(frozen=True)
class Hazards:
    """One element a patient. `log_hazard` is of death, against an average patient."""

    log_hazard: np.ndarray
    transplants_a_year: np.ndarray

    @property
    def deaths_a_year(self) -> np.ndarray:
        """A row a patient, and a column for each period of time on dialysis."""
        return DEATHS_A_YEAR * np.exp(self.log_hazard)[:, None] * PERIOD_HAZARD_RATIOS

    def draw_years_to_death(self, years_on_dialysis: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw a time within each period that lies ahead, and take the first that falls inside its own."""
        starts = np.maximum(PERIOD_STARTS_YEARS, years_on_dialysis[:, None])
        death = starts + rng.exponential(1 / self.deaths_a_year)
        return np.where(death < PERIOD_ENDS_YEARS, death, np.inf).min(axis=1) - years_on_dialysis

    def one_year_risk(self, years_on_dialysis: np.ndarray) -> np.ndarray:
        """The cumulative incidence of death within a year, with transplant as a competing risk."""
        now = years_on_dialysis[:, None]
        years = PERIOD_ENDS_YEARS.clip(now, now + 1) - PERIOD_STARTS_YEARS.clip(now, now + 1)
        leaving_a_year = self.deaths_a_year + self.transplants_a_year[:, None]

        exposure = leaving_a_year * years
        still_here = np.exp(exposure - exposure.cumsum(axis=1))
        leaves = still_here * -np.expm1(-exposure)
        return (leaves * self.deaths_a_year / leaving_a_year).sum(axis=1)

    def table(self, cohort: Cohort) -> pl.DataFrame:
        years_today = cohort.years_on_dialysis - cohort.admitted_day / YEAR_DAYS
        return pl.DataFrame(
            {
                "patient_id": cohort.patient_id,
                "true_log_hazard": self.log_hazard,
                "true_deaths_a_year": self.deaths_a_year[:, -1],
                "true_transplants_a_year": self.transplants_a_year,
                "true_risk_1y_at_admission": self.one_year_risk(cohort.years_on_dialysis),
                "true_risk_1y_today": np.where(cohort.current, self.one_year_risk(years_today), np.nan),
            },
            nan_to_null=True,
        )


def true_hazards(cohort: Cohort, levels: dict[str, np.ndarray]) -> Hazards:
    """The young and the fit are transplanted, so those who leave that way were the least likely to die."""
    fitness = -0.7 * cohort.frailty - 0.03 * (np.maximum(cohort.age, 30) - 55)
    transplants = TRANSPLANTS_A_YEAR * np.exp(fitness) * (cohort.age < MAX_TRANSPLANT_AGE)
    return Hazards(_log_hazard(cohort, levels), transplants)


def _log_hazard(cohort: Cohort, levels: dict[str, np.ndarray]) -> np.ndarray:
    scores = levels | {
        "age": (cohort.age - 60) / 12.5,
        "years_on_dialysis": (cohort.years_on_dialysis - 6.3) / 3.6,
    }
    total = np.log(DIABETES_HAZARD_RATIO) * (cohort.diabetes - 0.26)
    total += np.log(FEMALE_HAZARD_RATIO) * (cohort.female - 0.55)

    for test, shape in U_SHAPES.items():
        analyte = ANALYTES[test]
        usual = analyte.value_at(levels[test])
        total += shape.rise_below * np.maximum(shape.low - usual, 0)
        total += shape.rise_above * np.maximum(usual - shape.high, 0)
        # The paper's "higher is safer" ends where the upper arm begins.
        scores[test] = np.minimum(levels[test], analyte.score_of(shape.high))

    for name, ratio in HAZARD_RATIOS.items():
        total += np.log(ratio) / HALVES_APART * scores[name]
    return total
