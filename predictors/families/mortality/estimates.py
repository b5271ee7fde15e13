"""One patient's prognosis: risks with intervals and what drives them, or the reason that there is none."""

from datetime import date

import polars as pl

from predictors import clock
from predictors.dialysis.age import ADULT_AGE
from predictors.families.mortality import explanations
from predictors.families.mortality.guards import Row, first_to_refuse
from predictors.families.mortality.models import Prognosis
from predictors.family import Model
from predictors.history import History
from predictors.prognosis.cohort import features, with_care
from predictors.prognosis.factors import FACTORS, LABS, PUBLISHED_HIGH_RISK, PUBLISHED_RISKS, RISK_GROUPS
from predictors.reporting.details import MortalityDetails, PublishedCount
from predictors.reporting.estimate import Estimate, Input, Quantity
from predictors.reporting.wording import day


def estimate(model: Model | None, history: History, prediction_times: pl.DataFrame) -> list[Estimate]:
    rows = with_care(history, features(history, prediction_times))
    if model is None:
        return [_without_a_model(row) for row in clock.local_rows(rows, history.time_zone)]
    assert isinstance(model, Prognosis)

    forecast = model.forecast
    codes = ["years_on_dialysis", "age", *forecast.factors]
    refusing = first_to_refuse(model, rows)

    risks = forecast.risks_with_intervals(rows, model.horizons).tolist()
    years_left = (model.latest_served - forecast.clock(rows)).tolist()
    simple = model.simple_forecast
    by_simple_rule = simple.risks(rows, model.horizons[:1])[:, 0].tolist() if simple else [None] * len(rows)
    groups = model.group(forecast.log_ratio(rows))
    drivers = explanations.drivers(model, rows)

    estimates = []
    for number, row in enumerate(clock.local_rows(rows, history.time_zone)):
        inputs, details = _inputs(row, codes), _details(row)

        refusal = _not_under_care(row)
        if not refusal and (guard := refusing[number]):
            refusal = guard.reason(row)
        if refusal:
            estimates.append(
                Estimate(row["patient_id"], row["at"], refusal=refusal, inputs=inputs, details=details)
            )
            continue

        values = {}
        for years, (value, low, high) in zip(model.horizons, risks[number], strict=True):
            if years <= years_left[number]:
                values[f"risk_{years}y"] = Quantity(f"{years}-year risk of death", value, "%", low, high)

        details["assumed"] = [code for code in codes if row[code] is None]
        reasons = list(details.get("cautions", []))
        # A child's risk is their age band's, and the groups and typical values are adults'.
        if model.ranks_patients and row["age"] >= ADULT_AGE:
            details["risk_group"] = RISK_GROUPS[groups[number]]
            details["drivers"] = drivers[number]
            reasons += explanations.reasons(row, details["drivers"])

        estimates.append(
            Estimate(
                row["patient_id"],
                row["at"],
                values,
                baseline=by_simple_rule[number],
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
    present = [code for code, found in published["factors"].items() if found]
    reasons = [*details["cautions"], *(FACTORS[code].level(PUBLISHED_RISKS[code]) for code in present)]

    values = {"published_count": Quantity(label, published["count"], f"of {len(PUBLISHED_RISKS)}")}
    return Estimate(row["patient_id"], row["at"], values, inputs=inputs, reasons=reasons, details=details)


def _details(row: Row) -> MortalityDetails:
    details = MortalityDetails(derived=[code for code in LABS if row.get(f"{code}_derived")])
    if row["age"] >= ADULT_AGE and not _not_under_care(row):
        details["published"] = _published_count(row)
        details["cautions"] = explanations.cautions(row)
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
