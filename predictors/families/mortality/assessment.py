"""The mortality report, in TRIPOD+AI's order."""

from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np
import polars as pl

from predictors.families.mortality import paper_tables, performance, risk_count
from predictors.families.mortality.models import GROUP, SCORE, SELECTIONS, Prognosis, outcomes
from predictors.families.mortality.performance import held_out_c
from predictors.family import BASELINE, Assessment, Trial
from predictors.metrics.concordance import Concordance
from predictors.numerics.interval import Interval
from predictors.prognosis.cohort import WITHDRAWAL_DAYS
from predictors.prognosis.curves import compare
from predictors.prognosis.factors import FACTORS, RISK_GROUPS
from predictors.reporting.details import MortalityReportDetails
from predictors.reporting.report import FirstScreen, Report, Section, Table
from predictors.reporting.verdicts import Verdict
from predictors.reporting.wording import with_interval
from predictors.timeline import DAYS_PER_YEAR

LIMITS = [
    "Hazard ratios are associations. They do not say that changing a value would change the risk.",
    "Transplant, transfer and every other outcome but death end follow-up, so a risk is that of dying while "
    f"under care here. A death within {WITHDRAWAL_DAYS} days of withdrawing from dialysis counts.",
    "The model learns from each patient's values at entry, and is applied to today's values. The folds come "
    "from the same units and years, so it has not been tested elsewhere or later.",
]


def assess(trial: Trial) -> Assessment:
    rows, held_out = trial.examples, trial.held_out
    predicted, baseline = trial.proposed, trial.predicted[BASELINE]

    # Table 4 compares all four selections, whichever of them serves.
    models = {name: cast(Prognosis, candidate.fit(rows)) for name, candidate in trial.candidates.items()}
    fold_models = {name: cast(list[Prognosis], trial.fold_models(name)) for name in trial.candidates}
    model = models[trial.method]

    concordance = Concordance(*outcomes(rows))
    in_sample = {name: concordance(fitted.predict(rows)[:, SCORE]) for name, fitted in models.items()}
    scores = {
        "In-sample C": [f"{in_sample[name]:.3f}" for name in SELECTIONS],
        "Held-out C": [
            with_interval(held_out_c(held_out, trial.out_of_fold(fold_models[name]))) for name in SELECTIONS
        ],
    }

    ours, theirs = (performance.metrics(held_out, values, model.horizons) for values in (predicted, baseline))
    c_index, gain = held_out_c(held_out, predicted), held_out_c(held_out, predicted, baseline)
    overview = [
        ["Held-out C", with_interval(c_index), with_interval(held_out_c(held_out, baseline))],
        ["In-sample C", f"{in_sample[trial.method]:.3f}", f"{in_sample[BASELINE]:.3f}"],
        ["Gain in held-out C", with_interval(gain), ""],
        *(
            [
                f"{label}, {years}-year",
                f"{ours[f'{metric}_{years}y']:.3f}",
                f"{theirs[f'{metric}_{years}y']:.3f}",
            ]
            for metric, label in (("brier", "Held-out Brier score"), ("auc", "Held-out AUC"))
            for years in model.horizons
        ),
    ]
    note = "C and AUC: 0.5 is chance and 1 is perfect. Brier score: lower is better. Intervals are 95%."

    groups = compare(*outcomes(held_out), predicted[:, GROUP], RISK_GROUPS, out_of_fold=True)
    counted = "woa" if trial.method == BASELINE else trial.method
    sections = [
        Section(
            "Data", [*_data(trial, models["full"], fold_models["full"]), paper_tables.characteristics(rows)]
        ),
        Section("Method", [_method(trial, model), *_separation(models), *paper_tables.forest_plot(model)]),
        Section(
            "Performance",
            [
                Table("Against age alone", ["Measure", "Model", "Age alone"], overview, note, "performance"),
                performance.calibration_chart(held_out, predicted, model.horizons),
                groups.chart("Kaplan-Meier survival by out-of-fold risk group", "risk_groups"),
                groups.at_risk(),
                groups.summary(),
                performance.subgroups(held_out, predicted, baseline, model.horizons[0]),
                performance.hazards_check(model, rows),
            ],
        ),
        Section(
            "Selection",
            [
                paper_tables.single_factors(rows),
                paper_tables.selections(models, scores),
                paper_tables.chosen_across_folds(models["full"], fold_models),
                paper_tables.convergence(models["woa"], fold_models["woa"]),
            ],
        ),
        risk_count.section(trial, models[counted], fold_models[counted]),
        Section("Survival by factor", paper_tables.factor_curves(rows)),
        Section("Limits", [*_few_deaths(rows, models["full"]), *LIMITS]),
    ]

    skill = Interval(c_index.value - 0.5, c_index.low - 0.5, c_index.high - 0.5)
    verdict = Verdict.judge("death", "Death", skill=skill, gain=gain)
    first_screen = FirstScreen(
        simple_rule="age alone",
        counts=[
            f"Of 100 pairs of patients, it gives the higher risk to the one who dies first in "
            f"{100 * c_index.value:.0f}; age alone does in {100 * theirs['c_index']:.0f}."
        ],
        not_for=[] if model.covers_children else ["Children: it learned from adults alone."],
        chart_key="risk_groups",
    )
    summary = _summary(c_index, theirs["c_index"], verdict.finding == "better")
    details = MortalityReportDetails(in_sample_c=in_sample[trial.method])
    report = Report(summary, [verdict], first_screen, ours, theirs, sections, details)

    predictions = held_out.select("patient_id", "days", "died").with_columns(
        predicted=predicted[:, SCORE], baseline=baseline[:, SCORE]
    )
    risk_groups = held_out.select("patient_id", entered=trial.history.local_date(pl.col("at"))).with_columns(
        group=predicted[:, GROUP].astype(int)
    )
    return Assessment(model, report, predictions, risk_groups)


