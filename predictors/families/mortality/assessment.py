"""The mortality report, in TRIPOD+AI's order."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import polars as pl

from predictors.families.mortality import landmarks, paper_tables, performance, risk_count
from predictors.families.mortality.first_screen import first_screen
from predictors.families.mortality.models import (
    GROUP,
    LOG_RATIO,
    SCORE,
    SELECTIONS,
    SIMPLE_RULE,
    Prognosis,
    outcomes,
)
from predictors.families.mortality.performance import held_out_c
from predictors.family import BASELINE, Assessment, Trial
from predictors.metrics.concordance import Concordance
from predictors.numerics.interval import Interval
from predictors.prognosis.cohort import MIN_CHILD_DEATHS, WITHDRAWAL_DAYS, endings
from predictors.prognosis.curves import compare
from predictors.prognosis.factors import FACTORS, RISK_GROUPS
from predictors.reporting.details import MortalityReportDetails
from predictors.reporting.report import Report, Section, Table
from predictors.reporting.verdicts import Verdict
from predictors.reporting.wording import with_interval
from predictors.timeline import DAYS_PER_YEAR

LIMITS = [
    "Hazard ratios are associations. They do not say that changing a value would change the risk.",
    "A risk is that of dying on dialysis, before any transplant. A transfer or any other departure ends "
    f"follow-up with the outcome unknown. A death within {WITHDRAWAL_DAYS} days of withdrawing counts.",
    "The model learns from each patient's values at entry, and is applied to today's values. The folds come "
    "from the same units and years, so it has not been tested elsewhere or later.",
]
# For a model whose groups are not shown to differ in risk.
THIRDS_OF_SCORES = ("Lowest third of scores", "Middle third of scores", "Highest third of scores")


def assess(trial: Trial) -> Assessment:
    rows, held_out = trial.examples, trial.held_out
    predicted, baseline = trial.proposed, trial.predicted[BASELINE]

    # Table 4 compares all four selections, whichever of them serves.
    models = {name: cast(Prognosis, candidate.fit(rows)) for name, candidate in trial.candidates.items()}
    fold_models = {name: cast(list[Prognosis], trial.fold_models(name)) for name in trial.candidates}
    model = models[trial.method]

    c_index, gain = held_out_c(held_out, predicted), held_out_c(held_out, predicted, baseline)
    skill = Interval(c_index.value - 0.5, c_index.low - 0.5, c_index.high - 0.5)
    verdict = Verdict.judge("death", "Death on dialysis", skill=skill, gain=gain)

    # Time on dialysis can rank patients by itself, so the factors must show that they do too.
    factors_rank = held_out_c(held_out, predicted[:, [LOG_RATIO]]).low > 0.5
    forecast = model.forecast.with_own_variance(models["full"].forecast, rows, trial.history.labs)
    model = replace(
        model,
        forecast=forecast,
        simple_forecast=models[BASELINE].forecast,
        ranks_patients=verdict.shows_skill and factors_rank,
    )
    names = RISK_GROUPS if model.ranks_patients else THIRDS_OF_SCORES
    groups = compare(*endings(held_out), predicted[:, GROUP], names, out_of_fold=True)

    ours, theirs = (performance.metrics(held_out, values, model.horizons) for values in (predicted, baseline))
    in_sample_c = Concordance(*outcomes(rows))(model.predict(rows)[:, SCORE])
    by_time = landmarks.calibrate(trial, model.horizons[0])

    counted = "woa" if trial.method == BASELINE else trial.method
    sections = [
        Section(
            "Data", [*_data(trial, models["full"], fold_models["full"]), paper_tables.characteristics(rows)]
        ),
        Section("Method", [*_method(trial, model), *_separation(models), *paper_tables.forest_plot(model)]),
        Section(
            "Performance",
            [
                _overview(trial, ours, theirs, in_sample_c, model.horizons),
                landmarks.table(by_time, model.horizons[0]),
                performance.calibration_chart(held_out, predicted, model.horizons),
                groups.incidence_chart("Deaths in each risk group, held out", "deaths_by_group"),
                groups.risks(),
                groups.chart("Kaplan-Meier survival by out-of-fold risk group", "risk_groups"),
                groups.at_risk(),
                performance.subgroups(held_out, predicted, baseline, model.horizons[0]),
                performance.hazards_check(model, rows),
            ],
        ),
        Section(
            "Selection",
            [
                paper_tables.single_factors(rows),
                paper_tables.selections(models, _cox_scores(trial, models, fold_models)),
                paper_tables.chosen_across_folds(models["full"], fold_models),
                paper_tables.convergence(models["woa"], fold_models["woa"]),
            ],
        ),
        risk_count.section(trial, models[counted], fold_models[counted]),
        Section("Survival by factor", paper_tables.factor_curves(rows)),
        Section("Limits", [*_few_deaths(rows, models["full"]), *LIMITS]),
    ]

    report = Report(
        _summary(c_index, theirs["c_index"], verdict.finding == "better"),
        [verdict],
        first_screen(model, groups, by_time, c_index.value, theirs["c_index"]),
        ours,
        theirs,
        sections,
        MortalityReportDetails(in_sample_c=in_sample_c),
    )

    predictions = held_out.select("patient_id", "days", "died").with_columns(
        predicted=predicted[:, SCORE], baseline=baseline[:, SCORE], transplanted=held_out["transplanted"]
    )
    risk_groups = held_out.select("patient_id", entered=trial.history.local_date(pl.col("at"))).with_columns(
        group=predicted[:, GROUP].astype(int)
    )
    return Assessment(model, report, predictions, risk_groups if model.ranks_patients else None)


def _overview(
    trial: Trial, ours: dict[str, float], theirs: dict[str, float], in_sample_c: float, horizons: list[int]
) -> Table:
    def c_index(scores: dict[str, float]) -> str:
        return with_interval(Interval(scores["c_index"], scores["c_index_low"], scores["c_index_high"]))

    gain = held_out_c(trial.held_out, trial.proposed, trial.predicted[BASELINE])
    lines = [
        ["Held-out C", c_index(ours), c_index(theirs)],
        ["Gain in held-out C", with_interval(gain), ""],
        ["In-sample C", f"{in_sample_c:.3f}", ""],
    ]
    for metric, label in (("brier", "Held-out Brier score"), ("auc", "Held-out AUC")):
        for years in horizons:
            key = f"{metric}_{years}y"
            lines.append([f"{label}, {years}-year", f"{ours[key]:.3f}", f"{theirs[key]:.3f}"])

    note = "C and AUC: 0.5 is chance and 1 is perfect. Brier score: lower is better. Intervals are 95%."
    return Table("Against the simple rule", ["Measure", "Model", SIMPLE_RULE], lines, note, "performance")


def _cox_scores(
    trial: Trial, models: Mapping[str, Prognosis], fold_models: Mapping[str, Sequence[Prognosis]]
) -> dict[str, list[str]]:
    """The last rows of Table 4, for the paper's own Cox models."""
    rows = trial.examples
    concordance = Concordance(*outcomes(rows))

    in_sample, held_out = [], []
    for name in SELECTIONS:
        in_sample.append(f"{concordance(models[name].cox_score(rows)):.3f}")
        folds = zip(trial.folds, fold_models[name], strict=True)
        scores = np.concatenate([model.cox_score(rows[fold.test]) for fold, model in folds])
        held_out.append(with_interval(held_out_c(trial.held_out, scores[:, None])))
    return {"In-sample C": in_sample, "Held-out C": held_out}


