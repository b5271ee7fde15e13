"""From a frame with gaps to a matrix that an estimator can take."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from predictors.storage import storable


def matrix(rows: pl.DataFrame, columns: Sequence[str]) -> np.ndarray:
    """The columns as floats of shape (rows, columns), with NaN for what is missing."""
    if not columns:
        return np.empty((len(rows), 0))
    return rows.select(pl.col(columns).cast(pl.Float64)).to_numpy()


def ranges(rows: pl.DataFrame, columns: Sequence[str]) -> dict[str, tuple[float, float]]:
    """The lowest and highest value of each column that has any."""
    recorded = {name: rows[name].drop_nulls().to_numpy() for name in columns}
    return {name: (float(seen.min()), float(seen.max())) for name, seen in recorded.items() if len(seen)}


@storable("preparation")
@dataclass(frozen=True)
class Preparation:
    """The columns that a training part can support, with its medians, means, SDs and ranges."""

    columns: list[str]
    # Why each other column was left out, for the report.
    left_out: dict[str, str]
    median: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray

    @classmethod
    def fit(cls, rows: pl.DataFrame, columns: Sequence[str], min_present: float = 0.5) -> Self:
        """Keep the columns that vary and are recorded in at least the share `min_present` of the rows."""
        offered = matrix(rows, columns)

        left_out = {}
        medians = {}
        for name, values in zip(columns, offered.T, strict=True):
            present = values[~np.isnan(values)]
            if not len(present):
                left_out[name] = "not recorded"
            elif len(present) < min_present * len(values):
                left_out[name] = "too seldom recorded"
            elif np.ptp(present) < 1e-9:
                left_out[name] = "constant"
            else:
                medians[name] = np.median(present)

        median = np.array(list(medians.values()))
        kept = offered[:, [name in medians for name in columns]]
        filled = np.where(np.isnan(kept), median, kept)

        return cls(
            columns=list(medians),
            left_out=left_out,
            median=median,
            mean=filled.mean(axis=0),
            scale=filled.std(axis=0),
            lowest=filled.min(axis=0),
            highest=filled.max(axis=0),
        )

    def imputed(self, rows: pl.DataFrame) -> np.ndarray:
        """The kept columns, with the training median in each gap."""
        values = matrix(rows, self.columns)
        return np.where(np.isnan(values), self.median, values)

    def standardised(self, rows: pl.DataFrame) -> np.ndarray:
        """The imputed columns, in training standard deviations from the training mean."""
        return (self.imputed(rows) - self.mean) / self.scale