def _summary(c_index: Interval, baseline: float, beats_baseline: bool) -> str:
    if not c_index.low > 0.5:
        return f"The model is not shown to rank patients better than chance: held-out C {with_interval(c_index)}."
    against = f"held-out C {with_interval(c_index)} against {baseline:.3f}"
    if beats_baseline:
        return f"The model ranks patients better than age alone: {against}."
    return f"The model ranks patients better than chance, but is not shown to beat age alone: {against}."


def _data(trial: Trial, full: Prognosis, fold_models: Sequence[Prognosis]) -> list[str | Table]:
    rows = trial.examples
    days, died = outcomes(rows)
    first, last = rows.select(trial.history.local_date(pl.col("at")))["at"].sort().gather([0, -1])

    blocks: list[str | Table] = [
        f"{len(rows):,} patients entered between {first:%B %Y} and {last:%B %Y}, and "
        f"{died.sum():,} died. Median follow-up was {np.median(days) / DAYS_PER_YEAR:.1f} years. A patient "
        "enters at their first lab panel; with no labs, at their first session, else admission, else first "
        "dialysis."
    ]
    if others := len(trial.history.patients) - len(rows):
        children = (
            "" if full.covers_children else ", or were children, of whom there are too few to learn from"
        )
        blocks.append(
            f"{others:,} more had no date of entry or no follow-up after it, or left before the lab results "
            f"or sessions on record begin{children}."
        )

    left_out = dict(full.left_out)
    for number, model in enumerate(fold_models, 1):
        for code in model.left_out.keys() - full.left_out.keys():
            left_out[code] = "; ".join(
                filter(None, [left_out.get(code), f"{model.left_out[code]} in fold {number}"])
            )
    if left_out:
        lines = [[factor.label, left_out[code]] for code, factor in FACTORS.items() if code in left_out]
        blocks.append(Table("Factors left out", ["Factor", "Why"], lines, key="left_out"))
    return blocks


def _method(trial: Trial, model: Prognosis) -> str:
    factors = ", ".join(FACTORS[code].label for code in model.factors) or "none"
    scale = "cut at the paper's values" if model.cut else "kept continuous"
    return (
        f"{trial.candidates[trial.method].label}, with Efron's ties and values {scale}. "
        f"Factors: {factors}. A gap takes the training median. Filling gaps and selecting were repeated "
        f"inside each of {len(trial.folds)} folds of patients; the model that serves was fitted on everyone. "
        f"Against overfitting, risks use {model.forecast.shrinkage_:.0%} of each log hazard ratio."
    )


def _separation(models: Mapping[str, Prognosis]) -> list[str]:
    codes = {code for model in models.values() for code in np.array(model.factors)[model.cox.separated_]}
    if not codes:
        return []
    return [
        f"Separation: {', '.join(factor.label for code, factor in FACTORS.items() if code in codes)}. "
        "Deaths fall wholly on one side, so there is no hazard ratio. Predictions use a shrunken effect."
    ]


def _few_deaths(rows: pl.DataFrame, full: Prognosis) -> list[str]:
    each = outcomes(rows)[1].sum() / max(1, len(full.factors))
    if each >= 10:
        return []
    return [f"There are {each:.1f} deaths for each factor considered. Under 10, selection is unstable."]
