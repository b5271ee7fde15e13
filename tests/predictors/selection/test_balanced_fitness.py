import numpy as np
import pytest
from scipy.special import expit

from predictors.estimators.calibrated_booster import CalibratedBooster
from predictors.selection.balanced_fitness import SubsetJudge, cost


@pytest.fixture(scope="module")
def judge():
    """Of 30 columns, the first acts linearly, the second as a U, and the next two only together."""
    random = np.random.default_rng(0)
    x = random.normal(size=(8000, 30))
    margin = x[:, 0] + 1.5 * np.abs(x[:, 1]) + 2.5 * (x[:, 2] > 0) * (x[:, 3] > 0) - 3
    return SubsetJudge(
        x, random.random(len(x)) < expit(margin), CalibratedBooster(trees=40, learning_rate=0.2)
    )


def test_the_cost_is_the_papers_equation():
    assert cost(0.764, np.arange(67) < 36) == pytest.approx(0.99 * 0.236 + 0.01 * 36 / 67)


@pytest.mark.parametrize("method", ["pso", "gwo"])
@pytest.mark.parametrize("objective", ["recall", "f1"])
def test_a_swarm_keeps_the_signal_drops_most_noise_and_beats_chance(judge, method, objective):
    found = judge.select(method, objective)
    assert found.subset[:4].all()
    assert found.subset[4:].sum() <= 8
    assert found.search.fitness > judge.select("random", objective).search.fitness


def test_the_quick_cost_ranks_subsets_as_refitted_trees_do(judge):
    subsets = np.random.default_rng(1).random((12, 30)) < 0.5
    quick, full = (
        [costed(subset, "f1") for subset in subsets] for costed in (judge.quick_cost, judge.full_cost)
    )
    assert np.corrcoef(quick, full)[0, 1] > 0.9
