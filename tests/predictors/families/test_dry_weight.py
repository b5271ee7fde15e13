from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from predictors.evaluation import train
from predictors.families import dry_weight
from predictors.family import CannotTrain, Options
from predictors.metrics.agreement import rmse
from tests.predictors.fluid_unit import ADULT, CHILD, NOW, changed, unit
from validation.fluid import hemobp

RIDGE = Options(method="ridge")


@pytest.fixture
def few_folds(monkeypatch):
    monkeypatch.setattr(dry_weight.training, "FOLDS", 2)


@pytest.fixture(scope="module")
def trained():
    return train(dry_weight, unit(), Options(method="slaprvfl"))


@pytest.fixture(scope="module")
def proposed():
    return train(dry_weight, unit())


@pytest.fixture(params=["trained", "proposed"])
def model(request):
    """The paper's network, then the simple rule."""
    return request.getfixturevalue(request.param).model


def adults():
    return unit().only(unit().patients["patient_id"][:34])


def answers(model, history, at=NOW):
    return dry_weight.estimate(model, history, history.everyone_at(at))


def shifted(history, kg, days):
    """Every session of the last days is that much heavier, before and after."""
    since = pl.col("started_at") > NOW - timedelta(days=days)
    weights = pl.col("pre_weight_kg", "post_weight_kg")
    return changed(history, sessions=history.sessions.with_columns(weights + kg * since))


def suggestions(model, history, at=NOW):
    return np.array(
        [a.values["dry_weight"].value if a.values else np.nan for a in answers(model, history, at)]
    )


def blocks(report):
    return {getattr(block, "key", ""): block for section in report.sections for block in section.blocks}


def with_fluid(history, days=0):
    """Three more litres in each patient's latest weight and measurement, and in those of the days before."""

    def added(frame, time, *columns):
        recent = pl.col(time) >= pl.col(time).max().over("patient_id") - pl.duration(days=days)
        return frame.with_columns(pl.col(columns) + 3 * recent)

    return changed(
        history,
        sessions=added(history.sessions, "started_at", "pre_weight_kg"),
        bcm=added(history.bcm, "measured_at", "weight_kg", "oh_l", "ecw_l", "tbw_l"),
    )


def last_sessions(count):
    return unit().sessions.group_by("patient_id").tail(count)


@pytest.mark.parametrize(
    "tables",
    [
        dict,
        lambda: {"sessions": None},
        lambda: {"bcm": None},
        lambda: {"bcm": None, "sessions": last_sessions(2)},
        lambda: {"sessions": last_sessions(1)},
    ],
    ids=["everything", "BCM alone", "no BCM", "two sessions and no BCM", "one session and a BCM"],
)
def test_three_litres_of_fluid_do_not_raise_the_suggestion(trained, tables):
    history = changed(unit(), **tables())
    rise = suggestions(trained.model, with_fluid(history)) - suggestions(trained.model, history)
    assert np.isfinite(rise).sum() > 25  # a few patients were never measured
    assert np.nanmax(rise) <= 0.3


@pytest.mark.parametrize("dropped", [[], ["weight_kg"]], ids=["weighed", "with the session's weight"])
def test_nor_do_months_of_it_where_a_bcm_shows_it(trained, dropped):
    measured = unit().only(unit().bcm["patient_id"].unique())
    before, after = (changed(h, bcm=h.bcm.drop(dropped)) for h in (measured, with_fluid(measured, days=999)))
    rise = suggestions(trained.model, after) - suggestions(trained.model, before)
    rise = rise[dry_weight.features(before, before.everyone_at(NOW))["has_bcm"].to_numpy() == 1]
    assert np.isfinite(rise).sum() > 25
    assert np.nanmax(rise) <= 0.3


def test_steady_adults_get_a_number(model):
    assert np.isfinite(suggestions(model, adults())).mean() >= 0.9


@pytest.mark.parametrize("tables", [{}, {"bcm": None}], ids=["with a BCM", "no BCM"])
@pytest.mark.parametrize("lost", [0, 1.5, 4])
def test_no_suggestion_or_interval_reaches_the_latest_weight(model, tables, lost):
    history = shifted(changed(adults(), **tables), -lost, days=14)
    weights = history.sessions.group_by("patient_id", maintain_order=True).last()["pre_weight_kg"]

    for answer, weight in zip(answers(model, history), weights, strict=True):
        if found := answer.values.get("dry_weight"):
            assert found.low < found.value <= found.high < weight
        else:
            assert " kg" in answer.refusal


