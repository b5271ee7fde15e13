"""The paper's Figures 2-4: SLapRVFL's error against its nodes, iterations and penalties."""

import numpy as np
import polars as pl

from predictors.estimators.slaprvfl import PAPER_GRID, WIDE_GRID, SLapRVFL
from predictors.estimators.tuning import Grid, tune
from predictors.families.dry_weight.models import TUNING_FOLDS, lessons, problem
from predictors.family import Options
from predictors.numerics.arrays import Floats, at_most
from predictors.numerics.splits import patient_folds
from predictors.reporting.report import Axis, Chart, Series

MAX_ROWS = 1000
NODES = tuple(range(10, 150, 10))
ITERATIONS = (1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 100)


def tuning_curves(examples: pl.DataFrame, options: Options) -> list[Chart]:
    rows = lessons(examples[at_most(MAX_ROWS, len(examples))], options)
    _, X, y = problem(rows, options).arrays(rows)
    folds = patient_folds(rows["patient_id"], TUNING_FOLDS, options.seed)

    grid = PAPER_GRID if options.protocol == "published" else WIDE_GRID
    network = SLapRVFL(random_state=options.seed)
    penalties = tune(network, grid, X, y, folds)
    network.set_params(**penalties.best)

    everyone = np.arange(len(rows))
    # Rounded, lest a plot stretch rounding error over its whole height.
    by_nodes = tune(network, {"n_hidden": NODES}, X, y, folds).rmse.round(4)
    by_iterations = tune(network, {"max_iter": ITERATIONS}, X, y, [(everyone, everyone)]).rmse.round(4)

    validated = Axis("Cross-validated RMSE (kg)")
    return [
        Chart(
            "Penalties",
            Axis("λ₂", log=True),
            validated,
            _by_penalty(grid, penalties.rmse),
            key="tuning-penalties",
        ),
        Chart(
            "Hidden nodes",
            Axis("Hidden nodes"),
            validated,
            [Series("SLapRVFL", NODES, by_nodes, "line+points")],
            note="At the best penalties. The model keeps the paper's 100 nodes.",
            key="tuning-nodes",
        ),
        Chart(
            "Iterations",
            Axis("Iterations", log=True),
            Axis("RMSE on the training rows (kg)"),
            [Series("SLapRVFL", ITERATIONS, by_iterations, "line+points")],
            note="At the best penalties. The model keeps the paper's 10 iterations.",
            key="tuning-iterations",
        ),
    ]


def _by_penalty(grid: Grid, rmse: Floats) -> list[Series]:
    lines = list(zip(grid["lambda1"], rmse.reshape(len(grid["lambda1"]), -1), strict=True))
    return [
        Series(f"λ₁ = {penalty:.3g}", grid["lambda2"], line, "line+points")
        for penalty, line in lines[at_most(6, len(lines))]
    ]
