"""The mortality figures: real cohorts, and simulations on seeds that no test uses."""

import itertools
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.published_cohort import HAZARD_RATIOS, published_cohort, published_history
from clinic.demo.simulation import Size, simulate
from predictors.estimators.cox import Cox, Design
from predictors.evaluation import run_trial, train
from predictors.families import mortality
from predictors.families.mortality.landmarks import Landmark, still_followed, summarise
from predictors.families.mortality.models import GROUP, SCORE, outcomes
from predictors.families.mortality.performance import held_out_c
from predictors.family import Options
from predictors.history import History
from predictors.metrics.concordance import Concordance
from predictors.numerics.interval import Interval
from predictors.prognosis.cohort import endings
from predictors.prognosis.curves import compare
from predictors.prognosis.factors import RISK_GROUPS
from predictors.reporting.verdicts import Verdict
from predictors.reporting.wording import with_interval
from predictors.selection.swarm import search
from validation.figures import Figure

FIRST_SEED = 10_000
NOW = datetime(2026, 6, 10, 12, tzinfo=UTC)

_figure = partial(Figure, "mortality")


def run(data: Path) -> list[Figure]:
    return [*_real(data), *_rio_by_time(data), *_simulated_units(), *_coverage(), *_noise(), *_searches()]


def _real(data: Path) -> list[Figure]:
    rows = []
    for name in ("rio", "nhanes"):
        report = train(mortality, History.read(data / name)).report
        ours, simple = (
            with_interval(Interval(scores["c_index"], scores["c_index_low"], scores["c_index_high"]))
            for scores in (report.held_out, report.baseline)
        )
        rows.append(_figure(name, "Held-out C", ours, f"{simple}, simple rule"))
        ours, simple = (f"{scores['brier_2y']:.3f}" for scores in (report.held_out, report.baseline))
        rows.append(_figure(name, "Held-out 2-year Brier score", ours, f"{simple}, simple rule"))
    return rows


def calibration_as_served(history: History) -> list[Landmark]:
    """Ask `estimate` for each held-out patient's 1-year risk, at each time on dialysis that they reached."""
    trial = run_trial(mortality, history, mortality.examples(history, Options()), Options())
    followed = still_followed(trial)

    scored = []
    for number, fold in enumerate(trial.folds):
        rows = followed.filter(fold=number)
        estimates = mortality.estimate(fold.chosen, history, rows.select("patient_id", "at"))
        risks = [found.values["risk_1y"].value if found.values else None for found in estimates]
        scored.append(rows.with_columns(risk=pl.Series(risks, dtype=pl.Float64)).drop_nulls("risk"))
    return summarise(pl.concat(scored), years=1)


def _rio_by_time(data: Path) -> list[Figure]:
    return [
        _figure(
            "rio",
            f"Held-out 1-year risk: {landmark.name.lower()}, {landmark.patients:,} patients",
            f"{landmark.predicted:.1%}",
            f"{landmark.observed.value:.1%} observed",
        )
        for landmark in calibration_as_served(History.read(data / "rio", "America/Sao_Paulo"))
    ]


def _simulated_units(first_seed: int = FIRST_SEED, units: int = 10, past_patients: int = 600) -> list[Figure]:
    """Train on a unit's past patients, since its current ones never die, and serve the current ones."""
    scored, gains = [], []
    for seed in range(first_seed, first_seed + units):
        unit = simulate(Size(100, 0, past_patients, 35, 0, 0), seed=seed, now=NOW)
        history, truth = History.of(unit.tables), unit.truth["patients"].drop_nulls("true_risk_1y_today")
        trained = train(mortality, history.only(history.outcomes["patient_id"]))
        gains.append((trained.report.held_out["c_index"], trained.report.baseline["c_index"]))

        estimates = mortality.estimate(trained.model, history, truth.select("patient_id", at=pl.lit(NOW)))
        for found, true_risk in zip(estimates, truth["true_risk_1y_today"], strict=True):
            if risk := found.values.get("risk_1y"):
                scored.append((true_risk, risk.value, risk.low, risk.high, found.baseline))

    true, ours, low, high, simple = np.array(scored, dtype=float).T
    ours_c, simple_c = np.mean(gains, axis=0)
    ours_error, simple_error = (100 * np.sqrt(np.mean((risks - true) ** 2)) for risks in (ours, simple))
    covered = np.mean((low <= true) & (true <= high))

    figure = partial(_figure, f"simulated units, {units} × {past_patients}")
    return [
        figure("Mean held-out C", f"{ours_c:.3f}", f"{simple_c:.3f}, simple rule"),
        figure("Current adults given a number", f"{len(scored) / (100 * units):.1%}"),
        figure("Mean 1-year risk", f"{ours.mean():.1%}", f"{true.mean():.1%} true"),
        figure(
            "RMSE against the true risk (points)", f"{ours_error:.1f}", f"{simple_error:.1f}, simple rule"
        ),
        figure("A patient's own true risk covered", f"{covered:.1%}", "95% nominal"),
    ]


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
        groups = compare(*endings(trial.held_out), trial.proposed[:, GROUP], RISK_GROUPS, out_of_fold=True)
        assert groups.test

        skill = Interval(c_index.value - 0.5, c_index.low - 0.5, c_index.high - 0.5)
        could_be_approved = Verdict.judge("death", "Death", skill=skill, gain=None).shows_skill
        found.append(
            (c_index.value, in_sample, could_be_approved, (groups.p or 0) < 0.05, groups.test.p < 0.05)
        )

    held_out, in_sample, approved, differ, uncorrected = pl.DataFrame(found, orient="row").mean().row(0)
    data = f"simulated noise, {cohorts} × 250"
    return [
        _figure(data, "Mean held-out C of the whale model", f"{held_out:.3f}", f"{in_sample:.3f} in-sample"),
        _figure(data, "Could be approved", f"{approved:.1%}", "0.5% nominal"),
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
