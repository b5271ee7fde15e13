import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from lifelines import KaplanMeierFitter
from lifelines.statistics import multivariate_logrank_test
from scipy.stats import chi2
from sklearn.metrics import roc_auc_score

from benchmarks.published_cohort import published_cohort, true_hazard
from predictors.metrics import concordance
from predictors.metrics.concordance import Concordance
from predictors.metrics.kaplan_meier import ChiSquare, kaplan_meier, log_rank
from predictors.metrics.survival import brier_and_auc, calibration

# Few distinct times and groups, so that most examples have ties.
cohorts = st.lists(st.tuples(st.integers(0, 8), st.booleans(), st.integers(0, 3)), min_size=1, max_size=40)
quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)


def columns(cohort):
    return map(np.array, zip(*cohort, strict=True))


def test_whoever_dies_or_leaves_at_a_time_is_at_risk_at_it():
    curve = kaplan_meier([0, 6, 12, 12, 24], [1, 1, 1, 0, 0])
    assert curve.at_risk_at([0, 6, 9, 12, 24, 25]).tolist() == [5, 4, 3, 3, 1, 0]
    assert curve.at(12).value == pytest.approx(0.4)
    assert curve.median == 12
    assert curve.at(25) is None


@quick
@given(cohorts)
def test_kaplan_meier_agrees_with_lifelines(cohort):
    times, died, _ = columns(cohort)
    ours, theirs = kaplan_meier(times, died), KaplanMeierFitter().fit(times, died)
    assert ours.survival == pytest.approx(theirs.survival_function_.loc[ours.times].to_numpy().ravel())
    band = theirs.confidence_interval_.loc[ours.times].to_numpy()
    assert np.column_stack([ours.low, ours.high]) == pytest.approx(band)


@quick
@given(cohorts)
def test_log_rank_agrees_with_lifelines(cohort):
    times, died, groups = columns(cohort)
    ours = log_rank(times, died, groups)
    assume(ours)
    theirs = multivariate_logrank_test(times, groups, died)
    assert ours.statistic == pytest.approx(theirs.test_statistic, abs=1e-9)
    # Like R, and unlike lifelines, a group that is never at risk of a death costs no degree of freedom.
    if ours.df == theirs.degrees_of_freedom:
        assert ours.p == pytest.approx(theirs.p_value, abs=1e-6)


def test_log_rank_needs_a_death_and_two_groups():
    assert log_rank([1, 2, 3], [0, 0, 0], [0, 1, 1]) is None
    assert log_rank([1, 2, 3], [1, 1, 0], [0, 0, 0]) is None


@quick
@given(st.floats(0, 500), st.integers(1, 30))
def test_the_chi_square_tail_agrees_with_scipy(statistic, df):
    assert ChiSquare(statistic, df).p == pytest.approx(chi2.sf(statistic, df), rel=1e-9)


@quick
@given(cohorts)
def test_concordance_and_its_error_agree_with_counting_every_pair(cohort):
    times, died, risk = columns(cohort)
    comparable = died[:, None] & ((times[:, None] < times) | ((times[:, None] == times) & ~died))
    assume(comparable.any())
    credit = comparable * (1 + np.sign(risk[:, None] - risk)) / 2
    c = credit.sum() / comparable.sum()
    excess = credit - c * comparable
    ours = Concordance(times, died)
    assert ours(risk) == pytest.approx(c)
    error = np.linalg.norm(excess.sum(axis=0) + excess.sum(axis=1)) / comparable.sum()
    assert np.linalg.norm(ours.influence(risk)) == pytest.approx(error, abs=1e-12)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(concordance, "FEW_PAIRS", 0)
        assert ours(risk) == pytest.approx(c)


def test_true_risks_are_calibrated_and_score_as_if_nobody_were_censored():
    flags, days, died = published_cohort(0, 20_000)
    risk = 1 - np.exp(-730 * true_hazard(flags))
    leaves = np.random.default_rng(1).integers(1, 1500, len(days))
    nobody = np.zeros_like(died)
    censored = np.minimum(days, leaves), died & (days <= leaves), nobody
    brier, auc = brier_and_auc(*censored, risk, 730)
    assert brier == pytest.approx(np.mean((risk - (days <= 730)) ** 2), abs=0.003)
    assert auc == pytest.approx(brier_and_auc(days, died, nobody, risk, 730)[1], abs=0.015)
    predicted, observed, _, _ = calibration(*censored, risk, 730, bins=5).T
    assert observed == pytest.approx(predicted, abs=0.02)


def test_a_transplanted_patient_is_scored_as_not_dying_on_dialysis():
    rng = np.random.default_rng(2)
    dying, grafting = rng.uniform(0.05, 0.6, 20_000), 0.4
    death, transplant, leaves = rng.exponential(
        [1 / dying, np.full(20_000, 1 / grafting), np.full(20_000, 3)]
    )
    times = np.minimum.reduce([death, transplant, leaves])
    ended = times, times == death, times == transplant

    risk = dying / (dying + grafting) * -np.expm1(-2 * (dying + grafting))
    dead = (death < transplant) & (death <= 2)
    uncensored = np.mean((risk - dead) ** 2), roc_auc_score(dead, risk)
    assert brier_and_auc(*ended, risk, 2) == pytest.approx(uncensored, abs=0.006)

    predicted, observed, _, _ = calibration(*ended, risk, 2, bins=3).T
    assert observed == pytest.approx(predicted, abs=0.02)
