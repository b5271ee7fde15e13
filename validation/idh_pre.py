"""Hypotension before a session: the HEMOBP figures, and simulated units on seeds that no test uses."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

from clinic.demo.simulation import Size, simulate
from predictors.evaluation import Trained, train
from predictors.families import idh_pre
from predictors.family import Options
from predictors.history import History
from predictors.metrics.classification import auroc
from predictors.schema.kinds import PLAN
from validation.figures import Figure, hypotension_figures, ranking_figures

SEEDS = (31_001, 31_002)
NOW = datetime(2026, 11, 4, 10, tzinfo=UTC)
SIZE = Size(past_patients=0, minute_days=1)


def run(data: Path) -> list[Figure]:
    return _real(data) + [figure for seed in SEEDS for figure in _simulated(seed)]


def _real(data: Path) -> list[Figure]:
    trained = train(idh_pre, History.read(data / "hemobp"))
    family = f"idh-pre: {trained.label}"
    return [
        *ranking_figures(family, "HEMOBP, later sessions", trained),
        Figure(family, "HEMOBP, later sessions", "`fall20` AUROC, mean of patients", _patients_mean(trained)),
        *hypotension_figures(family, "HEMOBP, later sessions", trained.predictions),
        *ranking_figures(family, "HEMOBP, unseen patients", trained, "unseen_"),
    ]


def _patients_mean(trained: Trained) -> str:
    """Every patient counts alike here, however few their events. One with a handful of sessions is left out."""
    rows = trained.predictions.filter(pl.len().over("patient_id", "definition") >= 20, definition="fall20")
    each = [auroc(own["observed"], own["predicted"]) for own in rows.partition_by("patient_id")]
    return f"{np.nanmean(each):.3f}"


def _simulated(seed: int) -> list[Figure]:
    """The figures of a unit that charts here, and how often it and a unit that only imports get a what-if."""
    unit = simulate(SIZE, seed=seed, now=NOW)
    as_begun = unit.tables["sessions"].with_columns(
        unit.truth["sessions"][f"starting_{code}"].alias(code) for code in PLAN
    )
    charted, imported = History.of(unit.tables | {"sessions": as_begun}), History.of(unit.tables)

    trained = train(idh_pre, charted)
    family, data = f"idh-pre: {trained.label}", f"Simulated, seed {seed}"
    found = ranking_figures(family, data, trained) + hypotension_figures(family, data, trained.predictions)

    from_imports = idh_pre.candidates(Options())[trained.method].fit(idh_pre.examples(imported, Options()))
    for plans, history, model in (("starting", charted, trained.model), ("edited", imported, from_imports)):
        estimates = idh_pre.estimate(model, history, idh_pre.when_to_predict(history, NOW))
        with_risk = sum(bool(estimate.values) for estimate in estimates)
        with_what_if = sum(bool(estimate.details.get("what_if")) for estimate in estimates)
        counts = f"{with_risk} and {with_what_if} of {len(estimates)}"
        found.append(Figure("idh-pre", data, f"Patients with a risk and a what-if, {plans} plans", counts))
    return found
