"""What every family promises, whatever it predicts."""

import json
from datetime import datetime, timedelta
from functools import cache
from unittest.mock import patch
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.stats import spearmanr

from clinic.demo.simulation import TINY, simulate
from clinic.web.common import plots
from predictors import evaluation, storage
from predictors.catalogue import FAMILIES
from predictors.family import CannotTrain, Options
from predictors.history import History
from predictors.reporting import details
from predictors.reporting.json_values import as_json
from predictors.reporting.report import Chart
from predictors.reporting.stored import StoredChart, StoredInput, StoredQuantity, StoredTable

NOW = datetime(2026, 6, 10, 10, 30, tzinfo=ZoneInfo("Europe/London"))
# Each paper's own model, so that the contract never holds merely because the baseline won.
PAPERS_METHOD = {name: entry.methods[0] for name, entry in FAMILIES.items()}
DECLARED_DETAILS = {
    "hydration": (details.HydrationDetails, details.AgreementReportDetails),
    "dry-weight": (details.NoDetails, details.AgreementReportDetails),
    "mortality": (details.MortalityDetails, details.MortalityReportDetails),
    "idh-pre": (details.IdhPreDetails, details.NoDetails),
    "idh-live": (details.IdhLiveDetails, details.IdhLiveReportDetails),
}

pytestmark = pytest.mark.parametrize("name", FAMILIES)


@cache
def history():
    unit = simulate(TINY, seed=11, now=NOW)
    sound = unit.tables["bcm"].filter(~unit.truth["bcm"]["failed"])
    return History.of(unit.tables | {"bcm": sound}, "Europe/London")


@patch("predictors.families.idh_live.models.EPOCHS", (4, 4))
def train(name):
    return evaluation.train(FAMILIES[name].load(), history(), Options(method=PAPERS_METHOD[name], seed=3))


trained = cache(train)


def estimates(name, model):
    family = FAMILIES[name].load()
    return family.estimate(model, history(), family.when_to_predict(history(), NOW))


def has_a_headline(answer):
    """A forecast of the next cuff reading follows the headline, or stands beside its refusal."""
    return bool(answer.values) and next(iter(answer.values)) != "next_low"


def test_a_seed_repeats(name):
    assert_frame_equal(train(name).predictions, trained(name).predictions, check_exact=True)


def test_save_and_load_agree(name):
    original = trained(name)
    features = original.examples.drop(FAMILIES[name].load().OUTCOME)
    loaded = storage.loads(storage.dumps(original.model, features))

    np.testing.assert_array_equal(loaded.predict(features), original.model.predict(features))
    answers = estimates(name, loaded)
    assert any(answer.values for answer in answers)
    assert all(has_a_headline(answer) != bool(answer.refusal) for answer in answers)
    assert as_json(answers) == as_json(estimates(name, original.model))


@pytest.mark.parametrize("earlier", [timedelta(days=2, minutes=7), timedelta(days=21, hours=19)])
def test_later_data_cannot_change_earlier_features(name, earlier):
    family, then = FAMILIES[name].load(), NOW - earlier
    known_then = history().until(then)
    prediction_times = family.when_to_predict(known_then, then)

    assert len(prediction_times)
    assert_frame_equal(
        family.features(history(), prediction_times), family.features(known_then, prediction_times)
    )


def standard_errors_from_chance(predicted, outcome):
    observed = outcome.cast(pl.Float64).to_numpy()
    correlation = spearmanr(predicted, observed, nan_policy="omit").statistic if np.ptp(predicted) else 0
    return correlation * np.sqrt(len(observed))


def test_shuffled_outcomes_score_at_chance(name):
    family, examples = FAMILIES[name].load(), trained(name).examples
    shuffled = examples.with_columns(examples.select(family.OUTCOME).sample(fraction=1, shuffle=True, seed=5))
    trial = evaluation.run_trial(family, history(), shuffled, Options(method=PAPERS_METHOD[name]))
    outcome = trial.held_out["died" if name == "mortality" else family.OUTCOME[0]]
    real = trained(name).predictions.rename({"died": "observed"}, strict=False)
    if "definition" in real:
        real = real.filter(definition=family.OUTCOME[0])

    assert standard_errors_from_chance(trial.proposed.reshape(len(outcome), -1)[:, 0], outcome) < 2.5
    assert standard_errors_from_chance(real["predicted"].to_numpy(), real["observed"]) > 2.5


@pytest.mark.parametrize("patients", [0, 1])
def test_too_little_data_is_refused_with_what_is_needed(name, patients):
    few = history().only(history().patients["patient_id"].head(patients))
    first_week = few.until(history().sessions["started_at"].min() + timedelta(days=7))

    with pytest.raises(CannotTrain, match=r"needs?\b.*\d+") as refused:
        evaluation.train(FAMILIES[name].load(), first_week)

    readiness = evaluation.readiness(FAMILIES[name].load(), first_week)
    assert readiness.refusal == str(refused.value)
    assert any(count.have < count.need for count in readiness.counts)


def test_the_first_screen_has_a_verdict_counts_and_a_chart(name):
    report = trained(name).report
    blocks = [block for section in report.sections for block in section.blocks]

    assert sum(verdict.acted_on for verdict in report.verdicts) == 1
    assert report.first_screen.counts
    assert report.first_screen.chart_key in {block.key for block in blocks if isinstance(block, Chart)}


def test_the_report_stands_beside_a_baseline_and_can_be_drawn(name):
    from plotly.graph_objects import Figure

    report = json.loads(json.dumps(as_json(trained(name).report), allow_nan=False))
    blocks = [
        block for section in report["sections"] for block in section["blocks"] if isinstance(block, dict)
    ]
    figures = [Figure(plots.figure(block)) for block in blocks if block["kind"] == "chart"]

    assert report["held_out"].keys() & report["baseline"].keys()
    assert figures
    assert all(figure.data for figure in figures)


def test_stored_estimates_and_reports_have_the_declared_shapes(name):
    declared, declared_of_report = DECLARED_DETAILS[name]
    answers = as_json([answer for answer in estimates(name, trained(name).model) if answer.values])
    report = as_json(trained(name).report)

    def holds_exactly(stored, shape):
        # Conversion drops a key that is not declared.
        return as_json(msgspec.convert(stored, shape)) == stored

    assert answers
    for answer in answers:
        quantities = [{"name": code, **quantity} for code, quantity in answer["values"].items()]
        assert holds_exactly(quantities, list[StoredQuantity])
        assert holds_exactly(answer["inputs"], list[StoredInput])
        assert holds_exactly(answer["details"], declared)
    assert holds_exactly(report["details"], declared_of_report)
    for block in (block for section in report["sections"] for block in section["blocks"]):
        if not isinstance(block, str):
            assert holds_exactly(block, StoredChart if block["kind"] == "chart" else StoredTable)


def test_the_catalogue_lists_the_methods_that_can_serve(name):
    candidates = FAMILIES[name].load().candidates(Options())
    assert set(FAMILIES[name].methods) == {
        key for key, found in candidates.items() if found.role != "comparator"
    }
