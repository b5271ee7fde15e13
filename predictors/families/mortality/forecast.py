"""The risk that serves: death on dialysis from today on, by time on dialysis, with transplant competing."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from predictors.dialysis.age import ADULT_AGE
from predictors.estimators.piecewise_hazard import PiecewiseHazard, cumulative_incidence
from predictors.estimators.preparation import Preparation, matrix
from predictors.numerics.arrays import Floats
from predictors.numerics.interval import Z_95
from predictors.prognosis.cohort import ADEQUACY, CHILD_BANDS, age_band, endings
from predictors.prognosis.factors import FACTORS
from predictors.prognosis.lab_ranges import LAB_RANGES
from predictors.storage import storable
from predictors.timeline import DAYS_PER_YEAR

# The columns of the design are age, a flag for each band of children, then the other factors.
FIRST_FACTOR = 1 + len(CHILD_BANDS)
# Prior SDs of log hazard ratios. That of a band of children is wide, so that their own deaths set it.
CHILD_BAND_SD = 3.0
TRANSPLANT_SD_A_YEAR_OF_AGE, TRANSPLANT_SD_A_UNIT_OF_SCORE = 0.05, 1.0
# In a cohort of nearly one age, a slope for one SD would be wild as a slope for a year.
MIN_AGE_SD = 5.0


@storable("mortality_forecast")
@dataclass(frozen=True)
class Forecast:
    # The factors other than age and time on dialysis, as adults had them, in each factor's steps.
    preparation: Preparation
    # Assumed where the date of first dialysis is missing.
    years_before_records: float
    death: PiecewiseHazard
    # By age and the score for death, since the young and the fit are chosen. None with no transplants.
    transplant: PiecewiseHazard | None
    # How far a patient's own log hazard lies from the fitted one, as a variance: see `with_own_variance`.
    own_variance: float = 0.0

    @classmethod
    def fit(cls, rows: pl.DataFrame, slopes: Mapping[str, float], shrinkage: float) -> Self:
        """Fit on age, time on dialysis and the factors in `slopes`, whose signs say which side is safer.

        A ridge penalty keeps about the share `shrinkage` of each effect.
        """
        days, died, transplanted = endings(rows)
        # Someone who dies on the day that they enter was at risk for part of it.
        years = np.maximum(days, 0.5) / DAYS_PER_YEAR

        codes = [code for code in slopes if code not in ("age", "years_on_dialysis")]
        adults = zip(codes, _adults_values(rows, codes).T, strict=True)
        terms = pl.DataFrame({"age": rows["age"]} | {code: FACTORS[code].term(v) for code, v in adults})
        preparation = Preparation.fit(terms, codes, min_present=0)

        earlier = (rows["years_on_dialysis"] - rows["years_on_record"]).drop_nulls().to_numpy()
        years_before_records = max(0.0, float(np.median(earlier))) if len(earlier) else 0.0
        clock = _clock(rows, years_before_records)

        x = _design(rows, preparation, np.array([slopes[code] for code in preparation.columns]))
        # A standardised coefficient has a variance of about 1 / deaths, which gives the prior that shrinks so.
        effect_sd = np.sqrt(shrinkage / max(1 - shrinkage, 1e-6) / died.sum())
        prior_sd = np.r_[
            effect_sd / max(x[:, 0].std(), MIN_AGE_SD),
            np.full(len(CHILD_BANDS), CHILD_BAND_SD),
            effect_sd / preparation.scale,
        ]
        death = PiecewiseHazard.fit(x, clock, years, died, prior_sd)

        transplant = None
        if transplanted.any():
            prior_sd = np.array([TRANSPLANT_SD_A_YEAR_OF_AGE, TRANSPLANT_SD_A_UNIT_OF_SCORE])
            transplant = PiecewiseHazard.fit(_fitness(death, x), clock, years, transplanted, prior_sd)

        return cls(preparation, years_before_records, death, transplant)

    def with_own_variance(self, full: "Forecast", rows: pl.DataFrame, labs: pl.DataFrame) -> Self:
        """Widen the intervals for what selection left out of the `full` model, and for the labs' scatter.

        One panel is only a sample of a patient's usual levels. Half the squared change between their
        successive results estimates the variance of that sample.
        """
        variance = float(np.var(full.log_ratio(rows) - self.log_ratio(rows)))

        results = labs.filter(pl.col("timing").ne_missing("post") | pl.col("test").is_in(ADEQUACY))
        for code, slope in zip(self.factors, self.death.coef[FIRST_FACTOR:], strict=True):
            series = results.filter(test=code).sort("patient_id", "sampled_at")
            is_repeat = ~series["patient_id"].is_first_distinct().to_numpy()[1:]
            changes = np.diff(FACTORS[code].term(series["value"].to_numpy()))[is_repeat]
            if len(changes):
                variance += slope**2 * np.mean(changes**2) / 2

        return replace(self, own_variance=float(variance))

    @property
    def factors(self) -> list[str]:
        return self.preparation.columns

    def clock(self, rows: pl.DataFrame) -> Floats:
        """Years on dialysis. With no date for its start, the years on record and the usual years before."""
        return _clock(rows, self.years_before_records)

    def design(self, rows: pl.DataFrame) -> Floats:
        return _design(rows, self.preparation, self.death.coef[FIRST_FACTOR:])

    def log_ratio(self, rows: pl.DataFrame) -> Floats:
        """Each patient's log hazard of death, against an average patient as long on dialysis."""
        return self.death.log_ratio(self.design(rows))

    def risks(self, rows: pl.DataFrame, horizons: list[int]) -> Floats:
        """The risk of death within each horizon, of shape (patients, horizons)."""
        x, clock = self.design(rows), self.clock(rows)
        return np.column_stack([cumulative_incidence(*self._hazards(x, clock, years)) for years in horizons])

    def risks_with_intervals(self, rows: pl.DataFrame, horizons: list[int]) -> Floats:
        """Each risk of death and the ends of its 95% interval, of shape (patients, horizons, 3)."""
        x, clock = self.design(rows), self.clock(rows)

        # Each missing factor adds the variance of its effect to the log hazard.
        missing = np.isnan(matrix(rows, self.factors))
        unknown = missing @ (self.death.coef[FIRST_FACTOR:] * self.preparation.scale) ** 2

        risks = np.empty((len(rows), len(horizons), 3))
        for column, years in enumerate(horizons):
            death, transplant = self._hazards(x, clock, years)
            variance = self.death.log_variance(x, death) + unknown + self.own_variance
            margin = np.exp(Z_95 * np.sqrt(variance))[:, None]
            for end, hazard in enumerate((death, death / margin, death * margin)):
                risks[:, column, end] = cumulative_incidence(hazard, transplant)
        return risks

    def _hazards(self, x: Floats, clock: Floats, years: int) -> tuple[Floats, Floats]:
        death = self.death.by_period(x, clock, years)
        if self.transplant is None:
            return death, np.zeros_like(death)
        return death, self.transplant.by_period(_fitness(self.death, x), clock, years)


