import numpy as np
import pytest

from predictors.selection.swarm import SWARMS, search


def planted(features, seed):
    """A fitness that peaks at 0 on one subset, and charges each wrong feature its own price."""
    rng = np.random.default_rng(1000 + seed)
    best, price = rng.random(features) < 0.4, rng.uniform(0.2, 1, features)
    return lambda subset: -price[subset != best].sum()


@pytest.mark.parametrize(("method", "agents"), [("woa", 30), ("pso", 10), ("gwo", 10)])
def test_a_swarm_beats_random_search_at_an_equal_budget(method, agents):
    def best(method, seed):
        return search(planted(30, seed), 30, method=method, agents=agents, seed=seed).fitness

    gains = [best(method, seed) - best("random", seed) for seed in range(6)]
    assert min(gains) > 0


@pytest.mark.parametrize("method", SWARMS)
def test_each_subset_is_scored_once_and_never_empty(method):
    seen = []

    def fewer_is_better(subset):
        seen.append(tuple(subset))
        return -subset.sum()

    found = search(fewer_is_better, 4, method=method, agents=10, iterations=30)
    assert len(seen) == len(set(seen)) == len(found.subsets)
    assert found.best.sum() == 1


@pytest.mark.parametrize("method", SWARMS)
def test_a_seed_repeats_and_the_trace_climbs_to_the_best(method):
    fitness = planted(20, 0)
    first, again = (search(fitness, 20, method=method, agents=5, iterations=20, seed=3) for _ in range(2))
    assert np.array_equal(first.subsets, again.subsets)
    assert len(first.trace) == 20
    assert np.all(np.diff(first.trace) >= 0)
    assert first.trace[-1] == first.fitness == fitness(first.best)


def test_ties_go_to_the_smaller_subset_and_a_failed_fit_ranks_last():
    found = search(lambda s: np.nan if s[1] else float(s[0]), 3, method="random", agents=20, iterations=5)
    assert found.best.tolist() == [True, False, False]
    assert found.subsets[-1][1]
