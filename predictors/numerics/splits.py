"""Ways to hold rows out. Each keeps a day, or a patient, wholly on one side."""

import numpy as np
import polars as pl

from predictors.numerics.arrays import Split


def take(rows: pl.DataFrame, numbers: np.ndarray) -> pl.DataFrame:
    """The rows on one side of a split. Splits by time give unbroken runs, which need no copy."""
    if len(numbers) and (np.diff(numbers) == 1).all():
        return rows.slice(int(numbers[0]), len(numbers))
    return rows[numbers]


def latest_share(days: pl.Series, share: float = 0.2, *, of_rows: bool = False) -> list[Split]:
    """Hold out the latest share of the distinct days or, `of_rows`, the days that hold that share of rows."""
    day = _day_numbers(days)
    n_days = day.max() + 1

    first_held = np.quantile(day, 1 - share, method="higher") if of_rows else n_days - round(n_days * share)

    # Each side keeps at least one day, where there are two.
    held = day >= np.clip(first_held, 1, max(1, n_days - 1))
    return [(np.flatnonzero(~held), np.flatnonzero(held))]


def forward_folds(days: pl.Series, folds: int) -> list[Split]:
    """Cut the days into runs, and test each run but the first on what came before it."""
    day = _day_numbers(days)
    n_days = day.max() + 1

    n_runs = min(folds + 1, n_days)
    run = day * n_runs // n_days
    return [(np.flatnonzero(run < number), np.flatnonzero(run == number)) for number in range(1, n_runs)]


def patient_folds(
    patients: pl.Series, folds: int, seed: int, strata: np.ndarray | None = None
) -> list[Split]:
    """Deal patients into folds at random, evenly within `strata` (read from each patient's first row)."""
    ranks = patients.rank("dense").to_numpy()
    _, first_row, patient = np.unique(ranks, return_index=True, return_inverse=True)

    dealing_order = np.random.default_rng(seed).permutation(len(first_row))
    if strata is not None:
        stratum = strata[first_row]
        dealing_order = dealing_order[np.argsort(stratum[dealing_order], kind="stable")]

    n_folds = min(folds, len(dealing_order))
    fold = (np.argsort(dealing_order) % n_folds)[patient]
    return [(np.flatnonzero(fold != number), np.flatnonzero(fold == number)) for number in range(n_folds)]


def _day_numbers(days: pl.Series) -> np.ndarray:
    """Each row's place among the distinct days, from 0."""
    return days.rank("dense").to_numpy().astype(int) - 1
