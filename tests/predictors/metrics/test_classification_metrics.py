import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics as reference
from sklearn.linear_model import LogisticRegression

from predictors.metrics import bootstrap
from predictors.metrics import classification as metrics


def scores(seed, rows=300):
    """Outcomes, with a good and a poor score; both have ties."""
    random = np.random.default_rng(seed)
    truth = random.normal(size=rows)
    observed = random.random(rows) < expit(2 * truth - 1)
    return observed, truth.round(1), (truth + 2 * random.normal(size=rows)).round()


@pytest.mark.parametrize("seed", range(3))
def test_areas_and_counts_agree_with_scikit_learn(seed):
    observed, score, _ = scores(seed)
    assert metrics.auroc(observed, score) == pytest.approx(reference.roc_auc_score(observed, score))
    assert metrics.auprc(observed, score) == pytest.approx(reference.average_precision_score(observed, score))
    precision, recall, f1, _ = reference.precision_recall_fscore_support(
        observed, score > 0, average="binary"
    )
    assert metrics.recall_f1_precision(observed, score > 0) == pytest.approx((recall, f1, precision))
    false_alarms, caught = metrics.roc_curve(observed, score)
    assert np.trapezoid(caught, false_alarms) == pytest.approx(metrics.auroc(observed, score))


def test_delong_equals_the_papers_sum_over_every_pair():
    observed, good, poor = scores(0)
    wins, their_wins = (np.sign(s[observed, None] - s[~observed]) / 2 + 0.5 for s in (good, poor))
    gain = wins - their_wins
    variance = gain.mean(1).var(ddof=1) / observed.sum() + gain.mean(0).var(ddof=1) / (~observed).sum()
    found = metrics.delong(observed, good, poor)
    assert (found.value, found.high) == pytest.approx((gain.mean(), gain.mean() + 1.959964 * variance**0.5))
    assert found.p < 0.001
    assert metrics.delong(observed, good, good).p == 1


def test_the_bootstrap_agrees_with_delong_and_is_not_narrowed_by_repeated_rows():
    observed, good, poor = scores(1)
    exact = metrics.delong(observed, good, poor)
    repeated = [np.repeat(values, 9) for values in (observed, good, poor)]
    grouped = bootstrap.areas(*repeated, groups=np.repeat(np.arange(len(observed)), 9)).auroc_gain
    assert (grouped.low, grouped.high) == pytest.approx((exact.low, exact.high), abs=0.012)
    ungrouped = bootstrap.areas(*repeated).auroc_gain
    assert ungrouped.high - ungrouped.low < (grouped.high - grouped.low) / 2


def test_the_bootstrap_equals_drawing_the_groups_rows_again(monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLES", 20)
    observed, good, poor = scores(3)
    groups, random = np.arange(len(observed)) % 30, np.random.default_rng(0)
    draws = [
        np.concatenate([np.flatnonzero(groups == group) for group in random.integers(30, size=30)])
        for _ in range(20)
    ]
    found = bootstrap.areas(observed, good, poor, groups=groups)
    for area, gain, metric in (
        (found.auroc, found.auroc_gain, reference.roc_auc_score),
        (found.auprc, found.auprc_gain, reference.average_precision_score),
    ):
        ours, theirs = (np.array([metric(observed[rows], s[rows]) for rows in draws]) for s in (good, poor))
        assert area.value == pytest.approx(metric(observed, good))
        assert (area.low, area.high) == pytest.approx(np.quantile(ours, [0.025, 0.975]))
        assert (gain.low, gain.high) == pytest.approx(np.quantile(ours - theirs, [0.025, 0.975]))


def test_the_calibration_slope_is_the_logistic_coefficient():
    observed, score, _ = scores(2, rows=5000)
    overconfident = metrics.calibration_slope(observed, expit(3 * score))
    expected = LogisticRegression(C=1e9, tol=1e-8).fit(3 * score[:, None], observed).coef_[0, 0]
    assert overconfident.value == pytest.approx(expected, abs=1e-4)
    assert overconfident.low < 2 / 3 < overconfident.high


def test_one_outcome_alone_has_no_score():
    observed, score = [False] * 4, [0.1, 0.2, 0.3, 0.4]
    assert np.isnan(metrics.auroc(observed, score))
    assert np.isnan(metrics.delong(observed, score).value)
    assert np.isnan(bootstrap.areas(observed, score, score).auprc.low)
    assert np.isnan(metrics.calibration_slope(observed, score).value)


def test_auroc_within_counts_only_pairs_of_one_group():
    observed, score, _ = scores(0)
    groups = np.arange(len(score)) % 7
    pairs = (groups[:, None] == groups) & observed[:, None] & ~observed
    ordered = (np.sign(score[:, None] - score) + 1) / 2

    assert metrics.auroc_within(observed, score, groups) == pytest.approx(ordered[pairs].mean())
    assert metrics.auroc_within(observed, groups, groups) == pytest.approx(0.5)
    assert np.isnan(metrics.auroc_within(observed, score, observed))


def test_repeating_each_patients_rows_does_not_narrow_the_calibration_slope():
    observed, score, _ = scores(0)
    once = observed, expit(2 * score - 1), np.arange(len(score))

    single = metrics.calibration_slope(*once)
    repeated = metrics.calibration_slope(*(np.tile(column, 10) for column in once))

    assert (repeated.low, repeated.high) == pytest.approx((single.low, single.high))
    assert single.low == pytest.approx(metrics.calibration_slope(*once[:2]).low, abs=0.05)


def test_a_few_large_groups_count_as_few():
    assert bootstrap.effective_groups(np.repeat(np.arange(30), 4)) == pytest.approx(30)
    assert bootstrap.effective_groups(np.r_[np.repeat(np.arange(5), 160), 5:25]) == pytest.approx(
        5.25, abs=0.01
    )