def _summary(c_index: Interval, baseline: float, beats_baseline: bool) -> str:
    if not c_index.low > 0.5:
        return f"The model is not shown to rank patients better than chance: held-out C {with_interval(c_index)}."

    against = f"{SIMPLE_RULE.lower()}: held-out C {with_interval(c_index)} against {baseline:.3f}"
    if beats_baseline:
        return f"The model ranks patients better than {against}."
    return f"The model ranks patients better than chance, but is not shown to beat {against}."


def _data(trial: Trial, full: Prognosis, fold_models: Sequence[Prognosis]) -> list[str | Table]:
    rows = trial.examples
    days, died, transplanted = endings(rows)
    first, last = rows.select(trial.history.local_date(pl.col("at")))["at"].sort().gather([0, -1])

    blocks: list[str | Table] = [
        f"{len(rows):,} patients entered between {first:%B %Y} and {last:%B %Y}; {died.sum():,} died and "
        f"{transplanted.sum():,} were transplanted. Median follow-up was "
        f"{np.median(days) / DAYS_PER_YEAR:.1f} years. A patient enters at their first lab panel; with no "
        "labs, at their first session, else admission, else first dialysis."
    ]
    if others := len(trial.history.patients) - len(rows):
        blocks.append(
            f"{others:,} more had no date of entry or no follow-up after it, or left before the lab results "
            f"or sessions on record begin, or were children of an age with under {MIN_CHILD_DEATHS} deaths."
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


def _method(trial: Trial, model: Prognosis) -> list[str]:
    factors = ", ".join(FACTORS[code].label for code in model.factors) or "none"
    scale = "cut at the paper's values" if model.cut else "kept continuous"
    return [
        f"{trial.candidates[trial.method].label}, with values {scale}. Factors: {factors}. A gap takes the "
        f"training median. Filling gaps and selecting were repeated inside each of {len(trial.folds)} folds "
        "of patients; the model that serves was fitted on everyone.",
        "A patient's risk comes from those factors, their age and how long they have been on dialysis, and "
        "allows for their chance of a transplant. Its effects are shrunk against overfitting, and no lab "
        "earns credit beyond its usual range. The paper's tables show the effects without either.",
    ]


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
