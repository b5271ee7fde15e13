from dataclasses import replace
from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest
from lifelines.utils import concordance_index

from benchmarks.published_cohort import published_history
from predictors.evaluation import run_trial, train
from predictors.families import mortality
from predictors.families.mortality.performance import held_out_c
from predictors.family import Options
from predictors.history import History

HISTORY = published_history(0, 600)
SOON = datetime(2009, 1, 2, tzinfo=UTC)
NOW = datetime(2026, 1, 1, tzinfo=UTC)


@pytest.fixture(scope="module")
def trained():
    return train(mortality, HISTORY, Options(method="full"))


def blocks(report):
    return {getattr(block, "key", ""): block for section in report.sections for block in section.blocks}


def sentences(report):
    return " ".join(
        block for section in report.sections for block in section.blocks if isinstance(block, str)
    )


def estimate(model, at=SOON, labs=None, **person):
    history = HISTORY.only(["C1"])
    results = history.labs
    for test, value in (labs or {}).items():
        results = results.with_columns(pl.when(test=test).then(value).otherwise("value").alias("value"))
    history = replace(
        history,
        patients=history.patients.with_columns(**person),
        labs=results.drop_nulls("value"),
        outcomes=history.outcomes.with_columns(date=date(2012, 1, 1), outcome=pl.lit("death")),
    )
    return mortality.estimate(model, history, history.everyone_at(at))[0]


def test_the_report_holds_the_papers_tables_and_both_kinds_of_c(trained):
    found = blocks(trained.report)
    assert {"table_2", "forest", "convergence", "count_roc", "calibration", "proportional_hazards"} < set(
        found
    )
    assert len(found["table_3"].rows) == len(found["chosen"].rows) == 16
    assert sum(key.startswith("survival_") for key in found) == 16
    (_, *in_sample), (_, *held_out) = found["table_4"].rows[-2:]
    assert all(float(a) > float(b.split()[0]) > 0.6 for a, b in zip(in_sample, held_out, strict=True))
    assert [row[0] for row in found["subgroups"].rows] == [
        "Female",
        "Male",
        "50 to 64",
        "65 to 74",
        "75 or over",
    ]
    assert found["forest"].x.log
    assert trained.report.beats_baseline


def test_anyone_can_recompute_held_out_c_from_the_predictions(trained):
    rows = trained.predictions
    assert rows.columns == ["patient_id", "days", "died", "predicted", "baseline", "transplanted"]
    for column, scores in (("predicted", trained.report.held_out), ("baseline", trained.report.baseline)):
        theirs = concordance_index(*(c.to_numpy() for c in (rows["days"], -rows[column], rows["died"])))
        assert scores["c_index"] == pytest.approx(theirs)


def test_the_published_protocol_recovers_the_ratios_at_the_papers_cuts():
    examples = mortality.examples(published_history(1, 5000), Options())
    ratios = mortality.candidates(Options(protocol="published"))["woa"].fit(examples).hazard_ratios()
    assert (ratios["age"][0], ratios["albumin"][0]) == pytest.approx((1.98, 0.62), rel=0.15)


def test_on_noise_held_out_c_averages_a_half_and_the_report_claims_nothing():
    options, scores = Options(method="stepwise"), []
    for seed in range(20):
        history = published_history(seed, 300, np.ones(16))
        trial = run_trial(mortality, history, mortality.examples(history, options), options)
        scores.append(held_out_c(trial.held_out, trial.proposed).value)
    assert np.mean(scores) == pytest.approx(0.5, abs=0.025)
    report = train(mortality, history, Options(method="woa")).report
    assert report.details["in_sample_c"] > 0.57
    assert not report.beats_baseline
    assert "not shown to rank patients better than chance" in report.summary


def test_constant_and_separating_factors_are_named():
    history = published_history(3, 250)
    survivor = history.outcomes.filter(outcome="last_contact")["patient_id"][0]
    patients = history.patients.with_columns(sex=pl.lit("F"), diabetes=pl.col("patient_id") == survivor)
    labs = history.labs.filter(test="albumin")
    report = train(mortality, replace(history, patients=patients, labs=labs), Options(method="full")).report
    left_out = dict(blocks(report)["left_out"].rows)
    assert (left_out["Sex"], left_out["Kt/V"]) == ("constant", "not recorded")
    assert left_out["Diabetes"].startswith("constant in fold ")
    assert "Separation: Diabetes." in sentences(report)
    assert ["Diabetes, yes vs no", "separation"] in [row[:2] for row in blocks(report)["table_4"].rows]


