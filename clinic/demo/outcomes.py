"""How past patients left: death, a transplant or a transfer, whichever came first."""

import numpy as np
import polars as pl

from clinic.demo.clock import YEAR_DAYS, Clock
from clinic.demo.cohort import Cohort
from clinic.demo.hazards import Hazards

TRANSFERS_A_YEAR = 0.02


def draw_outcomes(
    cohort: Cohort, hazards: Hazards, clock: Clock, rng: np.random.Generator
) -> tuple[pl.DataFrame, np.ndarray]:
    """The past patients' outcomes, and a leaving day for everyone that holds for those patients only."""
    count = len(cohort)
    # Whoever remained moved to another unit 6 to 12 months ago, whatever their health.
    closure = (-rng.integers(185, 365, count) - cohort.admitted_day) / YEAR_DAYS
    with np.errstate(divide="ignore"):
        years_until = {
            "death": hazards.draw_years_to_death(cohort.years_on_dialysis, rng),
            "transplant": rng.exponential(size=count) / hazards.transplants_a_year,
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
