"""SLapRVFL, its challenger, the baseline and the paper's comparators."""

import warnings
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from predictors.estimators import slaprvfl
from predictors.estimators.correction import Correction, Problem, Search
from predictors.estimators.multikernel import MultiKernelRidge, MultiKernelSVR
from predictors.estimators.scaled import RidgeRegressor
from predictors.families.dry_weight.inputs import DEFAULT, POST_WEIGHTS, PUBLISHED, without_bcm
from predictors.family import BASELINE, Candidate, Options
from predictors.numerics.splits import patient_folds

TUNING_FOLDS = 5
BCM = "bcm"
_PENALTIES = (0.1, 1.0, 10.0, 100.0, 1000.0)


def searches(options: Options) -> dict[str, tuple[str, Search]]:
    grid = slaprvfl.PAPER_GRID if options.protocol == "published" else slaprvfl.WIDE_GRID
    network = MLPRegressor(hidden_layer_sizes=(10,), solver="lbfgs", max_iter=100, random_state=options.seed)
    scaled = TransformedTargetRegressor(
        make_pipeline(StandardScaler(), network), transformer=StandardScaler()
    )
    return {
        "slaprvfl": ("SLapRVFL", Search(slaprvfl.SLapRVFL(random_state=options.seed), grid, slaprvfl.KEEP)),
        "ridge": ("Ridge", Search(RidgeRegressor(), {"alpha": _PENALTIES}, keep=1)),
        "rvfl": ("RVFL", Search(slaprvfl.RVFL(random_state=options.seed), {"alpha": _PENALTIES})),
        "linear": ("Linear regression", Search(RidgeRegressor(alpha=0))),
        "back-propagation": (
            "Back-propagation network",
            Search(scaled, {"regressor__mlpregressor__alpha": (0.1, 3.0, 30.0)}),
        ),
        "multi-kernel-ridge": (
            "Multi-kernel ridge",
            Search(MultiKernelRidge(), {"alpha": (0.01, 0.1, 1, 10)}),
        ),
        "multi-kernel-svr": ("Multi-kernel SVR", Search(MultiKernelSVR(), {"C": (0.3, 3.0, 30.0)})),
    }


def candidates(options: Options) -> dict[str, Candidate]:
    found = {
        name: Candidate(label, partial(fit, options, search), "comparator")
        for name, (label, search) in searches(options).items()
    }
    for name in ("slaprvfl", "ridge"):
        found[name] = replace(found[name], role="contender")
    for name in ("rvfl", "linear"):
        found[name] = replace(found[name], role="alternative")
    return found | {
        BCM: Candidate("BCM weight − OH", lambda _: _Multiple("normal_weight", 1.0), "comparator"),
        # It rises with retained fluid, so it is shown and never proposed.
        BASELINE: Candidate("Pre-dialysis weight × mean ratio", _fit_baseline, "comparator"),
    }


def problem(rows: pl.DataFrame, options: Options, *, post_weights: bool = False) -> Problem:
    extra = list(POST_WEIGHTS) if post_weights else []
    if options.protocol == "published":
        # BMI is the paper's only measure of size. A unit with no heights has the weight itself.
        size = ["weight"] if rows["bmi"].null_count() > len(rows) / 2 else []
        return Problem("dry_weight", None, [*PUBLISHED, *size, *extra], ["log_weight"])
    ranges = ["age", "reference_weight"]
    return Problem("dry_weight", "reference_weight", [*DEFAULT, *extra], ["log_weight", "has_bcm"], ranges)


def lessons(rows: pl.DataFrame, options: Options) -> pl.DataFrame:
    """The rows to fit. A measured patient also stands in for the unmeasured, of whom a unit may have few."""
    if options.protocol == "published":
        return rows
    return pl.concat([rows, without_bcm(rows.drop_nulls("normal_weight"))])


def fit(options: Options, search: Search, rows: pl.DataFrame, *, post_weights: bool = False) -> Correction:
    rows = lessons(rows, options)
    folds = patient_folds(rows["patient_id"], TUNING_FOLDS, options.seed)
    with warnings.catch_warnings():
        # The back-propagation network's few iterations are part of its regularisation.
        warnings.simplefilter("ignore", ConvergenceWarning)
        return search.fit(problem(rows, options, post_weights=post_weights), rows, folds)


@dataclass(frozen=True)
class _Multiple:
    column: str
    ratio: float

    def predict(self, rows: pl.DataFrame) -> np.ndarray:
        return self.ratio * rows[self.column].to_numpy()


def _fit_baseline(rows: pl.DataFrame) -> _Multiple:
    return _Multiple("weight", float(np.mean((rows["dry_weight"] / rows["weight"]).to_numpy())))
