"""The forecast of the next cuff systolic: a centre and a spread, which give the risk of passing any limit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from predictors.families.idh_live.forecast_corrections import NetworkCorrection, TreeCorrection
from predictors.families.idh_live.forecast_inputs import RISING, SLIDING, TODAY, USUAL, boundary
from predictors.families.idh_live.forecast_lines import Lines
from predictors.hypotension.definitions import FORECASTS
from predictors.storage import storable

INTERVAL = 0.9
# Errors follow Student's t, whose tails allow for a sudden drop. With these, its scale is also its mean size.
DEGREES_OF_FREEDOM = 4
# With fewer moments than this that follow earlier sessions, today's readings alone are used.
MIN_WITH_RECORD = 30

IS_START = pl.col("cuff_count") == 0
STAGES = {"start": IS_START, "later": ~IS_START}


@dataclass(frozen=True)
class NextSystolic:
    """A distribution of the next cuff systolic for each of some rows, in mmHg.

    Each half has a scale of its own, since a pressure that is giving way may drop much further than it rises.
    """

    centre: NDArray
    scale_below: NDArray
    scale_above: NDArray

    def interval(self) -> tuple[NDArray, NDArray]:
        scales = stdtrit(DEGREES_OF_FREEDOM, (1 + INTERVAL) / 2)
        return (self.centre - scales * self.scale_below).clip(min=0), self.centre + scales * self.scale_above

    def risks(self, rows: pl.DataFrame) -> NDArray:
        """A column for each of `FORECASTS`, against the rows' own limits."""
        limits = rows.select(boundary(name).alias(name) for name in FORECASTS).to_numpy().T
        return stdtr(DEGREES_OF_FREEDOM, (limits - self.centre) / self._scale_at(limits)).T

    def loss(self, observed: NDArray) -> float:
        """The mean negative log-likelihood, less a constant. A forecast must be close and calibrated to win."""
        scale = self._scale_at(observed)
        squared = ((observed - self.centre) / scale) ** 2
        tails = (DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(squared / DEGREES_OF_FREEDOM)
        return float(np.mean(np.log(scale) + tails))

    def _scale_at(self, systolic: NDArray) -> NDArray:
        return np.where(systolic < self.centre, self.scale_below, self.scale_above)


@storable("idh-live-forecast")
@dataclass(frozen=True)
class Forecast:
    """Lines for each stage, the session's start and its later readings, and perhaps a correction to them.

    As the latest systolic falls the centre never rises, and only the lower half widens, so no risk falls.
    """

    from_today: dict[str, Lines]
    # These take over for a patient who has earlier sessions.
    with_record: dict[str, Lines]
    correction: TreeCorrection | NetworkCorrection | None = None

    @classmethod
    def fit(cls, rows: pl.DataFrame, terms: Sequence[str]) -> Self:
        """Fit the lines, on moments that have a next reading."""
        todays_terms = [name for name in terms if name in RISING | TODAY | SLIDING]

        from_today, with_record = {}, {}
        for stage, belongs in STAGES.items():
            theirs = rows.filter(belongs) if rows.select(belongs.any()).item() else rows
            from_today[stage] = Lines.fit(theirs, todays_terms)

            known = theirs.filter(USUAL.is_not_null())
            if len(known) >= MIN_WITH_RECORD:
                with_record[stage] = Lines.fit(known, terms)
        return cls(from_today, with_record)

    def corrected(self, by: type[TreeCorrection | NetworkCorrection], rows: pl.DataFrame, seed: int) -> Self:
        centre, *misses = self._from_lines(rows).T
        miss = np.mean(misses, axis=0)
        return replace(self, correction=by.fit(rows, rows["next_sbp"].to_numpy() - centre, miss, seed))

    def predict(self, rows: pl.DataFrame) -> NextSystolic:
        centre, below, above = self._from_lines(rows).T
        if self.correction and len(rows):
            centre = centre + self.correction.predict(rows)
        return NextSystolic(centre, below, above)

    def _from_lines(self, rows: pl.DataFrame) -> NDArray:
        found = np.full((len(rows), 3), np.nan)
        has_record = rows.select(USUAL.is_not_null()).to_series().to_numpy()

        for stage, belongs in STAGES.items():
            in_stage = rows.select(belongs).to_series().to_numpy()
            known = in_stage & has_record & (stage in self.with_record)
            for lines, which in ((self.with_record, known), (self.from_today, in_stage & ~known)):
                if which.any():
                    found[which] = lines[stage].predict(rows.drop("^.*_window$").filter(which))
        return found
