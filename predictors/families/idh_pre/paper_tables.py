"""The paper's Table 1 and convergence figure: XGBoost with every input, and after each of four searches."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import compress

import numpy as np
import polars as pl

from predictors.families.idh_pre.fitting import SWARMS, booster, judge, method_label
from predictors.families.idh_pre.inputs import FEATURES
from predictors.families.idh_pre.models import HEADLINE, prepared
from predictors.family import Options
from predictors.metrics.classification import auroc, recall_f1_precision
from predictors.numerics.arrays import Split
from predictors.reporting.report import Axis, Chart, Series, Table
from predictors.reporting.wording import UNDEFINED

# A report has sixteen searches or more. The trees that it scores still learn from every session.
SEARCH_ROWS = 10_000
MEASURES = [
    *(
        f"{outcome} {measure}"
        for outcome in ("Event", "No event")
        for measure in ("recall", "F1", "precision")
    ),
    "Accuracy",
    "AUROC",
    "Inputs",
]


@dataclass(frozen=True)
class Comparison:
    """One split's results, by method."""

    measures: dict[str, list[float]]
    kept: dict[str, list[str]]
    traces: dict[str, np.ndarray]


def compare(examples: pl.DataFrame, split: Split, options: Options) -> Comparison:
    training, test = (examples[rows] for rows in split)
    preparation, subsets = judge(training, options, SEARCH_ROWS)
    found = {name: subsets.select(*search, seed=options.seed) for name, search in SWARMS.items()}
    masks = {"xgboost": np.ones(len(preparation.columns), dtype=bool)}
    masks |= {name: selection.subset for name, selection in found.items()}
    known, unseen = prepared(preparation, training), prepared(preparation, test)
    observed = test[HEADLINE].to_numpy()
    kept = {name: list(compress(preparation.columns, mask)) for name, mask in masks.items()}

    @cache
    def score(*columns: str) -> list[float]:
        mask = np.isin(preparation.columns, columns)
        trees = booster(columns, options).fit_uncalibrated(known[:, mask], training[HEADLINE].to_numpy())
        margin = trees.margin(unseen[:, mask])
        flagged = margin > 0
        return [
            *recall_f1_precision(observed, flagged),
            *recall_f1_precision(~observed, ~flagged),
            float(np.mean(flagged == observed)),
            auroc(observed, margin),
            len(columns),
        ]

    measures = {name: score(*columns) for name, columns in kept.items()}
    return Comparison(measures, kept, {name: -selection.search.trace for name, selection in found.items()})


def table(comparisons: Sequence[Comparison], subject: str) -> Table:
    def cell(measure: str, values: np.ndarray) -> str:
        decimals = 0 if measure == "Inputs" else 3
        if not len(values := values[~np.isnan(values)]):
            return UNDEFINED
        spread = f" ({values.std(ddof=1):.{decimals}f})" if len(values) > 1 else ""
        return f"{values.mean():.{decimals}f}{spread}"

    rows = [
        [
            method_label(name),
            *map(cell, MEASURES, np.transpose([fold.measures[name] for fold in comparisons])),
        ]
        for name in comparisons[0].measures
    ]
    note = (
        "The event is a systolic fall of 20 mmHg. Trees learn from a 1:1 undersample and flag a session at "
        "an uncalibrated score of 0.5. Each search saw only its own training sessions."
    )
    folds = f" Cells hold the mean (SD) of {len(comparisons)} folds." if len(comparisons) > 1 else ""
    return Table(f"Selection methods, {subject}", ["Method", *MEASURES], rows, note + folds)


def convergence(comparison: Comparison) -> Chart:
    panels = {"recall": "Cost under recall", "f1": "Cost under F1"}
    series = []
    for name, trace in comparison.traces.items():
        swarm, objective = SWARMS[name]
        steps, panel = np.arange(1, len(trace) + 1), list(panels).index(objective)
        series.append(Series(swarm.upper(), steps, trace, "steps", group=swarm, panel=panel))
    note = "The lowest cost so far: 0.99 × (1 − recall or F1) + 0.01 × the share of inputs kept."
    return Chart(
        "Convergence", Axis("Iteration"), [Axis(title) for title in panels.values()], series, note=note
    )


def kept_inputs(comparison: Comparison) -> Table:
    rows = [
        [FEATURES[column].label, *("Kept" if column in comparison.kept[name] else "" for name in SWARMS)]
        for column in comparison.kept["xgboost"]
    ]
    columns = [method_label(name).removeprefix("XGBoost, ") for name in SWARMS]
    return Table("Inputs that each search kept", ["Input", *columns], rows)
