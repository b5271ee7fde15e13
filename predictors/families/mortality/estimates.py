"""One patient's prognosis: risks with intervals and what drives them, or the reason that there is none."""

from datetime import date
from typing import Any

import numpy as np
import polars as pl

from predictors import clock
from predictors.dialysis.age import ADULT_AGE
from predictors.estimators.preparation import matrix
from predictors.families.mortality.models import GROUP, Prognosis, terms
from predictors.family import Model
from predictors.history import History
from predictors.numerics.arrays import Floats
from predictors.prognosis.cohort import features, horizon_days, with_care
from predictors.prognosis.factors import FACTORS, LABS, PUBLISHED_HIGH_RISK, PUBLISHED_RISKS, RISK_GROUPS
from predictors.reporting.details import Driver, MortalityDetails, PublishedCount
from predictors.reporting.estimate import Estimate, Input, Quantity
from predictors.reporting.wording import day

Row = dict[str, Any]

# How far past the training range an input may lie: years for age, and standard deviations for a lab.
AGE_MARGIN, LAB_MARGIN = 5, 1
# A smaller change in hazard than this is not worth naming as a reason.
NOTABLE = np.log(1.1)
MAX_REASONS = 4


def estimate(model: Model | None, history: History, prediction_times: pl.DataFrame) -> list[Estimate]:
    rows = with_care(history, features(history, prediction_times))
    if model is None:
        return [_without_a_model(row) for row in clock.local_rows(rows, history.time_zone)]
    assert isinstance(model, Prognosis)

    design, preparation = model.inputs(rows), model.preparation
    missing = np.isnan(matrix(rows, model.factors))
    # Each missing factor adds the variance of its effect to the log hazard.
    added_variance = missing @ (model.cox.coef_ * preparation.scale) ** 2
    risks = {
        years: model.forecast.risk(design, horizon_days(years), added_variance) for years in model.horizons
    }
    by_age = model.by_age.risk(rows.select("age").to_numpy(), horizon_days(model.horizons[0]))[:, 0]
    groups = model.predict(rows)[:, GROUP].astype(int)
    effects = (design - preparation.median) * model.forecast.coef_
    outside = _outside_training_range(model, rows)

    estimates = []
    for number, row in enumerate(clock.local_rows(rows, history.time_zone)):
        inputs, details = _inputs(row, model.factors), _details(row)
        if refusal := _not_under_care(row) or _unsupported(model, row, outside[number]):
            estimates.append(
                Estimate(row["patient_id"], row["at"], refusal=refusal, inputs=inputs, details=details)
            )
            continue

        values = {
            f"risk_{years}y": Quantity(
                f"{years}-year risk of death", float(risk[number, 0]), "%", *risk[number, 1:].tolist()
            )
            for years, risk in risks.items()
        }
        drivers = _drivers(model, row, effects[number])
        details["risk_group"] = RISK_GROUPS[groups[number]]
        details["drivers"] = drivers
        details["assumed"] = [code for code in model.factors if row[code] is None]

        reasons = _reasons(row, drivers)
        estimates.append(
            Estimate(
                row["patient_id"],
                row["at"],
                values,
                baseline=float(by_age[number]),
                inputs=inputs,
                reasons=reasons,
                details=details,
            )
        )
    return estimates


def _without_a_model(row: Row) -> Estimate:
    """The paper's count of risk factors, which needs no training."""
    refusal = _not_under_care(row)
    if not refusal and row["age"] < ADULT_AGE:
        refusal = "The published risk factors are for adults."
    inputs, details = _inputs(row, list(PUBLISHED_RISKS)), _details(row)
    if refusal:
        return Estimate(row["patient_id"], row["at"], refusal=refusal, inputs=inputs, details=details)

    published = details["published"]
    label = "Published risk factors, not validated locally"
    if published["missing"]:
        label += f" ({published['missing']} missing)"
    reasons = [
        FACTORS[code].level(PUBLISHED_RISKS[code]) for code, found in published["factors"].items() if found
    ]

    values = {"published_count": Quantity(label, published["count"], f"of {len(PUBLISHED_RISKS)}")}
    return Estimate(row["patient_id"], row["at"], values, inputs=inputs, reasons=reasons, details=details)


