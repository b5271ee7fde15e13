"""What goes with a patient's risk, in words that never make an abnormal result sound reassuring."""

import numpy as np
import polars as pl

from predictors.estimators.preparation import matrix
from predictors.families.mortality.forecast import FIRST_FACTOR
from predictors.families.mortality.guards import Row
from predictors.families.mortality.models import ESTABLISHED_YEARS, Prognosis
from predictors.prognosis.factors import FACTORS
from predictors.prognosis.lab_ranges import LAB_RANGES
from predictors.reporting.details import Driver

# A smaller change in hazard than this is not worth naming as a reason.
NOTABLE = np.log(1.1)
MAX_REASONS = 4


def drivers(model: Prognosis, rows: pl.DataFrame) -> list[list[Driver]]:
    """For each adult, each factor's hazard ratio against the typical patient, largest effect first."""
    forecast, death = model.forecast, model.forecast.death
    typical = {
        "years_on_dialysis": max(forecast.years_before_records, ESTABLISHED_YEARS),
        "age": float(death.mean[0]),
    }
    for code, median in zip(forecast.factors, forecast.preparation.median, strict=True):
        typical[code] = FACTORS[code].value(median)
    typical_x = forecast.design(pl.DataFrame([typical]))

    # Time on dialysis acts through the hazard of the coming year.
    clock = np.append(forecast.clock(rows), typical["years_on_dialysis"])
    coming_year = np.log(death.by_period(typical_x.repeat(len(clock), axis=0), clock, 1).sum(axis=1))
    by_column = (forecast.design(rows) - typical_x) * death.coef
    effects = np.column_stack(
        [coming_year[:-1] - coming_year[-1], by_column[:, 0], by_column[:, FIRST_FACTOR:]]
    )

    codes = list(typical)
    # A factor that was not recorded is masked, which lists as None.
    ratios = np.ma.masked_array(np.exp(effects), np.isnan(matrix(rows, codes))).tolist()
    orders = np.argsort(-np.abs(effects), kind="stable").tolist()
    return [
        [Driver(code=codes[column], typical=typical[codes[column]], ratio=ratio[column]) for column in order]
        for ratio, order in zip(ratios, orders, strict=True)
    ]


def cautions(row: Row) -> list[str]:
    """A sentence for each extreme result, whether or not the model uses that test."""
    found = []
    for code, limits in LAB_RANGES.items():
        if row[code] is None:
            continue

        # Judged as it is shown, so that two results that read the same are treated the same.
        factor = FACTORS[code]
        if side := limits.extreme_side(round(row[code], factor.variable.decimals)):
            result = f"{factor.label} {factor.show(row[code])}"
            found.append(
                f"{result} is far {side} the usual range. It may add risk that no figure here shows."
            )
    return found


def reasons(row: Row, drivers: list[Driver]) -> list[str]:
    """The largest effects. An extreme result has its caution, and an abnormal one is never good news."""
    found = []
    for driver in drivers[:MAX_REASONS]:
        factor, value, ratio = FACTORS[driver["code"]], row[driver["code"]], driver["ratio"] or 1
        if abs(np.log(ratio)) < NOTABLE:
            continue
        if (limits := LAB_RANGES.get(factor.code)) and (
            limits.extreme_side(value) or (ratio < 1 and not limits.is_usual(value))
        ):
            continue

        shown, typical = factor.show(value), factor.show(driver["typical"])
        subject = shown if factor.names else f"{factor.label} {shown}"
        against = typical.lower() if factor.names else f"the typical {typical}"
        found.append(f"{subject}: associated with {'higher' if ratio > 1 else 'lower'} risk than {against}.")
    return found