def test_with_no_bcm_lost_tissue_gets_a_reason_and_what_to_do(model):
    history = shifted(changed(adults(), bcm=None), -4, days=14)
    assert sum("Measure with the BCM" in answer.refusal for answer in answers(model, history)) >= 30


@pytest.mark.parametrize(("kg", "days"), [(5, 35), (1, 35), (2, 60)])
def test_with_no_bcm_weeks_of_overload_do_not_raise_the_suggestion(model, kg, days):
    steady = changed(adults(), bcm=None)
    overloaded = shifted(steady, kg, days)
    rise = suggestions(model, overloaded) - suggestions(model, steady)

    # Fluid can mask a loss of tissue in the same weeks, but cannot lift the weight past where it stood before.
    before = suggestions(model, steady.until(NOW - timedelta(days=days)), NOW - timedelta(days=days))
    assert not (suggestions(model, overloaded) > before + 0.3).any()
    if kg == 5:
        assert np.isnan(rise).all()
        assert sum("cannot tell fluid from tissue" in a.refusal for a in answers(model, overloaded)) >= 32


def test_a_wheelchair_is_named_and_moves_nothing_later(model):
    patient = changed(unit().only([ADULT]), bcm=None)

    def with_wheelchair(back):
        chair = 15 * (pl.col("started_at") == patient.sessions["started_at"][-back])
        return changed(patient, sessions=patient.sessions.with_columns(pl.col("pre_weight_kg") + chair))

    today = with_wheelchair(1)
    assert f"{today.sessions['pre_weight_kg'][-1]:.1f} kg" in answers(model, today)[0].refusal
    [earlier] = suggestions(model, with_wheelchair(5))
    assert earlier == pytest.approx(suggestions(model, patient)[0], abs=0.3)


def test_a_wheelchair_on_every_scale_and_the_bcm_gives_no_number(model):
    patient = shifted(unit().only([ADULT]), 15, days=60)
    chair = 15 * (pl.col("measured_at") > NOW - timedelta(days=60))
    [answer] = answers(model, changed(patient, bcm=patient.bcm.with_columns(pl.col("weight_kg") + chair)))
    assert "wheelchair" in answer.refusal


def test_a_mistyped_oh_does_not_become_a_far_lower_dry_weight(model):
    patient = unit().only([ADULT])
    slip = 10 * (pl.col("measured_at").dt.date() == pl.col("measured_at").max().dt.date())
    [answer] = answers(model, changed(patient, bcm=patient.bcm.with_columns(pl.col("oh_l") + slip)))
    assert "Check the last BCM measurement" in answer.refusal


def test_a_few_children_in_the_unit_are_no_evidence_for_a_child(model):
    [answer] = answers(model, unit().only([CHILD]))
    assert "children" in answer.refusal


def test_a_unit_of_children_has_evidence_for_them(few_folds):
    born = pl.date(2010 + pl.int_range(pl.len()) % 6, 1, 1)
    children = changed(adults(), patients=adults().patients.with_columns(birth_date=born))
    assert np.isfinite(suggestions(train(dry_weight, children, RIDGE).model, children)).mean() >= 0.9


def test_one_mistyped_prescription_does_not_move_the_rest(proposed, few_folds):
    slip = pl.col("dry_weight_kg") + 40 * (pl.col("patient_id") == ADULT)
    spoiled = changed(unit(), dry_weights=unit().dry_weights.with_columns(slip))
    model = train(dry_weight, spoiled, Options(method="baseline")).model
    assert np.nanmax(abs(suggestions(model, unit()) - suggestions(proposed.model, unit()))) < 0.15


def test_weight_lost_since_the_bcm_asks_for_another(trained):
    patient = unit().only([ADULT])
    since = pl.col("started_at") > patient.bcm["measured_at"].max() + timedelta(days=1)
    wasted = changed(patient, sessions=patient.sessions.with_columns(pl.col("pre_weight_kg") - 6 * since))
    before, after = (dry_weight.estimate(trained.model, h, h.everyone_at(NOW))[0] for h in (patient, wasted))
    assert before.values
    assert "Measure again" in after.refusal


