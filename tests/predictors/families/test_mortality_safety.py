"""No confident wrong risk: extreme labs, time on dialysis, transplants, children and noise."""

from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest

from benchmarks.published_cohort import published_history
from clinic.demo.simulation import Size, simulate
from predictors.evaluation import train
from predictors.families import mortality
from predictors.family import Options
from predictors.history import History
from predictors.prognosis.factors import LABS
from predictors.prognosis.lab_ranges import LAB_RANGES
from predictors.reporting.json_values import as_json
from predictors.reporting.verdicts import approval
from predictors.schema.variables import LAB_TESTS
from validation.mortality import calibration_as_served

NOW = datetime(2026, 6, 10, 12, tzinfo=UTC)
TYPICAL = {
    "hemoglobin": 10.6, "albumin": 3.9, "bun": 69, "creatinine": 10.4, "potassium": 4.9, "calcium": 9.1,
    "phosphate": 4.8, "pth": 205, "ferritin": 410, "ktv": 1.65, "urr": 75, "cardiothoracic_ratio": 0.5,
}  # fmt: skip


@cache
def unit():
    return History.of(simulate(Size(4, 0, 1500, 7, 0, 0), seed=4, now=NOW).tables)


def fit(history):
    model = mortality.candidates(Options())["full"].fit(mortality.examples(history, Options()))
    return replace(model, ranks_patients=True)


@pytest.fixture(scope="module")
def model():
    return fit(unit())


def years_ago(years):
    return None if years is None else NOW.date() - timedelta(days=round(365.25 * years))


def estimates(model, *patients):
    """Each patient is typical, but for the `age`, years `on_dialysis` and labs given."""
    people, labs = [], []
    for number, changes in enumerate(patients):
        person = TYPICAL | {"age": 60, "on_dialysis": 3} | changes
        born, began = years_ago(person["age"]), years_ago(person["on_dialysis"])
        people.append((str(number), born, began, "F", False))
        labs += [(str(number), test, float(person[test]), NOW - timedelta(days=1)) for test in LABS]

    columns = ["patient_id", "birth_date", "first_dialysis_date", "sex", "diabetes"]
    tables = {
        "patients": pl.DataFrame(people, columns, orient="row"),
        "labs": pl.DataFrame(labs, ["patient_id", "test", "value", "sampled_at"], orient="row"),
    }
    times = tables["patients"].select("patient_id", at=pl.lit(NOW))
    return mortality.estimate(model, History.of(tables), times)


def risk(estimate):
    return estimate.values["risk_1y"].value


def test_a_dangerous_potassium_or_haemoglobin_is_no_safer_than_a_low_normal_one(model):
    changes = [{"potassium": 4.0}, {"potassium": 7.5}, {"hemoglobin": 10}, {"hemoglobin": 15}, {}]
    low_potassium, high_potassium, low_haemoglobin, high_haemoglobin, typical = estimates(model, *changes)

    assert risk(high_potassium) >= risk(low_potassium) > risk(typical)
    assert risk(high_haemoglobin) >= risk(low_haemoglobin) > risk(typical)
    assert high_potassium.reasons[0].startswith("Potassium 7.5 mmol/L is far above the usual range")


@pytest.mark.parametrize("slope", [-1, 1])
def test_no_lab_earns_credit_beyond_its_usual_range_whichever_way_it_slopes(model, slope):
    forecast = model.forecast
    coef = forecast.death.coef.copy()
    coef[-len(forecast.factors) :] = 0.3 * slope / forecast.preparation.scale
    # With no limit from the training range, every value gets a number.
    unbounded = np.full(len(forecast.factors), np.inf)
    preparation = replace(forecast.preparation, lowest=-unbounded, highest=unbounded)
    forecast = replace(forecast, preparation=preparation, death=replace(forecast.death, coef=coef))

    for test in LABS:
        limits = LAB_RANGES[test]
        values = [*np.linspace(*LAB_TESTS[test].possible, 40), limits.low - 0.01, limits.high + 0.01]
        patients = [{test: value} for value in (limits.low, limits.high, TYPICAL[test], *values)]
        low, high, typical, *found = estimates(replace(model, forecast=forecast), *patients)

        for value, estimate in zip(values, found, strict=True):
            if not limits.is_usual(value):
                assert risk(estimate) >= risk(low if value < limits.low else high) - 1e-12, (test, value)
                named = [reason for reason in estimate.reasons if reason.startswith(LAB_TESTS[test].label)]
                assert not any("lower risk" in reason for reason in named)
            if limits.extreme_side(value):
                assert risk(estimate) > risk(typical), (test, value)
                assert estimate.details["cautions"] == estimate.reasons[:1]


