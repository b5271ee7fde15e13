"""The report of a hydration model."""

import numpy as np
import polars as pl

from predictors.dialysis.age import ADULT_AGE
from predictors.estimators.correction import Correction
from predictors.families.agreement_report import Scores, inputs_table, setting_sentence
from predictors.families.hydration.inputs import OH_SHELF_LIFE_DAYS, POOLED, SAME_MEASUREMENT, UNWEIGHED
from predictors.families.hydration.models import LATE_HOURS
from predictors.family import BASELINE, Assessment, Trial
from predictors.metrics import agreement
from predictors.numerics.arrays import thinned
from predictors.reporting.report import Axis, Chart, FirstScreen, Section, Series, Table
from predictors.reporting.wording import day, number, span

SYMBOLS = {"alpha": "α", "l1_ratio": "L1 ratio", "learning_rate": "ν", "epsilon": "ε"}


def assess(trial: Trial) -> Assessment:
    held_out = trial.held_out
    # For one patient, days are the only repeats there are to learn uncertainty from.
    by_patient = trial.examples["patient_id"].n_unique() > 1
    groups = held_out["patient_id" if by_patient else "day"].rank("dense").to_numpy()
    scores = Scores(trial, "oh", "OH", "L", "measured", groups, "patients" if by_patient else "days")

    model = trial.refit()
    assert isinstance(model, Correction)

    days = held_out["day"].n_unique()
    part = "a random fifth of the measurements"
    if trial.options.protocol == "default":
        part = "the latest measurement day" if days == 1 else f"the latest {days} measurement days"

    sections = [
        Section("Data", [_data(trial, part), inputs_table(model, POOLED | UNWEIGHED | SAME_MEASUREMENT)]),
        Section("Method", [_method(trial), setting_sentence(model, SYMBOLS)]),
        Section(
            "Performance",
            [
                _comparison(scores),
                scores.coverage_sentence(),
                *([_course(scores)] if held_out["patient_id"].n_unique() == 1 else []),
                scores.scatter(),
                scores.bland_altman(trial.candidates[trial.method].label, trial.proposed, key="bland-altman"),
                _subgroups(scores),
            ],
        ),
        Section("Limits", _limits(model)),
    ]
    first_screen = FirstScreen(
        simple_rule="today's weight minus the normohydration weight at the last BCM visit",
        counts=[scores.counts(tolerance=0.5), scores.limits_sentence()],
        not_for=_not_for(trial, model),
        chart_key="bland-altman",
    )
    return Assessment(model, scores.report(part, first_screen, sections), scores.predictions("measured_at"))


def _not_for(trial: Trial, model: Correction) -> list[str]:
    groups = ["A patient who has been ill, or has lost or gained tissue, since the last BCM measurement."]
    if trial.options.personal:
        groups.append("Anyone else: it learned from this patient alone.")
    elif "age" in model.ranges and model.ranges["age"][0] >= ADULT_AGE:
        groups.append("Children: it learned from adults alone, so they get the simple rule.")
    return groups


def _data(trial: Trial, part: str) -> str:
    rows = trial.examples
    patients, days = rows["patient_id"].n_unique(), rows["day"].sort()
    who = "one patient" if patients == 1 else f"{patients:,} patients"
    sampled = "" if patients == 1 else " Patients measured far more often than the rest are sampled."
    return (
        f"{len(rows):,} BCM measurements of {who} on {days.n_unique():,} days, from {day(days[0])} to "
        f"{day(days[-1])}. Held out: {part} ({len(trial.held_out):,} measurements). Failed measurements "
        f"are not counted, nor are those with a doubtful weight, a weight that moved too far to be fluid, or "
        f"no earlier visit within {OH_SHELF_LIFE_DAYS} days.{sampled}"
    )


def _method(trial: Trial) -> str:
    hybrid = (
        "An elastic net is fitted first, then boosted trees (EN-GBR) or a support vector machine (EN-SVR) "
        "on its residuals, and the two are tuned together. "
    )
    if trial.options.protocol == "published":
        return hybrid + (
            "This is the paper's protocol: the inputs are the device's other values from that measurement. "
            "The device computes OH from those, so close agreement is expected and predicts nothing."
        )
    return hybrid + (
        "They learn a correction to weight minus the normohydration weight, averaged over the last visit and "
        "the week before it. No bioimpedance from the same visit is an input. Folds are whole days and run "
        "forward in time. The model that serves was then refitted on every day."
    )


def _comparison(scores: Scores) -> Table:
    baseline = scores.trial.predicted[BASELINE] - scores.observed
    rows = []
    for label, predicted in scores.methods.items():
        summary, errors = agreement.error_summary(scores.observed, predicted), predicted - scores.observed
        rows.append(
            [
                label,
                number(summary["rmse"], 3),
                span(agreement.rmse_interval(errors, scores.groups), 3),
                "–" if np.array_equal(errors, baseline) else span(scores.against_baseline(predicted), 3),
                number(summary["mae"], 3),
                number(summary.get("mape"), 0),
                number(summary.get("r2"), 4),
            ]
        )

    columns = ["Method", "RMSE (L)", "95% interval", "RMSE minus baseline's", "MAE (L)", "MAPE (%)", "R²"]
    note = f"Intervals allow for repeats within {scores.grouped_by}. MAPE is unstable as OH crosses zero; prefer MAE."
    return Table("Held-out errors", columns, rows, note, key="errors")


def _course(scores: Scores) -> Chart:
    order = thinned(np.arange(len(scores.observed)))
    return Chart(
        "Held-out OH in order of measurement",
        Axis("Held-out measurement"),
        Axis("OH (L)"),
        [
            Series("Measured", order + 1, scores.observed[order], "points", "measured"),
            Series("Predicted", order + 1, scores.trial.proposed[order], "line", "predicted"),
            Series("Baseline", order + 1, scores.trial.predicted[BASELINE][order], "line", "baseline"),
        ],
        key="held-out-course",
    )


def _subgroups(scores: Scores) -> Table:
    trial, hours_in, age = scores.trial, pl.col("hours_in"), pl.col("age")
    parts = {
        "Before dialysis": hours_in < 0.25,
        "Early in a session": hours_in.is_between(0.25, LATE_HOURS, closed="left"),
        "Late in a session, or after": hours_in >= LATE_HOURS,
        "Last visit within a week": pl.col("days") <= 7,
        "Last visit over a week before": pl.col("days") > 7,
        "Children": age < ADULT_AGE,
        "Adults": age >= ADULT_AGE,
    }

    rows = []
    for label, condition in parts.items():
        chosen = trial.held_out.select(condition.fill_null(False)).to_series().to_numpy()
        if chosen.any():
            errors = (
                agreement.rmse(scores.observed[chosen], predicted[chosen])
                for predicted in (trial.proposed, trial.predicted[BASELINE])
            )
            rows.append([label, f"{chosen.sum():,}", *(number(error, 3) for error in errors)])
    return Table("By circumstance", ["Measurements", "Number", "RMSE (L)", "Baseline RMSE (L)"], rows)


def _limits(model: Correction) -> list[str]:
    end = (
        "End-of-session OH is predicted for patients of the sizes that were measured late in a session."
        if "late_removed" in model.ranges
        else "End-of-session OH is calculated, as the estimate now minus the fluid to be removed."
    )
    return [
        "The reference is the BCM, which has its own noise; no prediction can agree with it more closely "
        "than it agrees with itself.",
        end,
    ]
