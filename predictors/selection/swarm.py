"""One binary feature selector, with the moves of whales, particles, grey wolves or chance.

Each agent has a continuous position, which a transfer rule turns into a subset. The search scores the
subsets, remembers every score, and asks the swarm for its next move. Fitness is maximised.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from predictors.numerics.arrays import Floats, Mask

Fitness = Callable[[Mask], float]


@dataclass(frozen=True)
class SearchResult:
    """What a search found. Of subsets with equal fitness, the smaller ranks first."""

    subsets: Mask  # (distinct subsets, features), best first
    scores: Floats  # their fitness
    trace: Floats  # the best fitness so far, after each iteration

    @property
    def best(self) -> Mask:
        return self.subsets[0]

    @property
    def fitness(self) -> float:
        return float(self.scores[0])


class Swarm(Protocol):
    """Agents that propose subsets, and move by how those scored."""

    def __init__(self, agents: int, features: int, rng: np.random.Generator) -> None: ...

    def subsets(self) -> Mask:
        """The subset at each agent's position: (agents, features)."""

    def move(self, subsets: Mask, scores: Floats, elapsed: float) -> None:
        """Learn from the scores of `subsets`. `elapsed` rises from 0 towards 1 over the search."""


class Chance:
    """Fresh random subsets at every iteration: the reference that a swarm has to beat."""

    def __init__(self, agents: int, features: int, rng: np.random.Generator) -> None:
        self.shape = (agents, features)
        self.rng = rng

    def subsets(self) -> Mask:
        return self.rng.random(self.shape) < 0.5

    def move(self, subsets: Mask, scores: Floats, elapsed: float) -> None:
        """Chance learns nothing."""


class Whales:
    """Whale optimisation (Mirjalili and Lewis, 2016). A feature is in when sigmoid(X) ≥ 0.5, so X ≥ 0."""

    def __init__(self, agents: int, features: int, rng: np.random.Generator) -> None:
        self.rng = rng
        self.position = rng.uniform(-1, 1, (agents, features))
        self.prey = self.position[0]
        self.prey_score = -np.inf

    def subsets(self) -> Mask:
        return self.position >= 0

    def move(self, subsets: Mask, scores: Floats, elapsed: float) -> None:
        x, rng = self.position, self.rng
        if scores.max() > self.prey_score:
            self.prey = x[scores.argmax()]
            self.prey_score = scores.max()

        # The paper's A, C and l, as vectors: one draw for a whole whale could only add features, or only drop them.
        reach = 2 * (1 - elapsed) * rng.uniform(-1, 1, x.shape)
        pull = rng.uniform(0, 2, x.shape)
        turn = rng.uniform(-1, 1, x.shape)

        random_whales = x[rng.integers(len(x), size=len(x))]
        target = np.where(np.abs(reach) < 1, self.prey, random_whales)
        encircling = target - reach * np.abs(pull * target - x)
        spiralling = np.abs(self.prey - x) * np.exp(turn) * np.cos(2 * np.pi * turn) + self.prey

        encircles = rng.random((len(x), 1)) < 0.5
        self.position = np.clip(np.where(encircles, encircling, spiralling), -1, 1)


class _Sampled:
    """A feature is in when a uniform draw falls below S4(x) = 1/(1 + e^(−x/3))."""

    def __init__(self, agents: int, features: int, rng: np.random.Generator) -> None:
        self.rng = rng
        # At the bound a draw still flips about one feature, so a settled swarm keeps searching nearby.
        self.bound = 3 * np.log(max(features - 1, 2))
        self.position = rng.uniform(-self.bound, self.bound, (agents, features))

    def subsets(self) -> Mask:
        return self.rng.random(self.position.shape) < 1 / (1 + np.exp(-self.position / 3))

    def corners(self, subsets: Mask) -> Floats:
        """The positions that stand for subsets. A score belongs to the bits drawn, not to their odds."""
        return np.where(subsets, self.bound, -self.bound)