def test_an_extreme_result_is_flagged_with_no_model_and_by_one_that_does_not_use_it():
    by_age = mortality.candidates(Options())["baseline"].fit(mortality.examples(unit(), Options()))
    for model in (None, by_age):
        assert "far above" in estimates(model, {"potassium": 7.5})[0].reasons[0]


def test_a_new_starter_is_at_higher_risk_than_an_established_patient(model):
    starter, established, undated = estimates(model, *({"on_dialysis": years} for years in (0.02, 3, None)))
    assert risk(starter) > 1.4 * risk(established)
    assert starter.reasons[0].startswith("Time on dialysis 0.0 years: associated with higher risk")
    assert undated.details["assumed"] == ["years_on_dialysis"]


def test_a_risk_runs_no_further_than_the_records_can_support(model):
    near_the_end, beyond = estimates(model, {"on_dialysis": model.latest_served - 3}, {"on_dialysis": 30})
    assert list(near_the_end.values) == ["risk_1y", "risk_2y"]
    assert "far longer" in beyond.refusal


def test_a_model_of_established_patients_gives_a_new_starter_a_reason():
    starter, established = estimates(fit(published_history(0, 400)), {"on_dialysis": 0.1}, {"on_dialysis": 2})
    assert "first year of dialysis" in starter.refusal
    assert established.values


def test_transplants_lower_the_risk_of_dying_on_dialysis_most_for_the_young(model):
    outcomes = unit().outcomes.with_columns(pl.col("outcome").replace("transplant", "transfer"))
    censoring = fit(replace(unit(), outcomes=outcomes))

    ours, overstated = (
        np.array([found.values["risk_5y"].value for found in estimates(each, {"age": 35}, {"age": 85})])
        for each in (model, censoring)
    )
    young, old = ours / overstated
    assert young < 0.9 < old < 1


def test_labs_that_swing_from_panel_to_panel_widen_the_interval(model):
    def width(labs):
        forecast = model.forecast.with_own_variance(
            model.forecast, mortality.examples(unit(), Options()), labs
        )
        found = estimates(replace(model, forecast=forecast), {})[0].values["risk_1y"]
        return found.high - found.low

    steady = unit().labs.with_columns(pl.col("value").first().over("patient_id", "test"))
    assert width(unit().labs) > 1.2 * width(steady)