def test_a_new_unit_trains_on_one_session_each_and_todays_prescriptions(few_folds):
    today = unit().dry_weights.group_by("patient_id").last().with_columns(set_on=NOW.date())
    new = changed(unit(), bcm=None, sessions=last_sessions(1), dry_weights=today)
    report = train(dry_weight, new, RIDGE).report
    assert report.held_out["rmse"] < 1.2 * report.baseline["rmse"]
    assert "scored on their one weighing" in report.sections[0].blocks[0]


def test_a_real_change_in_weight_does_move_it(trained):
    grown = changed(
        unit(),
        sessions=unit().sessions.with_columns(pl.col("pre_weight_kg") + 3),
        bcm=unit().bcm.with_columns(pl.col("weight_kg") + 3),
    )
    rise = suggestions(trained.model, grown) - suggestions(trained.model, unit())
    assert np.nanmedian(rise) == pytest.approx(3, abs=0.3)


def test_neither_the_prescription_nor_its_echo_is_an_input(trained):
    blind = changed(unit(), dry_weights=None, sessions=unit().sessions.drop("post_weight_kg", "uf_goal_ml"))
    difference = suggestions(trained.model, blind) - suggestions(trained.model, unit())
    assert np.isfinite(difference).sum() > 25
    assert np.nanmax(abs(difference)) == 0


def test_one_weight_or_an_old_one_gives_a_reason(trained):
    patient = unit().only([ADULT])
    newcomer = changed(patient, sessions=patient.sessions.tail(1), bcm=None)
    [first] = dry_weight.estimate(trained.model, newcomer, newcomer.everyone_at(NOW))
    [later] = dry_weight.estimate(trained.model, patient, patient.everyone_at(NOW + timedelta(days=130)))
    assert "an earlier weight" in first.refusal
    assert "No pre-dialysis weight" in later.refusal


def test_a_model_of_adults_refuses_a_child_and_trains_on_weights_alone(few_folds):
    bare = changed(
        adults(),
        bcm=None,
        readings=None,
        sessions=adults().sessions[:, ["patient_id", "started_at", "pre_weight_kg"]],
    )
    model = train(dry_weight, bare, RIDGE).model
    child = unit().only([CHILD])
    assert "of this age" in dry_weight.estimate(model, child, child.everyone_at(NOW))[0].refusal


def test_the_rule_that_follows_the_latest_weight_is_never_proposed():
    with pytest.raises(CannotTrain, match="only for comparison"):
        train(dry_weight, unit(), Options(method="latest-weight"))


def test_where_the_network_adds_nothing_the_simple_rule_serves(proposed):
    assert proposed.method == "baseline"
    assert proposed.report.rule_serves
    assert not proposed.report.beats_baseline


def test_where_prescriptions_follow_more_than_weight_a_fitted_method_serves(few_folds):
    men = unit().patients.filter(sex="M")["patient_id"].implode()
    habit = pl.col("dry_weight_kg") - 4 * pl.col("patient_id").is_in(men)
    trained = train(dry_weight, changed(unit(), dry_weights=unit().dry_weights.with_columns(habit)))
    assert trained.method != "baseline"
    assert trained.report.held_out["rmse"] < trained.report.baseline["rmse"]


def test_the_report_shows_what_post_dialysis_weights_add(trained):
    without, echoed = (float(row[1]) for row in blocks(trained.report)["post-weights"].rows)
    assert without == pytest.approx(trained.report.held_out["rmse"], abs=1e-3)
    assert echoed < without


def test_the_published_report_holds_the_papers_tables_and_figures(few_folds):
    options = Options(protocol="published", compare=True, method="linear")
    found = blocks(train(dry_weight, unit(), options).report)
    assert len(found["errors"].rows) == len(found["agreement"].rows) == 10
    assert len(found["folded-distribution"].series) == 10
    assert len(found["tuning-penalties"].series[0].x) == 11
    assert np.isfinite(found["tuning-nodes"].series[0].y).all()


def test_on_real_patients_tuned_slaprvfl_matches_linear_regression(shared_data):
    rows = hemobp(shared_data)
    assert rmse(rows["observed"], rows["slaprvfl"]) <= 1.03 * rmse(rows["observed"], rows["linear"])
