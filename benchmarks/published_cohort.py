"""Simulated cohorts whose true hazard ratios are those of the mortality paper's fully adjusted model."""

from datetime import date

import numpy as np
import polars as pl
from numpy.typing import NDArray

from predictors.history import History
from predictors.prognosis.factors import FACTORS, LABS

ENTRY = date(2009, 1, 1)

# Yang et al. (2022): each flag's prevalence (Table 2) and its hazard ratio (Table 4), in the tables' order.
PREVALENCE = np.array([50, 35, 55, 26, 50, 57, 49, 49, 50, 46, 48, 50, 50, 44, 95, 53]) / 100
HAZARD_RATIOS = np.array([119, 198, 95, 164, 66, 62, 112, 61, 73, 90, 100, 112, 99, 61, 110, 198]) / 100


def true_hazard(flags: NDArray, ratios: NDArray = HAZARD_RATIOS) -> NDArray:
    """Deaths a day."""
    return 1.2e-4 * np.exp((flags - PREVALENCE[: len(ratios)]) @ np.log(ratios))


def published_cohort(
    seed: int, patients: int = 829, ratios: NDArray = HAZARD_RATIOS
) -> tuple[NDArray, NDArray, NDArray]:
    """Independent flags, whole days of follow-up to five years, and deaths in about 24%, as in the paper."""
    rng = np.random.default_rng(seed)
    flags = (rng.random((patients, len(ratios))) < PREVALENCE[: len(ratios)]).astype(float)
    days = np.ceil(rng.exponential(1 / true_hazard(flags, ratios)))
    return flags, np.minimum(days, 1826), days <= 1826


def published_history(seed: int, patients: int = 829, ratios: NDArray = HAZARD_RATIOS) -> History:
    """That cohort as records. Each value lies up to a fifth above or below its cut, as its flag says."""
    flags, days, died = published_cohort(seed, patients, ratios)
    apart = np.random.default_rng([seed, 1]).uniform(0.01, 0.2, flags.shape)
    values = [factor.cut for factor in FACTORS.values()] * (1 + (2 * flags - 1) * apart)
    rows = pl.DataFrame(values, schema=list(FACTORS)).with_columns(
        patient_id=pl.format("C{}", pl.int_range(patients)), days=days, died=died
    )

    def after_entry(days: pl.Expr) -> pl.Expr:
        return pl.lit(ENTRY) + pl.duration(days=days.cast(pl.Int64))

    people = rows.with_columns(
        birth_date=after_entry(-365.25 * pl.col("age")),
        first_dialysis_date=after_entry(-365.25 * pl.col("years_on_dialysis")),
        sex=pl.when(pl.col("female") > 0.5).then(pl.lit("F")).otherwise(pl.lit("M")),
        diabetes=pl.col("diabetes") > 0.5,
    )
    labs = rows.unpivot(LABS, index="patient_id", variable_name="test").with_columns(sampled_at=ENTRY)
    outcome = pl.when("died").then(pl.lit("death")).otherwise(pl.lit("last_contact"))
    outcomes = rows.with_columns(date=after_entry(pl.col("days")), outcome=outcome)
    return History.of({"patients": people, "labs": labs, "outcomes": outcomes})
