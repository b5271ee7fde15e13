"""The paper's Tables 2, 3 and 4 and its figures, for this cohort."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from scipy.stats import chi2_contingency

from predictors.estimators.cox import Cox
from predictors.families.mortality.models import SELECTIONS, Prognosis, outcomes, terms
from predictors.numerics.arrays import Floats
from predictors.prognosis.cohort import endings
from predictors.prognosis.curves import compare
from predictors.prognosis.factors import FACTORS
from predictors.reporting.report import Axis, Chart, Rule, Series, Table
from predictors.reporting.wording import p_value


def _recorded(values: pl.DataFrame) -> dict[str, Floats]:
    return {column.name: column.to_numpy() for column in values if column.null_count() < len(column)}


def _ratio(row: Floats) -> str:
    ratio, low, high, p = row
    return "separation" if np.isnan(ratio) else f"{ratio:.2f} ({low:.2f}–{high:.2f}), p {p_value(p)}"


def characteristics(rows: pl.DataFrame) -> Table:
    died = outcomes(rows)[1]
    groups = (np.ones_like(died), ~died, died)

    def counts(members: np.ndarray) -> list[str]:
        return [f"{(members & g).sum():,} ({(members & g).sum() / max(1, g.sum()):.1%})" for g in groups]

    lines = []
    for code, above in _recorded(terms(rows, cut=True)).items():
        cells = np.array([[((above == level) & group).sum() for group in groups[1:]] for level in (1, 0)])
        testable = cells.sum(axis=0).all() and cells.sum(axis=1).all()
        p = p_value(chi2_contingency(cells).pvalue) if testable else "–"
        lines.append([FACTORS[code].level(True), *counts(above == 1), p])
        lines.append([FACTORS[code].level(False), *counts(above == 0), ""])
        if np.isnan(above).any():
            lines.append([f"{FACTORS[code].label} not recorded", *counts(np.isnan(above)), ""])
    headings = [f"{name} (n = {g.sum():,})" for name, g in zip(("All", "Alive", "Died"), groups, strict=True)]
    note = "At entry, cut at the paper's values. Alive means when last seen. χ² test with Yates's correction."
    return Table("Characteristics (the paper's Table 2)", ["Factor", *headings, "p"], lines, note, "table_2")


def single_factors(rows: pl.DataFrame) -> Table:
    days, died = outcomes(rows)

    def alone(values: Floats) -> str:
        known = ~np.isnan(values)
        if not died[known].any():
            return "no deaths"
        cox = Cox().fit(values[known, None], days[known], died[known])
        return "constant" if cox.constant_[0] or cox.redundant_[0] else _ratio(cox.hazard_ratios()[0])

    continuous = _recorded(terms(rows, cut=False))
    lines = []
    for code, above in _recorded(terms(rows, cut=True)).items():
        factor = FACTORS[code]
        measured = ["", ""] if factor.names else [factor.comparison(False), alone(continuous[code])]
        lines.append([factor.label, factor.comparison(True), alone(above), *measured])
    columns = ["Factor", "At the paper's cut", "Hazard ratio", "As measured", "Hazard ratio"]
    note = "One factor at a time, in the patients who had it recorded, with 95% intervals."
    return Table("Single factors (the paper's Table 3)", columns, lines, note, "table_3")


def selections(models: Mapping[str, Prognosis], scores: Mapping[str, Sequence[str]]) -> Table:
    """`scores` are the last rows: a name, and a cell for each of SELECTIONS."""
    ratios, full = [models[name].hazard_ratios() for name in SELECTIONS], models["full"]
    lines = [
        [
            f"{FACTORS[code].label}, {FACTORS[code].comparison(full.cut)}",
            *(_ratio(found[code]) if code in found else "–" for found in ratios),
        ]
        for code in full.factors
    ]
    lines += [[name, *cells] for name, cells in scores.items()]

    note = (
        "Adjusted hazard ratios with 95% intervals, fitted on everyone. A dash is a factor not selected. "
        "Selection makes intervals and in-sample C look better than they are: judge by held-out C."
    )
    return Table(
        "Four selections (the paper's Table 4)", ["Factor", *SELECTIONS.values()], lines, note, "table_4"
    )


def chosen_across_folds(full: Prognosis, fold_models: Mapping[str, Sequence[Prognosis]]) -> Table:
    def times_chosen(code: str, models: Sequence[Prognosis]) -> str:
        return f"{sum(code in model.factors for model in models)} of {len(models)}"

    lines = [
        [FACTORS[code].label, *(times_chosen(code, fold_models[name]) for name in SELECTIONS)]
        for code in full.factors
    ]
    note = "Selection is repeated inside each fold. A factor chosen in only some folds may be chance."
    return Table("How often each factor was chosen", ["Factor", *SELECTIONS.values()], lines, note, "chosen")


def convergence(model: Prognosis, fold_models: Sequence[Prognosis]) -> Chart:
    traces = {"All patients": model.trace} | {f"Fold {n}": m.trace for n, m in enumerate(fold_models, 1)}
    series = [Series(name, np.arange(1, len(trace) + 1), trace, "steps") for name, trace in traces.items()]
    return Chart("Whale search", Axis("Iteration"), Axis("Best in-sample C"), series, key="convergence")


def forest_plot(model: Prognosis) -> list[Chart]:
    ratios = {code: row for code, row in model.hazard_ratios().items() if not np.isnan(row[0])}
    if not ratios:
        return []
    names = [f"{FACTORS[code].label}, {FACTORS[code].comparison(model.cut)}" for code in ratios]
    ratio, low, high, _ = np.array(list(ratios.values())).T
    series = [Series("Hazard ratio", ratio, names, low=low, high=high)]
    # A log axis is ticked at 0.5, 1 and 2, so one that reaches neither end would have no scale.
    x = Axis("Adjusted hazard ratio, with its 95% interval", log=bool(low.min() < 0.5 or high.max() > 2))
    return [Chart("Forest plot", x, Axis(""), series, [Rule("", x=1)], key="forest")]


def factor_curves(rows: pl.DataFrame) -> list[Chart]:
    ended = endings(rows)
    everyone = compare(*ended, np.zeros(len(rows)), ["All patients"]).chart("All patients", "survival")
    charts = [everyone]
    for code, above in _recorded(terms(rows, cut=True)).items():
        groups = compare(*ended, above, FACTORS[code].levels)
        if len(groups.curves) > 1:
            charts.append(groups.chart(FACTORS[code].label, f"survival_{code}", censor_marks=False))
    return charts
