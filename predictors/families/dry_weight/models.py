"""SLapRVFL, its challenger, the simple rules and the paper's comparators."""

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
from predictors.estimators.correction import Correction, Problem, Search, Spread
from predictors.estimators.multikernel import MultiKernelRidge, MultiKernelSVR
from predictors.estimators.preparation import Preparation, ranges
from predictors.estimators.scaled import RidgeRegressor
from predictors.families.applicability import first_reason
from predictors.families.dry_weight.inputs import DEFAULT, POST_WEIGHTS, PUBLISHED, without_bcm
from predictors.families.dry_weight.limits import CHILD_AGES, is_child, weight_moved
from predictors.family import BASELINE, Candidate, Options
from predictors.numerics.splits import patient_folds
from predictors.storage import storable

TUNING_FOLDS = 5
BCM, LATEST_WEIGHT = "bcm", "latest-weight"
# A fitted method must cut the simple rule's error by this share: a near-constant one ties, and wins by chance.
MIN_GAIN = 0.03
# A prescription further than this share from the reference weight was mistyped.
MAX_PRESCRIPTION_GAP = 0.2
SPREAD_BY, RANGES = ["log_weight", "has_bcm"], ["age", "reference_weight"]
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
        found[name] = replace(found[name], role="contender", margin=MIN_GAIN)
    for name in ("rvfl", "linear"):
        found[name] = replace(found[name], role="alternative")

    published = options.protocol == "published"
    return found | {
        BCM: Candidate("BCM weight − OH", lambda _: _Multiple("normal_weight", 1.0), "comparator"),
        # It rises with retained fluid, so it is shown and never proposed.
        LATEST_WEIGHT: Candidate("Pre-dialysis weight × mean ratio", _fit_latest_weight, "comparator"),
        BASELINE: Candidate(
            "Reference weight × mean ratio", _fit_rule, "alternative" if published else "contender"
        ),
    }


def problem(rows: pl.DataFrame, options: Options, *, post_weights: bool = False) -> Problem:
    extra = list(POST_WEIGHTS) if post_weights else []
    if options.protocol == "published":
        # BMI is the paper's only measure of size. A unit with no heights has the weight itself.
        size = ["weight"] if rows["bmi"].null_count() > len(rows) / 2 else []
        return Problem("dry_weight", None, [*PUBLISHED, *size, *extra], ["log_weight"])
    return Problem("dry_weight", "reference_weight", [*DEFAULT, *extra], SPREAD_BY, RANGES)


def lessons(rows: pl.DataFrame, options: Options) -> pl.DataFrame:
    """The rows to fit. A measured patient also stands in for the unmeasured, of whom a unit may have few."""
    if options.protocol == "published":
        return rows
    return _default_lessons(rows)


def _default_lessons(rows: pl.DataFrame) -> pl.DataFrame:
    # A few such prescriptions are slips. Many are the unit's data, and the report must show how they fare.
    far = (rows["dry_weight"] / rows["reference_weight"] - 1).abs() > MAX_PRESCRIPTION_GAP
    if far.sum() <= len(rows) / 10:
        rows = rows.filter(~far)

    unmeasured = without_bcm(rows.drop_nulls("normal_weight"))
    return pl.concat([rows, unmeasured.filter(first_reason(weight_moved()).is_null())])


def _child_ages(rows: pl.DataFrame) -> dict[str, tuple[float, float]]:
    """The examples hold children only where there are enough to learn from."""
    return ranges(rows.filter(is_child).select(pl.col("age").alias(CHILD_AGES)), [CHILD_AGES])


def fit(options: Options, search: Search, rows: pl.DataFrame, *, post_weights: bool = False) -> Correction:
    rows = lessons(rows, options)
    folds = patient_folds(rows["patient_id"], TUNING_FOLDS, options.seed)
    with warnings.catch_warnings():
        # The back-propagation network's few iterations are part of its regularisation.
        warnings.simplefilter("ignore", ConvergenceWarning)
        fitted = search.fit(problem(rows, options, post_weights=post_weights), rows, folds)
    return replace(fitted, ranges=fitted.ranges | _child_ages(rows))


@storable("dry-weight-rule")
@dataclass(frozen=True)
class SimpleRule(Correction):
    """The reference weight times the unit's mean ratio of prescription to it, with a BCM and without."""

    ratio_with_bcm: float
    ratio_without_bcm: float

    def predict(self, rows: pl.DataFrame) -> np.ndarray:
        ratio = np.where(rows["has_bcm"].to_numpy() == 1, self.ratio_with_bcm, self.ratio_without_bcm)
        return ratio * rows["reference_weight"].to_numpy()


def _fit_rule(rows: pl.DataFrame) -> SimpleRule:
    rows = _default_lessons(rows)
    prescribed, reference = rows["dry_weight"].to_numpy(), rows["reference_weight"].to_numpy()

    measured = rows["has_bcm"].to_numpy() == 1
    with_bcm, without = (
        float(np.mean(prescribed[group] / reference[group])) if group.any() else 1.0
        for group in (measured, ~measured)
    )

    # Two means leave nothing to overfit, so their own errors can give the intervals.
    errors = np.where(measured, with_bcm, without) * reference - prescribed
    return SimpleRule(
        preparation=Preparation.fit(rows, []),
        estimator=None,
        anchor="reference_weight",
        setting={},
        spread=Spread.fit(rows, SPREAD_BY, errors),
        ranges=ranges(rows, RANGES) | _child_ages(rows),
        ratio_with_bcm=with_bcm,
        ratio_without_bcm=without,
    )


@dataclass(frozen=True)
class _Multiple:
    column: str
    ratio: float

    def predict(self, rows: pl.DataFrame) -> np.ndarray:
        return self.ratio * rows[self.column].to_numpy()


def _fit_latest_weight(rows: pl.DataFrame) -> _Multiple:
    return _Multiple("weight", float(np.mean((rows["dry_weight"] / rows["weight"]).to_numpy())))