def _clock(rows: pl.DataFrame, years_before_records: float) -> Floats:
    known = rows["years_on_dialysis"].to_numpy()
    return np.where(np.isnan(known), rows["years_on_record"].to_numpy() + years_before_records, known)


def _adults_values(rows: pl.DataFrame, codes: list[str]) -> Floats:
    """The factors, with a child's left blank: what adults' values mean says nothing of a child's."""
    is_adult = rows["age"].to_numpy() >= ADULT_AGE
    return np.where(is_adult[:, None], matrix(rows, codes), np.nan)


def _design(rows: pl.DataFrame, preparation: Preparation, slopes: Floats) -> Floats:
    """Gaps take the training median, and no lab earns credit beyond its usual range."""
    age = rows["age"].to_numpy()
    band = age_band(age)
    columns = [np.maximum(age, ADULT_AGE), *(band == number for number in range(len(CHILD_BANDS)))]

    recorded = _adults_values(rows, preparation.columns).T
    for code, given, median, slope in zip(
        preparation.columns, recorded, preparation.median, slopes, strict=True
    ):
        factor = FACTORS[code]
        typical = factor.value(median)
        values = np.where(np.isnan(given), typical, given)
        if code in LAB_RANGES:
            values = LAB_RANGES[code].counted_as(values, typical, higher_is_safer=slope < 0)
        columns.append(factor.term(values))

    return np.column_stack(columns)


def _fitness(death: PiecewiseHazard, x: Floats) -> Floats:
    return np.column_stack([x[:, 0], death.log_ratio(x)])
