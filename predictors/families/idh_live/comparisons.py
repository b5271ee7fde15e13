"""The paper's tables: its comparators, its variable groups, and a unit that the model never saw."""

import numpy as np
import polars as pl

from predictors.families.idh_live.inputs import (
    EARLIER,
    OUTCOME,
    PRESSURES,
    SETTINGS,
    TERMS,
    TIME,
    VITAL_SIGNS,
)
from predictors.families.idh_live.models import Inputs, Networks, learnable
from predictors.families.idh_live.training import MIN_WINDOWS, terms
from predictors.family import BASELINE, Trial
from predictors.hypotension import scoring
from predictors.hypotension.definitions import DEFINITIONS
from predictors.metrics import bootstrap
from predictors.metrics import classification as metrics
from predictors.reporting.report import Table
from predictors.reporting.wording import p_value

Blocks = list[str | Table]


def comparators(trial: Trial) -> Blocks:
    if not trial.options.compare:
        return []
    predicted = {trial.candidates[name].label: risks for name, risks in trial.predicted.items()}
    return _against_first(trial.held_out, predicted, "Method")


def ablation(trial: Trial) -> Blocks:
    """The CNN on vital signs alone, and with each other group that the unit records."""
    if not trial.options.compare:
        return []
    fold = trial.folds[-1]
    training, held_out = trial.examples[fold.train], trial.examples[fold.test]
    inputs = Inputs.fit(training, terms(trial.options))
    recorded = inputs.channels.columns + inputs.constants.columns
    predicted = {}
    for group in (VITAL_SIGNS, PRESSURES, SETTINGS, TIME, EARLIER):
        if any(TERMS[name].group == group for name in recorded):
            given = [name for name in recorded if TERMS[name].group in (VITAL_SIGNS, group)]
            label = group if group == VITAL_SIGNS else f"{VITAL_SIGNS} + {group.lower()}"
            predicted[label] = Networks.fit(training, given, trial.options.seed).predict(held_out)
    return _against_first(held_out, predicted, "Inputs of the CNN")


def held_out_unit(trial: Trial) -> Blocks:
    """Score the second largest unit with the same method, trained on the other units alone."""
    sizes = trial.examples["unit"].drop_nulls().value_counts().sort("count", "unit", descending=True)
    if len(sizes) < 2:
        return []
    unit, windows = sizes.row(1)
    there = pl.col("unit").eq_missing(unit)
    training, held_out = trial.examples.filter(~there), trial.examples.filter(there)
    if windows < MIN_WINDOWS or not learnable(training):
        return [f"No unit could be held out: that needs two with {MIN_WINDOWS} windows each, and events."]
    predicted, baseline = (
        trial.candidates[name].fit(training).predict(held_out) for name in (trial.method, BASELINE)
    )
    table = scoring.held_out_table(held_out, predicted, baseline)
    title = f"{unit}, by a model trained on the other units"
    return [scoring.performance(table, title, key="held-out-unit")]


def _against_first(rows: pl.DataFrame, predicted: dict[str, np.ndarray], heading: str) -> Blocks:
    """A table for each definition, with every row tested against the first."""
    tables: Blocks = []
    first = next(iter(predicted))
    for column, definition in enumerate(OUTCOME):
        known = rows[definition].is_not_null().to_numpy()
        observed = rows[definition].drop_nulls().to_numpy()
        scores = {name: risks[known, column] for name, risks in predicted.items()}
        if len(np.unique(observed)) < 2 or any(np.isnan(score).any() for score in scores.values()):
            continue
        cells = [
            [
                name,
                f"{metrics.auroc(observed, score):.3f}",
                "reference" if name == first else p_value(metrics.delong(observed, score, scores[first]).p),
                f"{metrics.auprc(observed, score):.3f}",
                "reference"
                if name == first
                else p_value(bootstrap.areas(observed, score, scores[first]).auprc_gain.p),
            ]
            for name, score in scores.items()
        ]
        tables.append(
            Table(DEFINITIONS[definition], [heading, "AUROC", "DeLong p", "AUPRC", "Bootstrap p"], cells)
        )
    return tables
