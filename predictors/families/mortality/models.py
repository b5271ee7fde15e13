"""A Cox model on the factors that one of the paper's four selections chose."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import polars as pl

from predictors.dialysis.age import ADULT_AGE
from predictors.estimators.cox import Cox, Design
from predictors.estimators.preparation import Preparation
from predictors.family import BASELINE, Candidate, Options
from predictors.numerics.arrays import Floats, Mask
from predictors.prognosis.cohort import horizon_days, horizons
from predictors.prognosis.curves import HORIZONS
from predictors.prognosis.factors import FACTORS
from predictors.selection.survival import forest_importance, stepwise
from predictors.selection.swarm import search
from predictors.storage import storable

SELECTIONS = {
    "full": "Full",
    "stepwise": "Stepwise",
    "rsf": "Random survival forest",
    "woa": "Whale optimisation",
}
WHALES = 30
# A larger cohort is searched on a sample of this size, and then fitted whole.
SEARCH_ROWS = 10_000

# The columns of a prediction. The risk at each of HORIZONS follows them.
SCORE, GROUP, FIRST_RISK = 0, 1, 2


def outcomes(rows: pl.DataFrame) -> tuple[Floats, Mask]:
    return rows["days"].to_numpy().astype(float), rows["died"].to_numpy() == 1


def terms(rows: pl.DataFrame, cut: bool) -> pl.DataFrame:
    """The factors as a model takes them: 0 or 1 at the paper's cuts, or in each factor's steps."""

    def term(code: str) -> pl.Expr:
        factor, value = FACTORS[code], pl.col(code)
        if cut:
            return (value >= factor.cut).cast(pl.Float64)
        return value.clip(1).log(2) if factor.skewed else value / factor.step

    return rows.select(term(code) for code in FACTORS)


@storable("mortality")
@dataclass(frozen=True)
class Prognosis:
    cut: bool
    # Its columns are the chosen factors, and it names those that no selection could have had.
    preparation: Preparation
    left_out: dict[str, str]
    cox: Cox
    # The same model shrunk against overfitting, which gives the risks.
    forecast: Cox
    # Age alone, for the baseline beside each estimate.
    by_age: Cox
    # The scores that divide the training patients into thirds.
    thirds: Floats
    horizons: list[int]
    covers_children: bool
    # The best C after each iteration of a whale search.
    trace: Floats

    @classmethod
    def fit(cls, rows: pl.DataFrame, method: str, *, cut: bool = False, seed: int = 0) -> Self:
        days, died = outcomes(rows)
        cut = cut and method != BASELINE
        values = terms(rows, cut)

        offered = Preparation.fit(values, ["age"] if method == BASELINE else list(FACTORS))
        left_out = dict(offered.left_out)
        # Days on dialysis at entry say nothing about years, and every patient will soon have years.
        if "years_on_dialysis" in offered.columns and (rows["years_on_dialysis"].quantile(0.95) or 0) < 0.5:
            left_out["years_on_dialysis"] = "nearly everyone entered as they began dialysis"
            offered = Preparation.fit(values, [code for code in offered.columns if code not in left_out])

        x = offered.imputed(values)
        design = Design(x, days, died)
        left_out |= dict.fromkeys(
            np.array(offered.columns)[~design.usable].tolist(), "adds nothing to the rest"
        )

        chosen, trace = _select(method, design, x, days, died, seed)
        chosen = chosen & design.usable
        cox = Cox().fit(x[:, chosen], days, died)

        return cls(
            cut,
            Preparation.fit(values, np.array(offered.columns)[chosen].tolist()),
            left_out,
            cox,
            Cox(considered=int(design.usable.sum())).fit(x[:, chosen], days, died),
            Cox(considered=1).fit(rows.select("age").to_numpy(), days, died),
            np.quantile(cox.predict(x[:, chosen]), [1 / 3, 2 / 3]),
            horizons(rows),
            bool((rows["age"] < ADULT_AGE).any()),
            trace,
        )

    @property
    def factors(self) -> list[str]:
        return self.preparation.columns

    def inputs(self, rows: pl.DataFrame) -> Floats:
        """Gaps take the training median. Time on dialysis only grows, so it stops at the longest seen."""
        x = self.preparation.imputed(terms(rows, self.cut))
        growing = np.array(self.factors, dtype=str) == "years_on_dialysis"
        return np.minimum(x, np.where(growing, self.preparation.highest, np.inf))

    def predict(self, rows: pl.DataFrame) -> Floats:
        x = self.inputs(rows)
        score = self.cox.predict(x)
        group = 1 + (score > self.thirds[1] + 1e-9).astype(int) - (score < self.thirds[0] - 1e-9)
        return np.column_stack(
            [score, group, *(self.forecast.risk(x, horizon_days(y))[:, 0] for y in HORIZONS)]
        )

    def hazard_ratios(self) -> dict[str, Floats]:
        """Ratio, low, high and p by factor; NaN for one that separates the dead from the living."""
        return dict(zip(self.factors, self.cox.hazard_ratios(), strict=True))


def _select(
    method: str, design: Design, x: Floats, days: Floats, died: Mask, seed: int
) -> tuple[Mask, Floats]:
    no_trace = np.empty(0)
    if method in ("full", BASELINE) or not design.usable.any():
        return design.usable, no_trace
    if method == "stepwise":
        return stepwise(design), no_trace
    if method == "rsf":
        return forest_importance(x, days, died, seed) > 0, no_trace
    if len(x) > SEARCH_ROWS:
        sample = np.random.default_rng(seed).permutation(len(x))[:SEARCH_ROWS]
        design = Design(x[sample], days[sample], died[sample]) if died[sample].any() else design
    found = search(design.concordance, x.shape[1], method="woa", agents=WHALES, seed=seed)
    return found.best, found.trace


def candidates(options: Options) -> dict[str, Candidate]:
    published = options.protocol == "published"
    contenders = ["woa"] if published else ["woa", "stepwise", "full", BASELINE]
    labels = {name: f"{label} Cox model" for name, label in SELECTIONS.items()} | {BASELINE: "Age alone"}
    return {
        name: Candidate(
            labels[name],
            partial(Prognosis.fit, method=name, cut=published, seed=options.seed),
            "contender" if name in contenders else "alternative",
        )
        for name in dict.fromkeys([*contenders, *labels])
    }