def with_children(age, children, deaths):
    """They start at that age. Those who die do so within a year, and the rest are followed just past it."""
    rows = pl.select(number=pl.int_range(children)).with_columns(
        patient_id=pl.format("child {}", "number"),
        birth_date=years_ago(4 + age),
        first_dialysis_date=years_ago(4),
        outcome=pl.when(pl.col("number") < deaths).then(pl.lit("death")).otherwise(pl.lit("last_contact")),
    )
    days = pl.when(outcome="death").then(pl.col("number") * 365 // deaths).otherwise(400)
    rows = rows.with_columns(date=pl.col("first_dialysis_date") + pl.duration(days=days))
    return History.of({"patients": rows, "outcomes": rows})


def joined(first, second):
    added = {kind: pl.concat([first.tables[kind], second.tables[kind]]) for kind in ("patients", "outcomes")}
    return History.of(first.tables | added)


INFANT, TEENAGER = {"age": 0.5, "on_dialysis": 0}, {"age": 15, "on_dialysis": 0}


def test_many_children_with_few_deaths_get_a_reason():
    for child in estimates(fit(joined(unit(), with_children(15, 200, deaths=5))), INFANT, TEENAGER):
        assert "this patient is a child" in child.refusal


def test_a_child_gets_a_number_from_the_deaths_of_their_own_age_band_alone():
    model = fit(joined(unit(), with_children(0.5, 100, deaths=40)))
    infant, low_creatinine, teenager = estimates(model, INFANT, INFANT | {"creatinine": 3}, TEENAGER)

    # Two in five died, where the adults' age slope would give an infant under 5%.
    assert 0.2 < risk(infant) == risk(low_creatinine) < 0.5
    assert "risk_group" not in infant.details
    assert "aged 12 to 17" in teenager.refusal


def test_a_model_of_children_alone_gives_an_adult_a_reason():
    model = train(mortality, with_children(0.5, 100, deaths=40)).model
    infant, adult = estimates(model, INFANT, {"age": 20, "on_dialysis": 0})
    assert risk(infant) == pytest.approx(0.4, abs=0.05)
    assert "Age 20.0 years" in adult.refusal


def test_noise_labels_nobody_and_cannot_be_approved():
    history = published_history(5, 250, np.ones(16))
    trained = train(mortality, history, Options(method="woa"))
    found = mortality.estimate(trained.model, history, history.everyone_at(datetime(2009, 1, 2, tzinfo=UTC)))

    assert approval(trained.report.verdicts) == "refused"
    assert trained.risk_groups is None
    assert any(estimate.values for estimate in found)
    assert "Higher risk" not in str(as_json([found, trained.report]))
    assert not any("associated with" in reason for estimate in found for reason in estimate.reasons)


def test_monitoring_counts_a_transplant_as_no_death_once_its_year_is_up():
    endings = ["death", "transplant", "transfer", "last_contact"]
    rows = pl.DataFrame({"patient_id": endings, "outcome": endings}).with_columns(birth_date=date(1950, 1, 1))

    def observed(records_end):
        ended = pl.when(outcome="last_contact").then(records_end).otherwise(date(2020, 6, 1))
        history = History.of({"patients": rows, "outcomes": rows.with_columns(date=ended)})
        times = rows.select("patient_id", at=pl.lit(datetime(2020, 1, 1, tzinfo=UTC)))
        return mortality.observed(history, times).to_list()

    assert observed(date(2021, 6, 1)) == [1, 0, None, 0]
    assert observed(date(2020, 9, 1)) == [None] * 4


@pytest.fixture(scope="module")
def rio(shared_data):
    history = History.read(shared_data / "rio", "America/Sao_Paulo")
    return history, train(mortality, history)


def test_on_rio_served_risks_are_within_two_points_at_each_time_on_dialysis(rio):
    history, trained = rio
    served = calibration_as_served(history)
    blocks = (block for section in trained.report.sections for block in section.blocks)
    [table] = (block for block in blocks if getattr(block, "key", "") == "by_time_on_dialysis")

    assert [landmark.name for landmark in served] == ["Starting", "6 months", "1 year", "2 years"]
    for landmark, reported in zip(served, table.rows, strict=True):
        assert landmark.predicted == pytest.approx(landmark.observed.value, abs=0.02)
        assert reported[:3] == [landmark.name, f"{landmark.patients:,}", f"{landmark.predicted:.1%}"]


def test_on_rio_every_adult_has_a_dated_risk_but_nobody_25_years_on_dialysis(rio):
    history, trained = rio
    found = mortality.estimate(trained.model, history, mortality.when_to_predict(history, NOW))

    assert trained.report.held_out["c_index"] >= 0.64
    assert sum(bool(estimate.values) for estimate in found) >= len(trained.examples) == 6552
    assert all("is a child" in estimate.refusal for estimate in found if estimate.refusal)
    assert "far longer" in estimates(trained.model, {"on_dialysis": 25})[0].refusal
    assert "is a child" in estimates(trained.model, INFANT)[0].refusal