def test_risks_rise_with_time_and_name_what_drives_them(trained):
    well, unwell = (estimate(trained.model, labs={"albumin": value}) for value in (4.5, 3.0))
    one, two = unwell.values["risk_1y"], unwell.values["risk_2y"]
    assert 0 < one.low < one.value < one.high < 1
    assert well.values["risk_1y"].value < one.value < two.value
    assert any(r.startswith("Albumin 3.0 g/dL: associated with higher risk") for r in unwell.reasons)
    assert {i.code: i.measured for i in unwell.inputs}["albumin"] == date(2009, 1, 1)


def test_five_year_risk_needs_follow_up_that_long(trained):
    assert "risk_5y" in estimate(trained.model).values
    short = trained.examples.with_columns(
        pl.col("days").clip(0, 1000), died=pl.col("died") * (pl.col("days") < 1000)
    )
    assert list(estimate(mortality.candidates(Options())["full"].fit(short)).values) == ["risk_1y", "risk_2y"]


def test_a_missing_input_is_named_and_widens_the_interval(trained):
    median = trained.examples["albumin"].median()
    known, assumed = (estimate(trained.model, labs={"albumin": value}) for value in (median, None))
    assert assumed.details["assumed"] == ["albumin"]
    assert assumed.values["risk_1y"].value == pytest.approx(known.values["risk_1y"].value)
    assert assumed.values["risk_1y"].high > known.values["risk_1y"].high


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"birth_date": date(2000, 1, 1)}, "this patient is a child"),
        ({"birth_date": date(1910, 1, 1)}, "trained on: Age 99.0 years"),
        ({"labs": {"albumin": 1.0}}, "trained on: Albumin 1.0 g/dL"),
        ({"labs": dict.fromkeys(HISTORY.labs["test"].unique())}, "needed and not recorded: Haemoglobin"),
        ({"at": datetime(2009, 5, 15, tzinfo=UTC)}, "too old to use: Haemoglobin (1 Jan 2009)"),
        ({"at": datetime(2011, 1, 1, tzinfo=UTC)}, "Nothing has been recorded since 1 Jan 2009"),
        ({"at": NOW}, "Died on 1 Jan 2012"),
    ],
)
def test_a_reason_and_no_number(trained, change, reason):
    refused = estimate(trained.model, **change)
    assert reason in refused.refusal
    assert not refused.values


def test_day_one_counts_the_published_factors_and_shows_missing_as_missing():
    risky = {"hemoglobin": 10.63, "albumin": 3.86, "creatinine": 10.5, "potassium": 4.9}
    person = {"birth_date": date(1940, 1, 1), "diabetes": True}

    def published(**labs):
        found = estimate(None, labs=risky | labs, **person)
        assert "not validated locally" in found.values["published_count"].label
        return tuple(found.details["published"][key] for key in ("count", "missing", "high_risk"))

    assert published(ktv=1.7, cardiothoracic_ratio=0.5) == (7, 0, True)
    assert published(ktv=1.7, cardiothoracic_ratio=0.49) == (6, 0, False)
    assert published(ktv=None, cardiothoracic_ratio=None) == (6, 2, None)
    assert "for adults" in estimate(None, birth_date=date(2000, 1, 1)).refusal


def test_a_death_is_observed_only_once_its_year_is_up():
    prediction_times = HISTORY.everyone_at(SOON)
    early = (HISTORY.outcomes["date"] <= date(2010, 1, 2)) & (HISTORY.outcomes["outcome"] == "death")
    assert mortality.observed(HISTORY, prediction_times).to_list() == early.cast(pl.Float64).to_list()
    assert mortality.observed(HISTORY.until(datetime(2009, 9, 1, tzinfo=UTC)), prediction_times).count() == 0


def test_nhanes_trains_despite_its_gaps_with_wide_intervals(shared_data):
    result = train(mortality, History.read(shared_data / "nhanes"))
    assert len(result.predictions) == 124
    assert result.report.held_out["c_index_high"] - result.report.held_out["c_index_low"] > 0.15
    assert not result.report.beats_baseline
