import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lifelines import CoxPHFitter

from benchmarks.published_cohort import HAZARD_RATIOS, published_cohort, true_hazard
from predictors.estimators.cox import Cox, Design, proportional_hazards
from predictors.metrics.concordance import Concordance
from predictors.selection.survival import forest_importance, stepwise
from predictors.selection.swarm import search


def assert_fit(rows, columns, died, coefficients, errors):
    cox = Cox().fit(rows.select(columns).to_numpy(), rows["time"], died)
    assert cox.coef_ == pytest.approx(coefficients, abs=1e-5)
    assert cox.standard_errors == pytest.approx(errors, abs=1e-5)


def diseases(*names):
    return [pl.col("disease").eq(name).cast(pl.Float64).alias(name) for name in names]


def test_lung_matches_r(shared_data):
    # coxph(Surv(time, status) ~ age + sex, lung)
    lung = pl.read_csv(shared_data / "r-survival/lung.csv", columns=["time", "status", "age", "sex"])
    assert_fit(lung, ["age", "sex"], lung["status"] == 2, [0.017045, -0.513219], [0.009223, 0.167458])


def test_kidney_matches_r(shared_data):
    # coxph(Surv(time, status) ~ age + sex + disease, kidney)
    kidney = pl.read_csv(shared_data / "r-survival/kidney.csv")
    assert_fit(
        kidney,
        ["age", "sex", *diseases("GN", "AN", "PKD")],
        kidney["status"],
        [0.003181, -1.483137, 0.087957, 0.350794, -1.431108],
        [0.011146, 0.358230, 0.406369, 0.399717, 0.631109],
    )


def test_rio_matches_the_published_table(shared_data):
    # Fox and Carvalho (2012): coxph(Surv(time, event) ~ age + disease, Dialysis, subset = begin > 1)
    rio = pl.read_csv(shared_data / "rio/original.csv").filter(pl.col("begin") > 1)
    assert_fit(
        rio,
        ["age", *diseases("congen", "diabetes", "renal", "other")],
        rio["event"],
        [0.034463, -0.724699, 0.293269, 0.042893, 0.028907],
        [0.001775, 0.232867, 0.064117, 0.071048, 0.077780],
    )


