import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from predictors.metrics import agreement

# Peak flow by two meters: Bland and Altman, Lancet 1986, first readings. They give −2.1 and 38.8 L/min.
WRIGHT = [494, 395, 516, 434, 476, 557, 413, 442, 650, 433, 417, 656, 267, 478, 178, 423, 427]
MINI = [512, 430, 520, 428, 500, 600, 364, 380, 658, 445, 432, 626, 260, 477, 259, 350, 451]


def test_single_measurements_match_the_published_example():
    errors = agreement.differences(MINI, WRIGHT)
    result = agreement.bland_altman(errors)
    assert (result.bias, result.sd) == pytest.approx((-2.1, 38.8), abs=0.05)
    assert result.limits == pytest.approx((-78.1, 73.9), abs=0.05)
    assert result.bias_interval == pytest.approx(tuple(stats.ttest_1samp(errors, 0).confidence_interval()))
    assert (result.outside, result.count) == (1, 17)


def test_repeated_measurements_match_an_analysis_of_variance():
    random = np.random.default_rng(0)
    patients = [random.normal(random.normal(0, 2), 0.5, size) for size in (2, 9, 4, 1, 14, 6)]
    sizes = np.array([len(errors) for errors in patients])
    within = sum(len(errors) * errors.var() for errors in patients) / (sizes.sum() - len(sizes))
    between_square = stats.f_oneway(*patients).statistic * within
    divisor = (sizes.sum() ** 2 - (sizes**2).sum()) / ((len(sizes) - 1) * sizes.sum())

    order = random.permutation(sizes.sum())
    errors, names = np.concatenate(patients)[order], np.repeat(list("abcdef"), sizes)[order]
    result = agreement.bland_altman(errors, names)
    assert result.sd == pytest.approx(np.sqrt((between_square - within) / divisor + within))
    assert result.sd > agreement.bland_altman(errors).sd


def test_one_unlucky_repeat_does_not_set_the_limits_for_everyone():
    errors, patients = [2, -2, 0.1, -0.2, 0.3, 0, -0.1], "aabcdef"
    assert agreement.bland_altman(errors, list(patients)).sd == pytest.approx(np.std(errors, ddof=1))


def test_equal_repeats_give_the_bias_interval_of_the_patients_means():
    random = np.random.default_rng(1)
    errors = random.normal(0, 2, (8, 1)) + random.normal(0, 0.5, (8, 5))
    result = agreement.bland_altman(errors.ravel(), np.repeat(range(8), 5))
    expected = stats.ttest_1samp(errors.mean(axis=1), 0).confidence_interval()
    assert result.bias_interval == pytest.approx(tuple(expected))


def test_errors_match_scikit_learn():
    summary = agreement.error_summary(MINI, WRIGHT)
    assert summary == pytest.approx(
        {
            "rmse": metrics.root_mean_squared_error(MINI, WRIGHT),
            "mae": metrics.mean_absolute_error(MINI, WRIGHT),
            "mape": 100 * metrics.mean_absolute_percentage_error(MINI, WRIGHT),
            "r2": metrics.r2_score(MINI, WRIGHT),
            "r": stats.pearsonr(MINI, WRIGHT).statistic,
        }
    )


def test_undefined_figures_are_left_out():
    assert agreement.error_summary([0, 0], [1, -1]) == {"rmse": 1, "mae": 1}


def test_the_folded_distribution_peaks_at_the_median():
    errors, height = agreement.folded_distribution([3, -1, 0.5])
    assert errors.tolist() == [-1, 0.5, 3]
    assert height.tolist() == [25, 50, 25]


def test_the_rmse_interval_is_not_fooled_by_repeats():
    errors = np.random.default_rng(0).normal(size=20)
    repeated = agreement.rmse_interval(np.repeat(errors, 10), np.repeat(range(20), 10))
    assert repeated == pytest.approx(agreement.rmse_interval(errors))
    assert agreement.rmse_interval(errors, np.zeros(20)) is None


def test_equally_good_methods_seldom_differ_even_on_four_days():
    random, days = np.random.default_rng(0), np.repeat(range(4), 10)
    errors = random.normal(size=(1000, 2, 4))[..., days] + random.normal(0, 0.5, (1000, 2, 40))
    better = [agreement.rmse_interval(first, days, minus=second)[1] < 0 for first, second in errors]
    assert np.mean(better) < 0.04


@pytest.mark.parametrize("count", [12, 200])
def test_the_half_width_covers_nine_new_errors_in_ten(count):
    errors = np.random.default_rng(0).standard_t(4, (2000, count + 1))
    covered = [abs(row[0]) <= agreement.conformal_half_width(row[1:]) for row in errors]
    assert np.mean(covered) == pytest.approx(0.9, abs=0.025)
