"""How well out-of-fold predictions rank patients and match what happened."""

import numpy as np
import polars as pl

from predictors.dialysis.age import ADULT_AGE
from predictors.estimators.cox import Cox, Design, proportional_hazards
from predictors.families.mortality.models import (
    FIRST_RISK,
    LOG_RATIO,
    SCORE,
    SIMPLE_RULE,
    Prognosis,
    outcomes,
)
from predictors.metrics.aalen_johansen import aalen_johansen
from predictors.metrics.concordance import Concordance
from predictors.metrics.survival import brier_and_auc, calibration
from predictors.numerics.arrays import Floats
from predictors.numerics.interval import Interval
from predictors.prognosis.cohort import endings, horizon_days
from predictors.prognosis.curves import HORIZONS, SHARED_FOLDS
from predictors.prognosis.factors import FACTORS
from predictors.reporting.report import Axis, Chart, Series, Table
from predictors.reporting.wording import p_value, percent_with_interval, with_interval

MIN_SUBGROUP_DEATHS = 5
SUBGROUPS = {
    "Female": pl.col("female") == 1,
    "Male": pl.col("female") == 0,
    "Sex not recorded": pl.col("female").is_null(),
    "Under 18": pl.col("age") < ADULT_AGE,
    "18 to 49": pl.col("age").is_between(ADULT_AGE, 50, closed="left"),
    "50 to 64": pl.col("age").is_between(50, 65, closed="left"),
    "65 to 74": pl.col("age").is_between(65, 75, closed="left"),
    "75 or over": pl.col("age") >= 75,
}


def held_out_c(rows: pl.DataFrame, predicted: Floats, baseline: Floats | None = None) -> Interval:
    """C, or its gain over a baseline, with an interval that allows for the folds' shared training."""
    against = None if baseline is None else baseline[:, SCORE]
    return Concordance(*outcomes(rows)).interval(predicted[:, SCORE], against, inflation=SHARED_FOLDS)


def _risk(predicted: Floats, years: int) -> Floats:
    return predicted[:, FIRST_RISK + HORIZONS.index(years)]


def metrics(rows: pl.DataFrame, predicted: Floats, horizons: list[int]) -> dict[str, float]:
    c_index = held_out_c(rows, predicted)
    found = {"c_index": c_index.value, "c_index_low": c_index.low, "c_index_high": c_index.high}
    for years in horizons:
        scores = brier_and_auc(*endings(rows), _risk(predicted, years), horizon_days(years))
        found[f"brier_{years}y"], found[f"auc_{years}y"] = scores
    return found


def calibration_chart(rows: pl.DataFrame, predicted: Floats, horizons: list[int]) -> Chart:
    days, died, transplanted = endings(rows)
    bins = int(np.clip(died.sum() // 25, 3, 10))

    series = []
    for years in horizons:
        expected, seen, low, high = calibration(
            days, died, transplanted, _risk(predicted, years), horizon_days(years), bins
        ).T
        series.append(Series(f"{years}-year risk", expected, seen, low=low, high=high))
    top = max(np.max(np.r_[one.x, one.high], initial=0) for one in series)
    series.append(Series("Perfect", [0, top], [0, top], "line", "baseline"))

    note = f"Held-out patients at entry, in {bins} groups of predicted risk, with 95% intervals."
    slope = Cox().fit(predicted[:, [LOG_RATIO]], days, died)
    if not np.isnan(slope.hazard_ratios()[0, 0]):
        figure = Interval.wald(slope.coef_[0], slope.standard_errors[0])
        note += f" Calibration slope {with_interval(figure)}."
        note += " A slope under 1 means that risks are too extreme."

    x, y = Axis("Predicted risk", percent=True), Axis("Observed risk", percent=True)
    return Chart("Calibration", x, y, series, note=note, key="calibration")


def subgroups(rows: pl.DataFrame, predicted: Floats, baseline: Floats, years: int) -> Table:
    lines = []
    for name, condition in SUBGROUPS.items():
        inside = rows.select(condition.fill_null(False)).to_series().to_numpy()
        if not inside.any():
            continue
        members = rows.filter(inside)
        days, died, transplanted = endings(members)
        scores = ["too few deaths"] * 2
        if died.sum() >= MIN_SUBGROUP_DEATHS:
            scores = [with_interval(held_out_c(members, values[inside])) for values in (predicted, baseline)]
        dead = aalen_johansen(days, died, transplanted).at(horizon_days(years))
        seen = percent_with_interval(dead) if dead else "not followed"
        expected = f"{_risk(predicted, years)[inside].mean():.0%}"
        lines.append([name, f"{len(members):,}", f"{died.sum():,}", *scores, expected, seen])
    columns = [
        "Group",
        "Patients",
        "Deaths",
        "Held-out C",
        SIMPLE_RULE,
        f"Predicted {years}-year risk",
        "Observed",
    ]
    return Table("By sex and age group", columns, lines, key="subgroups")


def hazards_check(model: Prognosis, rows: pl.DataFrame) -> Table | str:
    if not model.factors:
        return "The model has no factors, so there are no hazards to check."
    each, overall = proportional_hazards(Design(model.inputs(rows), *outcomes(rows)))
    tests = {FACTORS[code].label: test for code, test in zip(model.factors, each, strict=True) if test}
    lines = [
        [name, f"{test.statistic:.2f}", str(test.df), p_value(test.p)]
        for name, test in (tests | {"All together": overall}).items()
    ]
    note = "Grambsch and Therneau's test of whether an effect changes with follow-up. " + (
        "Some do, so each hazard ratio is an average over time: check the calibration at each horizon."
        if overall.p < 0.05
        else "Taken together, there is no evidence that any does."
    )
    return Table("Proportional hazards", ["Factor", "χ²", "df", "p"], lines, note, "proportional_hazards")