class Particles(_Sampled):
    """Particle swarm (Kennedy and Eberhart, 1995), with inertia falling from 0.9 to 0.4 and c₁ = c₂ = 2."""

    def __init__(self, agents: int, features: int, rng: np.random.Generator) -> None:
        super().__init__(agents, features, rng)
        self.velocity = np.zeros((agents, features))
        self.own_best = self.position.copy()
        self.own_score = np.full(agents, -np.inf)

    def move(self, subsets: Mask, scores: Floats, elapsed: float) -> None:
        better = scores > self.own_score
        self.own_best[better] = self.corners(subsets[better])
        self.own_score[better] = scores[better]
        swarm_best = self.own_best[self.own_score.argmax()]

        x = self.position
        inertia = 0.9 - 0.5 * elapsed
        cognitive, social = self.rng.uniform(0, 2, (2, *x.shape))
        velocity = inertia * self.velocity + cognitive * (self.own_best - x) + social * (swarm_best - x)

        self.velocity = np.clip(velocity, -self.bound, self.bound)
        self.position = np.clip(x + self.velocity, -self.bound, self.bound)


class Wolves(_Sampled):
    """Grey wolf optimiser (Mirjalili, Mirjalili and Lewis, 2014): the pack follows the three best so far."""

    def __init__(self, agents: int, features: int, rng: np.random.Generator) -> None:
        super().__init__(agents, features, rng)
        self.leaders: Floats = np.empty((0, features))
        self.leader_scores: Floats = np.empty(0)

    def move(self, subsets: Mask, scores: Floats, elapsed: float) -> None:
        candidates = np.vstack([self.leaders, self.corners(subsets)])
        pack, first_seen = np.unique(candidates, axis=0, return_index=True)
        pack_scores = np.concatenate([self.leader_scores, scores])[first_seen]

        top = np.argsort(-pack_scores, kind="stable")[:3]
        self.leaders = pack[top]
        self.leader_scores = pack_scores[top]

        # Each wolf takes the mean of a step towards each leader, with the paper's A and C.
        leaders = self.leaders[:, None]
        shape = (len(top), *self.position.shape)
        reach = 2 * (1 - elapsed) * self.rng.uniform(-1, 1, shape)
        pull = self.rng.uniform(0, 2, shape)

        steps = leaders - reach * np.abs(pull * leaders - self.position)
        self.position = np.clip(steps.mean(axis=0), -self.bound, self.bound)


SWARMS: dict[str, type[Swarm]] = {"woa": Whales, "pso": Particles, "gwo": Wolves, "random": Chance}


def search(
    fitness: Fitness,
    features: int,
    *,
    method: str,
    agents: int,
    iterations: int = 100,
    seed: int = 0,
) -> SearchResult:
    """The subset of `features` columns with the highest fitness, within `agents` × `iterations` proposals.

    `fitness` takes a boolean mask. It is called once for each distinct subset and never for the empty one,
    which is replaced by one random feature. A fitness of NaN ranks last.
    """
    if method not in SWARMS:
        raise ValueError(f"Unknown search {method!r}. Choose from {', '.join(SWARMS)}.")
    if min(features, agents, iterations) < 1:
        raise ValueError("A search needs at least one feature, one agent and one iteration.")

    rng = np.random.default_rng(seed)
    swarm = SWARMS[method](agents, features, rng)
    known: dict[bytes, float] = {}

    def score(subset: Mask) -> float:
        key = subset.tobytes()
        if key not in known:
            value = float(fitness(subset.copy()))
            known[key] = -np.inf if np.isnan(value) else value
        return known[key]

    best_by_iteration = np.empty(iterations)
    for iteration in range(iterations):
        subsets = swarm.subsets()
        empty = np.flatnonzero(~subsets.any(axis=1))
        subsets[empty, rng.integers(features, size=len(empty))] = True

        scores = np.array([score(subset) for subset in subsets])
        best_by_iteration[iteration] = scores.max()
        swarm.move(subsets, scores, iteration / iterations)

    visited = np.frombuffer(b"".join(known), dtype=bool).reshape(-1, features)
    values = np.fromiter(known.values(), float)
    ranked = np.lexsort((visited.sum(axis=1), -values))
    return SearchResult(visited[ranked], values[ranked], np.maximum.accumulate(best_by_iteration))
