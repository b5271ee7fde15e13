"""Ways to hold rows out. Each keeps a day, or a patient, wholly on one side."""

import numpy as np
import polars as pl

from predictors.numerics.arrays import Split


def take(rows: pl.DataFrame, numbers: np.ndarray) -> pl.DataFrame:
    """One side of a split. Splits by time give unbroken runs, which need no copy."""
    if len(numbers) and (np.diff(numbers) == 1).all():
        return rows.slice(int(numbers[0]), len(numbers))
    return rows[numbers]


def latest_share(days: pl.Series, share: float = 0.2, *, of_rows: bool = False) -> list[Split]:
    """Hold out the latest share of the distinct days or, `of_rows`, the days that hold that share of rows."""
    rank = days.rank("dense").to_numpy().astype(int) - 1
    count = rank.max() + 1
    first_held = np.quantile(rank, 1 - share, method="higher") if of_rows else count - round(count * share)
    held = rank >= np.clip(first_held, 1, max(1, count - 1))
    return [(np.flatnonzero(~held), np.flatnonzero(held))]


def forward_folds(days: pl.Series, folds: int) -> list[Split]:
    """Cut the days into runs, and test each run but the first on what came before it."""
    rank = days.rank("dense").to_numpy().astype(int) - 1
    runs = min(folds + 1, rank.max() + 1)
    run = rank * runs // (rank.max() + 1)
    return [(np.flatnonzero(run < number), np.flatnonzero(run == number)) for number in range(1, runs)]


def patient_folds(
    patients: pl.Series, folds: int, seed: int, strata: np.ndarray | None = None
) -> list[Split]:
    """Deal patients into folds at random, evenly within `strata` (read from each patient's first row)."""
    _, first_row, patient = np.unique(
        patients.rank("dense").to_numpy(), return_index=True, return_inverse=True
    )
    order = np.random.default_rng(seed).permutation(len(first_row))
    if strata is not None:
        order = order[np.argsort(strata[first_row][order], kind="stable")]
    folds = min(folds, len(order))
    fold = (np.argsort(order) % folds)[patient]
    return [(np.flatnonzero(fold != number), np.flatnonzero(fold == number)) for number in range(folds)]
