"""Kaplan-Meier curves of named groups as a chart, tables and a sentence, for reports and the explorer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from predictors.metrics.kaplan_meier import ChiSquare, Curve, kaplan_meier, log_rank
from predictors.numerics.arrays import Floats, thinned
from predictors.reporting.report import Axis, Chart, Series, Table
from predictors.reporting.wording import SMALLEST_P, p_value, percent_with_interval
from predictors.timeline import DAYS_PER_YEAR

HORIZONS = (1, 2, 5)
# Folds are scored by models trained on each other, so each pair of folds counts twice. With nothing to
# find, that doubles the variance of an out-of-fold statistic.
SHARED_FOLDS = 2
# More steps or censor marks than this cannot be told apart on a screen.
MAX_POINTS = 300


@dataclass(frozen=True)
class Comparison:
    """Each group's survival curve, with the log-rank test between them."""

    curves: dict[str, Curve]
    test: ChiSquare | None
    out_of_fold: bool

    @property
    def p(self) -> float | None:
        if self.test is None:
            return None
        return ChiSquare(self.test.statistic / (SHARED_FOLDS if self.out_of_fold else 1), self.test.df).p

    @property
    def verdict(self) -> str:
        if len(self.curves) < 2:
            return ""
        if self.test is None or self.p is None:
            return "No log-rank test: it needs a death while two groups are at risk."
        p = f"p {p_value(self.p)}" if self.p < SMALLEST_P else f"p = {p_value(self.p)}"
        sentence = f"Log-rank χ² = {self.test.statistic:.1f} on {self.test.df} df, {p}."
        if self.out_of_fold:
            sentence += " The p-value uses half of χ², because the folds share training patients."
        return sentence

    def chart(self, title: str, key: str = "", *, censor_marks: bool = True) -> Chart:
        series = []
        for name, curve in self.curves.items():
            years = curve.times / DAYS_PER_YEAR
            steps = thinned(np.union1d(np.flatnonzero(curve.deaths), [len(years) - 1]), MAX_POINTS)
            survival, low, high = (np.append(1, y[steps]) for y in (curve.survival, curve.low, curve.high))
            series.append(Series(name, np.append(0, years[steps]), survival, "steps", "", low, high, name))
            if censor_marks:
                marks = thinned(np.flatnonzero(curve.censored), MAX_POINTS)
                series.append(
                    Series(f"{name}, censored", years[marks], curve.survival[marks], "ticks", group=name)
                )
        x, y = Axis("Years since entry"), Axis("Surviving", (0, 1.02), percent=True)
        return Chart(title, x, y, series, note=self.verdict, key=key)

    def steps(self) -> Table:
        """Every step of every curve, in plain numbers for a spreadsheet."""
        rows = [
            [name, *(f"{value:.10g}" for value in step)]
            for name, c in self.curves.items()
            for step in zip(c.times, c.at_risk, c.deaths, c.censored, c.survival, c.low, c.high, strict=True)
        ]
        return Table(
            "Curves", ["group", "days", "at_risk", "deaths", "censored", "survival", "low", "high"], rows
        )

    def at_risk(self) -> Table:
        longest = (max(curve.times[-1] for curve in self.curves.values()) + 1) / DAYS_PER_YEAR
        step = next(step for step in (0.25, 0.5, 1, 2, 5, 10, np.inf) if longest <= 8 * step)
        years = np.arange(0, longest, step)
        rows = [
            [name, *(f"{count:,}" for count in curve.at_risk_at(np.floor(years * DAYS_PER_YEAR)))]
            for name, curve in self.curves.items()
        ]
        return Table("Numbers at risk", ["Years since entry", *(f"{year:g}" for year in years)], rows)

    def summary(self) -> Table:
        def surviving(curve: Curve, years: int) -> str:
            found = curve.at(np.floor(years * DAYS_PER_YEAR))
            return percent_with_interval(found) if found else "not followed"

        rows = [
            [
                name,
                f"{curve.at_risk[0]:,}",
                f"{curve.deaths.sum():,}",
                *(surviving(curve, years) for years in HORIZONS),
                "not reached" if curve.median is None else f"{curve.median / DAYS_PER_YEAR:.1f} years",
            ]
            for name, curve in self.curves.items()
        ]
        columns = ["Group", "Patients", "Deaths", *(f"{years}-year survival" for years in HORIZONS), "Median"]
        return Table("Survival", columns, rows, "Kaplan-Meier estimates with 95% intervals.")


def compare(
    days: Floats, died: np.ndarray, level: np.ndarray, names: Sequence[str], *, out_of_fold: bool = False
) -> Comparison:
    """Compare the survival of named groups.

    `level` is each patient's place in `names`. Anyone with another level, such as NaN, is left out.
    """
    members = {name: level == place for place, name in enumerate(names)}
    known = np.any(list(members.values()), axis=0)
    curves = {name: kaplan_meier(days[rows], died[rows]) for name, rows in members.items() if rows.any()}
    test = log_rank(days[known], died[known], level[known]) if curves else None
    return Comparison(curves, test, out_of_fold)
