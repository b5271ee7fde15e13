"""The linear part of the forecast: a ridge regression for its centre, and one for its spread on each side."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.optimize import lsq_linear

from predictors.families.idh_live.forecast_inputs import (
    RISING,
    SLIDING,
    STEADINESS,
    latest_systolic,
    term_values,
)
from predictors.storage import storable

# The ridge penalty, in rows: with few, the forecast stays near the latest systolic and a typical spread.
PENALTY = 15.0
# A patient's expected miss is held within these multiples of the typical one.
MISS_BOUNDS = (0.45, 2.5)
# In mmHg. No cuff repeats itself more closely.
MIN_MISS = 2.0


@storable("idh-live-line")
@dataclass(frozen=True)
class Line:
    """A ridge regression on some of the forecast's terms. An unknown value counts as its mean."""

    terms: list[str]
    means: NDArray
    slopes: NDArray
    intercept: float

    @classmethod
    def fit(
        cls, rows: pl.DataFrame, terms: Sequence[str], target: NDArray, least: Mapping[str, float]
    ) -> Self:
        """`least` is the lowest slope allowed, for the terms that have one."""
        intercept = float(target.mean())
        if not terms:
            return cls([], np.empty(0), np.empty(0), intercept)

        values = np.ma.masked_invalid(term_values(rows, terms))
        means = values.mean(axis=0).filled(0)
        centred = (values - means).filled(0)

        # The normal equations, as a square system, so that the bounded search does not grow with the rows.
        gram = centred.T @ centred + PENALTY * np.diag(centred.var(axis=0).clip(min=1))
        root = np.linalg.cholesky(gram)
        wanted = np.linalg.solve(root, centred.T @ (target - intercept))

        lowest = [least.get(name, -np.inf) for name in terms]
        slopes = lsq_linear(root.T, wanted, bounds=(lowest, np.inf), method="bvls").x
        return cls(list(terms), means, slopes, intercept)

    def predict(self, rows: pl.DataFrame) -> NDArray:
        return self.intercept + np.nan_to_num(term_values(rows, self.terms) - self.means) @ self.slopes


@storable("idh-live-lines")
@dataclass(frozen=True)
class Lines:
    """The change from the latest systolic to the next, and how far the next usually lands on either side."""

    change: Line
    miss_below: Line
    miss_above: Line

    @classmethod
    def fit(cls, rows: pl.DataFrame, terms: Sequence[str]) -> Self:
        change = rows["next_sbp"].to_numpy() - latest_systolic(rows)
        # The latest systolic is added back, so a slope of −1 on it is one of nought on the forecast.
        least = dict.fromkeys(RISING, 0.0) | {"latest": -1.0}
        line = Line.fit(rows, [name for name in terms if name not in STEADINESS | SLIDING], change, least)

        # The centre is a median, with half of the readings on each side.
        errors = change - line.predict(rows)
        median = float(np.median(errors))
        errors -= median

        def miss(side: NDArray, offered: Collection[str]) -> Line:
            used = [name for name in terms if name in offered]
            # A line misses the rows that it was fitted on by less than it will miss others.
            sizes = np.abs(errors[side]) * (1 + len(line.terms) / (len(rows) + PENALTY))
            return Line.fit(rows.filter(side), used, sizes, dict.fromkeys(used, 0.0))

        centred = replace(line, intercept=line.intercept + median)
        return cls(centred, miss(errors <= 0, STEADINESS | SLIDING), miss(errors >= 0, STEADINESS))

    def predict(self, rows: pl.DataFrame) -> NDArray:
        """Three columns, in mmHg: the centre, and the expected miss below it and above it."""
        centre = latest_systolic(rows) + self.change.predict(rows)
        misses = (
            line.predict(rows).clip(*np.multiply(MISS_BOUNDS, line.intercept)).clip(min=MIN_MISS)
            for line in (self.miss_below, self.miss_above)
        )
        return np.column_stack([centre, *misses])
