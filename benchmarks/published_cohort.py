"""Simulated cohorts whose true hazard ratios are those of the mortality paper's fully adjusted model."""

import numpy as np
from numpy.typing import NDArray

# Yang et al. (2022): each flag's prevalence (Table 2) and its hazard ratio (Table 4), in the tables' order.
PREVALENCE = np.array([50, 35, 55, 26, 50, 57, 49, 49, 50, 46, 48, 50, 50, 44, 95, 53]) / 100
HAZARD_RATIOS = np.array([119, 198, 95, 164, 66, 62, 112, 61, 73, 90, 100, 112, 99, 61, 110, 198]) / 100


def published_cohort(
    seed: int, patients: int = 829, ratios: NDArray = HAZARD_RATIOS
) -> tuple[NDArray, NDArray, NDArray]:
    """Independent flags, whole days of follow-up to five years, and deaths in about 24%, as in the paper."""
    rng = np.random.default_rng(seed)
    flags = (rng.random((patients, len(ratios))) < PREVALENCE[: len(ratios)]).astype(float)
    hazard = 1.3e-4 * np.exp((flags - PREVALENCE[: len(ratios)]) @ np.log(ratios))
    days = np.ceil(rng.exponential(1 / hazard))
    return flags, np.minimum(days, 1826), days <= 1826
