"""The mortality figures: real cohorts, and simulations on seeds that no test uses."""

import itertools
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.published_cohort import HAZARD_RATIOS, published_cohort, published_history
from predictors.estimators.cox import Cox, Design
from predictors.evaluation import run_trial, train
from predictors.families import mortality
from predictors.families.mortality.models import GROUP, SCORE, outcomes
from predictors.families.mortality.performance import held_out_c
from predictors.family import Options
from predictors.history import History
from predictors.metrics.concordance import Concordance
from predictors.numerics.interval import Interval
from predictors.prognosis.curves import compare
from predictors.prognosis.factors import RISK_GROUPS
from predictors.reporting.wording import with_interval
from predictors.selection.swarm import search
from validation.figures import Figure

FIRST_SEED = 10_000

_figure = partial(Figure, "mortality")


def run(data: Path) -> list[Figure]:
    return [*_real(data), *_coverage(), *_noise(), *_searches()]


def _real(data: Path) -> list[Figure]:
    rows = []
    for name in ("rio", "nhanes"):
        report = train(mortality, History.read(data / name)).report
        ours, age = (
            with_interval(Interval(scores["c_index"], scores["c_index_low"], scores["c_index_high"]))
            for scores in (report.held_out, report.baseline)
        )
        rows.append(_figure(name, "Held-out C", ours, f"{age}, age alone"))
        ours, age = (f"{scores['brier_2y']:.3f}" for scores in (report.held_out, report.baseline))
        rows.append(_figure(name, "Held-out 2-year Brier score", ours, f"{age}, age alone"))
    return rows


def _coverage(cohorts: int = 500) -> list[Figure]:
    covered = []
    for seed in range(FIRST_SEED, FIRST_SEED + cohorts):
        _, low, high, _ = Cox().fit(*published_cohort(seed)).hazard_ratios().T
        covered.append((low <= HAZARD_RATIOS) & (high >= HAZARD_RATIOS))
    each = np.mean(covered, axis=0)
    figure = f"{each.mean():.1%} (by factor, {each.min():.1%} to {each.max():.1%})"
    return [
        _figure(f"simulated Table 4, {cohorts} × 829", "True hazard ratios covered", figure, "95% nominal")
    ]


def _noise(cohorts: int = 200) -> list[Figure]:
    found, options = [], Options(method="woa")
    for seed in range(FIRST_SEED, FIRST_SEED + cohorts):
        history = published_history(seed, 250, np.ones(16))
        examples = mortality.examples(history, options)
        trial = run_trial(mortality, history, examples, options)
        c_index = held_out_c(trial.held_out, trial.proposed)
        in_sample = Concordance(*outcomes(examples))(trial.refit().predict(examples)[:, SCORE])
        groups = compare(*outcomes(trial.held_out), trial.proposed[:, GROUP], RISK_GROUPS, out_of_fold=True)
        assert groups.test
        found.append(
            (c_index.value, in_sample, c_index.low > 0.5, (groups.p or 0) < 0.05, groups.test.p < 0.05)
        )

    held_out, in_sample, called, differ, uncorrected = pl.DataFrame(found, orient="row").mean().row(0)
    data = f"simulated noise, {cohorts} × 250"
    return [
        _figure(data, "Mean held-out C of the whale model", f"{held_out:.3f}", f"{in_sample:.3f} in-sample"),
        _figure(data, "Called better than chance", f"{called:.1%}", "2.5% nominal"),
        _figure(
            data, "Risk groups differ at p < 0.05", f"{differ:.1%}", f"{uncorrected:.1%} without halving χ²"
        ),
    ]


def _searches(cohorts: int = 20) -> list[Figure]:
    gaps: dict[str, list[float]] = {"woa": [], "random": []}
    fits: dict[str, list[int]] = {"woa": [], "random": []}
    for seed in range(FIRST_SEED, FIRST_SEED + cohorts):
        design = Design(*published_cohort(seed, ratios=HAZARD_RATIOS[:12]))
        best = max(design.concordance(np.array(s)) for s in itertools.product((False, True), repeat=12))
        for method in gaps:
            found = search(design.concordance, 12, method=method, agents=30, seed=seed)
            gaps[method].append(best - found.fitness)
            fits[method].append(len(found.scores))

    whales, chance = (
        f"mean {np.mean(gaps[m]):.5f}, worst {max(gaps[m]):.5f}, in {np.mean(fits[m]):.0f} fits" for m in gaps
    )
    measure = "Whale search's gap to the best C of all 4,096 subsets"
    return [
        _figure(
            f"simulated Table 4, 12 factors, {cohorts} × 829", measure, whales, f"{chance}, random search"
        )
    ]