@pytest.mark.parametrize("seed", range(3))
def test_heavy_ties_match_lifelines(seed):
    flags, days, died = published_cohort(seed, 300, HAZARD_RATIOS[:5])
    theirs = CoxPHFitter().fit(pd.DataFrame(flags).assign(years=days // 365, died=died), "years", "died")
    ours = Cox().fit(flags, days // 365, died)
    assert ours.coef_ == pytest.approx(theirs.params_.to_numpy(), abs=1e-4)
    assert ours.hazard_ratios()[:, 3] == pytest.approx(theirs.summary["p"].to_numpy(), abs=1e-4)


def test_intervals_cover_the_papers_hazard_ratios_and_the_true_risk():
    patient = np.tile([0.0, 1.0], (1, 8))
    true_risk = 1 - np.exp(-730 * true_hazard(patient)[0])
    ratios, risks = [], []
    for seed in range(400):
        cox = Cox().fit(*published_cohort(seed))
        _, low, high, _ = cox.hazard_ratios().T
        ratios.append((low <= HAZARD_RATIOS) & (high >= HAZARD_RATIOS))
        risks.append(cox.risk(patient, 730)[0, 1] <= true_risk <= cox.risk(patient, 730)[0, 2])
    assert np.mean(ratios, axis=0) == pytest.approx(0.94, abs=0.04)
    assert np.mean(risks) == pytest.approx(0.94, abs=0.04)


def test_shrinking_brings_a_small_cohorts_risks_closer_to_the_truth():
    unseen = published_cohort(99)[0]
    truth = 1 - np.exp(-1826 * true_hazard(unseen))

    def error(considered):
        fits = (Cox(considered).fit(*published_cohort(seed, 250)) for seed in range(20))
        return np.mean([(cox.risk(unseen, 1826)[:, 0] - truth) ** 2 for cox in fits])

    assert error(16) < 0.8 * error(0)


def test_separation_is_named_and_gives_no_absurd_ratio():
    x = np.array([[1, 1, 1, 0, 0, 0]]).T
    cox = Cox().fit(x, [1, 2, 3, 4, 5, 6], [1, 1, 1, 0, 0, 0])
    assert cox.separated_.tolist() == [True]
    assert np.isnan(cox.hazard_ratios()).all()
    assert 1 < np.exp(cox.coef_[0]) < 10


def test_a_flag_with_no_deaths_leaves_the_other_ratios_alone():
    flags, days, died = published_cohort(0)
    rare = ~died & (np.arange(len(died)) < 12)
    cox = Cox().fit(np.column_stack([flags, rare]), days, died)
    assert np.flatnonzero(cox.separated_).tolist() == [16]
    assert cox.coef_[:16] == pytest.approx(Cox().fit(flags[~rare], days[~rare], died[~rare]).coef_, abs=0.01)


def test_constant_and_duplicate_columns_are_left_out():
    flags, days, died = published_cohort(0, ratios=HAZARD_RATIOS[:2])
    cox = Cox().fit(np.column_stack([flags, np.full(829, 0.1), flags.sum(axis=1)]), days, died)
    assert cox.constant_.tolist() == [False, False, True, False]
    assert cox.redundant_.tolist() == [False, False, False, True]
    assert cox.coef_ == pytest.approx([*Cox().fit(flags, days, died).coef_, 0, 0])


def test_units_do_not_change_the_risk():
    flags, days, died = published_cohort(1)
    rescaled = flags * np.logspace(-4, 6, 16) + 1000
    risks = [Cox().fit(x, days, died).risk(x, 365) for x in (flags, rescaled)]
    assert risks[0] == pytest.approx(risks[1], abs=1e-6)


@pytest.mark.parametrize(
    ("x", "times", "died", "message"),
    [
        ([[1], [np.nan]], [1, 2], [1, 0], "finite"),
        ([[1], [0]], [-1, 2], [1, 0], "negative"),
        ([[1], [0]], [1, 2], [2, 1], "0 or 1"),
        ([[1], [0]], [1, 2], [0, 0], "one death"),
    ],
)
def test_bad_input_is_refused(x, times, died, message):
    with pytest.raises(ValueError, match=message):
        Cox().fit(x, times, died)


def test_the_hazards_check_finds_an_effect_that_fades_and_no_other():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=(1000, 2))
    times = rng.weibull(np.where(x[:, 0], 0.6, 1.4))
    (fading, steady), overall = proportional_hazards(Design(x, times, np.ones(1000)))
    assert max(fading.p, overall.p) < 1e-6 < 0.05 < steady.p
    null = [proportional_hazards(Design(*published_cohort(seed, 400)))[1].p for seed in range(100)]
    assert np.mean(null) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("patients", [90, 829])
def test_the_quick_fitness_equals_a_fresh_fit(patients):
    flags, days, died = published_cohort(2, patients, HAZARD_RATIOS[:8])
    design = Design(flags, days, died)
    for subset in np.random.default_rng(0).random((20, 8)) < 0.5:
        fresh = Cox().fit(flags[:, subset], days, died).predict(flags[:, subset])
        assert design.concordance(subset) == pytest.approx(Concordance(days, died)(fresh), abs=2e-4)


def test_whales_come_close_to_the_best_of_all_subsets_of_twelve():
    design = Design(*published_cohort(0, ratios=HAZARD_RATIOS[:12]))
    best = max(design.concordance(np.array(s)) for s in itertools.product((False, True), repeat=12))
    assert 0 <= best - search(design.concordance, 12, method="woa", agents=30).fitness < 0.001


def test_stepwise_keeps_just_what_passes_and_the_forest_ranks_the_true_factors_first():
    flags, days, died = published_cohort(0, 2000, np.array([1, 3, 1, 0.4, 1, 1, 1, 1]))
    design = Design(flags, days, died)
    kept = stepwise(design)
    assert kept[[1, 3]].all()
    assert (Cox().fit(flags[:, kept], days, died).hazard_ratios()[:, 3] < 0.2).all()
    assert all(design.p_values(kept | (np.arange(8) == j))[j] >= 0.2 for j in np.flatnonzero(~kept))
    assert set(forest_importance(flags, days, died).argsort()[-2:]) == {1, 3}