def _details(row: Row) -> MortalityDetails:
    details = MortalityDetails(derived=[code for code in LABS if row.get(f"{code}_derived")])
    if row["age"] >= ADULT_AGE and not _not_under_care(row):
        details["published"] = _published_count(row)
    return details


def _published_count(row: Row) -> PublishedCount:
    present = {
        code: None if row[code] is None else (row[code] >= FACTORS[code].cut) == above
        for code, above in PUBLISHED_RISKS.items()
    }
    answers = list(present.values())
    count, missing = answers.count(True), answers.count(None)

    could_tip = count < PUBLISHED_HIGH_RISK <= count + missing
    high_risk = None if could_tip else count >= PUBLISHED_HIGH_RISK
    return PublishedCount(factors=present, count=count, missing=missing, high_risk=high_risk)


def _inputs(row: Row, codes: list[str]) -> list[Input]:
    """The model's factors, then the rest of the published eight. A stale result keeps its date alone."""
    return [
        Input(code, FACTORS[code].label, row[code], FACTORS[code].variable.unit, _sampled(row, code))
        for code in dict.fromkeys([*codes, *PUBLISHED_RISKS])
    ]


def _sampled(row: Row, code: str) -> date | None:
    return row[f"{code}_at"].date() if row.get(f"{code}_at") else None


def _not_under_care(row: Row) -> str:
    if row["departure"]:
        return row["departure"]
    if row["not_begun"]:
        return "That time is before the patient's first dialysis."
    return f"Nothing has been recorded since {day(row['last_seen'])}." if row["lost"] else ""


def _outside_training_range(model: Prognosis, rows: pl.DataFrame) -> np.ndarray:
    preparation = model.preparation
    margin = [
        AGE_MARGIN / FACTORS[code].step if code == "age" else LAB_MARGIN * scale if code in LABS else np.inf
        for code, scale in zip(model.factors, preparation.scale, strict=True)
    ]
    values = matrix(terms(rows, model.cut), model.factors)
    return (values < preparation.lowest - margin) | (values > preparation.highest + margin)


def _unsupported(model: Prognosis, row: Row, outside: np.ndarray) -> str:
    if row["age"] < 0:
        return "That time is before the patient's birth."
    if row["age"] < ADULT_AGE and not model.covers_children:
        return "The model was trained on adults, and this patient is a child."

    labs = [code for code in model.factors if code in LABS]
    missing = [code for code in labs if row[code] is None]
    stale = [
        f"{FACTORS[code].label} ({day(sampled)})" for code in missing if (sampled := _sampled(row, code))
    ]
    if stale:
        return f"These results are too old to use: {', '.join(stale)}."
    if 2 * len(missing) > len(labs):
        return f"These results are needed and not recorded: {', '.join(FACTORS[code].label for code in missing)}."

    if beyond := [FACTORS[code] for code, out in zip(model.factors, outside, strict=True) if out]:
        named = ", ".join(f"{factor.label} {factor.show(row[factor.code])}" for factor in beyond)
        return f"Outside the range of the patients that the model was trained on: {named}."
    return ""


def _drivers(model: Prognosis, row: Row, effects: Floats) -> list[Driver]:
    """Each factor's hazard ratio against the cohort's median patient, largest effect first."""
    drivers = []
    for column in np.argsort(-np.abs(effects), kind="stable"):
        factor, median = FACTORS[model.factors[column]], float(model.preparation.median[column])
        typical = 2**median if factor.skewed else median * factor.step
        ratio = None if row[factor.code] is None else float(np.exp(effects[column]))
        drivers.append(Driver(code=factor.code, typical=typical, ratio=ratio))
    return drivers


def _reasons(row: Row, drivers: list[Driver]) -> list[str]:
    reasons = []
    for driver in drivers[:MAX_REASONS]:
        ratio = driver["ratio"] or 1
        if abs(np.log(ratio)) >= NOTABLE:
            factor, direction = FACTORS[driver["code"]], "higher" if ratio > 1 else "lower"
            value, typical = factor.show(row[factor.code]), factor.show(driver["typical"])
            subject = value if factor.names else f"{factor.label} {value}"
            against = typical.lower() if factor.names else f"the typical {typical}"
            reasons.append(f"{subject}: associated with {direction} risk than {against}.")
    return reasons
