"""Named groups' survival and risk of death as charts, tables and a sentence, for reports and the explorer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from predictors.metrics.aalen_johansen import Incidence, aalen_johansen
from predictors.metrics.kaplan_meier import ChiSquare, Curve, kaplan_meier, log_rank
from predictors.numerics.arrays import Floats, Mask, thinned
from predictors.numerics.interval import Interval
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
    """Each group's Kaplan-Meier curve and cumulative incidence of death, with the log-rank test."""

    curves: dict[str, Curve]
    incidences: dict[str, Incidence]
    test: ChiSquare | None
    out_of_fold: bool

    @property
    def transplants(self) -> int:
        return sum(int(incidence.transplants.sum()) for incidence in self.incidences.values())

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
        surviving = "Surviving, if none were transplanted" if self.transplants else "Surviving"
        x, y = Axis("Years since entry"), Axis(surviving, (0, 1.02), percent=True)
        return Chart(title, x, y, series, note=self.verdict, key=key)

    def incidence_chart(self, title: str, key: str = "") -> Chart:
        series = []
        for name, found in self.incidences.items():
            years = found.times / DAYS_PER_YEAR
            steps = thinned(
                np.union1d(np.flatnonzero(self.curves[name].deaths), [len(years) - 1]), MAX_POINTS
            )
            risk, low, high = (np.append(0, y[steps]) for y in (found.risk, found.low, found.high))
            series.append(Series(name, np.append(0, years[steps]), risk, "steps", "", low, high, name))

        x, y = Axis("Years since entry"), Axis("Died on dialysis", (0, 1.02), percent=True)
        note = "The share who died before any transplant (Aalen-Johansen), with 95% bands."
        return Chart(title, x, y, series, note=note, key=key)

    def steps(self) -> Table:
        """Every step of every curve, in plain numbers for a spreadsheet. `censored` includes transplants."""
        rows, columns = [], {}
        for name, curve in self.curves.items():
            incidence = self.incidences[name]
            columns = {
                "days": curve.times,
                "at_risk": curve.at_risk,
                "deaths": curve.deaths,
                "censored": curve.censored,
                "survival": curve.survival,
                "low": curve.low,
                "high": curve.high,
                "transplants": incidence.transplants,
                "risk": incidence.risk,
                "risk_low": incidence.low,
                "risk_high": incidence.high,
            }
            for step in np.column_stack(list(columns.values())):
                rows.append([name, *(f"{value:.10g}" for value in step)])
        return Table("Curves", ["group", *columns], rows)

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
        rows = [
            [
                name,
                f"{curve.at_risk[0]:,}",
                f"{curve.deaths.sum():,}",
                *_at_horizons(curve.at),
                "not reached" if curve.median is None else f"{curve.median / DAYS_PER_YEAR:.1f} years",
            ]
            for name, curve in self.curves.items()
        ]
        columns = ["Group", "Patients", "Deaths", *(f"{years}-year survival" for years in HORIZONS), "Median"]
        note = "Kaplan-Meier estimates with 95% intervals."
        if self.transplants:
            note += " They suppose that the transplanted would have died on dialysis as often as the rest."
        return Table("Survival", columns, rows, note)

    def risks(self) -> Table:
        rows = [
            [
                name,
                f"{self.curves[name].at_risk[0]:,}",
                f"{self.curves[name].deaths.sum():,}",
                f"{incidence.transplants.sum():,}",
                *_at_horizons(incidence.at),
            ]
            for name, incidence in self.incidences.items()
        ]
        columns = [
            "Group",
            "Patients",
            "Deaths",
            "Transplants",
            *(f"{years}-year risk" for years in HORIZONS),
        ]
        note = "The share who died on dialysis, with 95% intervals. Transplant is a competing risk."
        return Table("Risk of death", columns, rows, note)


def _at_horizons(share_at: Callable[[float], Interval | None]) -> list[str]:
    shares = (share_at(np.floor(years * DAYS_PER_YEAR)) for years in HORIZONS)
    return [percent_with_interval(share) if share else "not followed" for share in shares]


def compare(
    days: Floats,
    died: Mask,
    transplanted: Mask,
    level: np.ndarray,
    names: Sequence[str],
    *,
    out_of_fold: bool = False,
) -> Comparison:
    """Compare the survival of named groups.

    `level` is each patient's place in `names`. Anyone with another level, such as NaN, is left out.
    """
    curves, incidences = {}, {}
    for place, name in enumerate(names):
        if (rows := level == place).any():
            curves[name] = kaplan_meier(days[rows], died[rows])
            incidences[name] = aalen_johansen(days[rows], died[rows], transplanted[rows])

    known = np.isin(level, range(len(names)))
    test = log_rank(days[known], died[known], level[known]) if curves else None
    return Comparison(curves, incidences, test, out_of_fold)
