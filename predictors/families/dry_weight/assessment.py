"""The report of a dry weight model, with the paper's Tables 2 and 3."""

from dataclasses import replace

import numpy as np

from predictors.estimators.correction import Correction
from predictors.families.agreement_report import Scores, inputs_table, setting_sentence
from predictors.families.dry_weight import models
from predictors.families.dry_weight.inputs import (
    LABELS,
    LOWEST_WINDOW_DAYS,
    SESSION_WINDOW_DAYS,
    TYPICAL_DRY_SHARE,
    without_bcm,
)
from predictors.families.dry_weight.limits import CHILD_AGES, MIN_CHILDREN
from predictors.families.dry_weight.tuning_curves import tuning_curves
from predictors.family import Assessment, Trial
from predictors.metrics import agreement
from predictors.numerics.arrays import Floats, thinned
from predictors.reporting.report import Axis, Chart, FirstScreen, Section, Series, Table
from predictors.reporting.wording import number, span

# Cheap enough to stand in every report; `compare` adds the rest.
ALWAYS_SCORED = ("slaprvfl", "rvfl", "ridge", "linear", models.BCM, models.LATEST_WEIGHT)
SYMBOLS = {"lambda1": "λ₁", "lambda2": "λ₂", "alpha": "penalty"}
MIN_FOR_A_ROW = 5


def assess(trial: Trial) -> Assessment:
    unscored = [name for name in ALWAYS_SCORED if name not in trial.predicted]
    added = {name: trial.out_of_fold(trial.fold_models(name)) for name in unscored}
    trial = replace(trial, predicted={**added, **trial.predicted})

    patients = len(trial.held_out)
    scores = Scores(trial, "dry_weight", "dry weight", "kg", "prescribed", np.arange(patients), "patients")
    shown = {
        label: values
        for label, values in scores.methods.items()
        if np.isfinite(values).sum() >= MIN_FOR_A_ROW
    }

    model = trial.refit()
    assert isinstance(model, Correction)

    sections = [
        Section("Data", [_data(trial), _inputs(model)]),
        Section("Method", [_method(trial), setting_sentence(model, SYMBOLS)]),
        Section(
            "Performance",
            [
                _errors_table(scores.observed, shown),
                _agreement_table(scores.observed, shown),
                scores.coverage_sentence(),
                *_with_and_without_bcm(scores),
                _post_weights(scores),
                scores.scatter(),
                _folded(scores.observed, shown),
                scores.bland_altman("how far each estimate was out", trial.proposed, key="bland-altman"),
            ],
        ),
        Section(
            "Agreement in per cent",
            [scores.bland_altman(label, values, percent=True) for label, values in shown.items()],
        ),
        Section("Tuning SLapRVFL", tuning_curves(trial.examples, trial.options)),
        Section("Limits", _LIMITS),
    ]

    first_screen = FirstScreen(
        simple_rule="the BCM's normohydration weight, or else a fixed share of the lowest usual weight",
        counts=[scores.counts(tolerance=1), scores.limits_sentence(), _latest_weight_sentence(scores)],
        not_for=_not_for(model),
        chart_key="bland-altman",
    )
    report = scores.report(f"{patients:,} patients in {len(trial.folds)} folds", first_screen, sections)
    return Assessment(model, report, scores.predictions())


_LIMITS = [
    "The model learns the unit's own prescriptions, with their habits and mistakes. It says what similar "
    "patients were given, not what is right.",
    "Without a BCM measurement, a gain of tissue takes six months to reach the suggestion. With one, a "
    "change in tissue is not seen until the next.",
]


def _latest_weight_sentence(scores: Scores) -> str:
    within = scores.per_hundred_within(scores.trial.predicted[models.LATEST_WEIGHT], tolerance=1)
    return (
        f"A fixed share of the latest weight puts {within} within 1 kg. It is never used, because it would "
        "raise the dry weight of an overloaded patient."
    )


def _not_for(model: Correction) -> list[str]:
    groups = [
        "A patient who has lost or gained tissue since the last BCM measurement.",
        "A patient with no BCM measurement who has been overloaded for six months, or throughout the record.",
    ]
    if CHILD_AGES not in model.ranges:
        groups.append(f"Children: the records hold fewer than {MIN_CHILDREN}, so they get no suggestion.")
    return groups


def _inputs(model: Correction) -> Table | str:
    if not isinstance(model, models.SimpleRule):
        return inputs_table(model, LABELS)
    return (
        f"The simple rule gives {model.ratio_with_bcm:.1%} of the BCM's normohydration weight or, with no "
        f"BCM, {TYPICAL_DRY_SHARE * model.ratio_without_bcm:.1%} of the lowest usual pre-dialysis weight."
    )


def _data(trial: Trial) -> str:
    rows = trial.examples
    ages = rows["age"].sort()
    single = rows.filter(rows["usual_weight"].is_null() & rows["normal_weight"].is_null()).height
    once = (
        f" {single:,} had neither that nor an earlier weight, and are scored on their one weighing; "
        "such a patient gets no suggestion until the next."
    )
    return (
        f"{len(rows):,} patients aged {ages[0]:.0f} to {ages[-1]:.0f}, each at their latest weighing, with "
        f"the dry weight then prescribed. {rows['normal_weight'].count():,} had a recent BCM measurement."
        + (once if single and trial.options.protocol == "default" else "")
    )


def _method(trial: Trial) -> str:
    network = (
        "SLapRVFL joins 100 fixed random Gaussian nodes to direct links, with penalties for roughness "
        "between similar patients and for every link kept. "
    )
    if trial.options.protocol == "published":
        return network + (
            "This is the paper's protocol, with its inputs and its grid of penalties. Pre-dialysis BMI rises "
            "with retained fluid, so this model would raise the suggestion for an overloaded patient."
        )
    return network + (
        "Each method learns the gap to a reference weight. That is the BCM's weight − OH or, for a patient "
        f"with none, a share of the lowest {SESSION_WINDOW_DAYS}-day median pre-dialysis weight in "
        f"{LOWEST_WINDOW_DAYS} days. The prescription is never an input. A fitted method serves only if it cuts "
        f"the simple rule's error by {models.MIN_GAIN:.0%}. Tuning and that choice are repeated inside each fold."
    )


def _known(observed: Floats, predicted: Floats) -> tuple[Floats, Floats]:
    """The BCM has no answer for a patient who was not measured."""
    known = np.isfinite(predicted)
    return observed[known], predicted[known]


def _errors_table(observed: Floats, shown: dict[str, Floats]) -> Table:
    rows = []
    for label, predicted in shown.items():
        pairs = _known(observed, predicted)
        summary, errors = agreement.error_summary(*pairs), agreement.differences(*pairs)
        rows.append(
            [
                label,
                f"{len(errors):,}",
                *(number(summary.get(name), 4) for name in ("r", "r2")),
                number(summary["rmse"], 3),
                span(agreement.rmse_interval(errors)),
                *(number(value) for value in (errors.max(), errors.min(), float(np.median(errors)))),
            ]
        )

    columns = ["Method", "Patients", "R", "R²", "RMSE (kg)", "95% interval", "Highest", "Lowest", "Median"]
    note = "The last three are predicted − prescribed, in kg. R and R² mostly reflect body size."
    return Table("Held-out errors (the paper's Table 2)", columns, rows, note, key="errors")


def _agreement_table(observed: Floats, shown: dict[str, Floats]) -> Table:
    rows = []
    for label, predicted in shown.items():
        result = agreement.bland_altman(agreement.differences(*_known(observed, predicted), percent=True))
        outside = f"{result.outside}/{result.count} ({result.outside / result.count:.1%})"
        figures = [number(result.bias), number(result.sd), span(result.bias_interval)]
        rows.append([label, *figures, *map(number, result.limits), outside])

    columns = [
        "Method",
        "Mean (%)",
        "SD (%)",
        "95% interval",
        "Lower limit (%)",
        "Upper limit (%)",
        "Outside",
    ]
    note = "Differences are a percentage of the prescribed dry weight."
    return Table("Bland-Altman analysis (the paper's Table 3)", columns, rows, note, key="agreement")


def _post_weights(scores: Scores) -> Table | str:
    trial = scores.trial
    if trial.examples["post_gap"].count() < MIN_FOR_A_ROW:
        return "Too few post-dialysis weights are recorded to show what they would add."

    # The simple rule takes no further input, so ridge stands in for it.
    searches = models.searches(trial.options)
    informed = [
        models.fit(
            trial.options,
            searches.get(fold.method, searches["ridge"])[1],
            trial.examples[fold.train],
            post_weights=True,
        )
        for fold in trial.folds
    ]

    return _variants(
        scores,
        "post-dialysis weights",
        {"Without (proposed)": trial.proposed, "With": trial.out_of_fold(informed)},
        "Staff dialyse to the prescription, so a model that reads these weights mostly repeats it back.",
        key="post-weights",
    )


def _rests_on_bcm(trial: Trial) -> bool:
    return trial.options.protocol == "default" and trial.examples["normal_weight"].count() >= MIN_FOR_A_ROW


def _with_and_without_bcm(scores: Scores) -> list[Table]:
    trial = scores.trial
    if not _rests_on_bcm(trial):
        return []
    hidden = trial.out_of_fold([fold.chosen for fold in trial.folds], without_bcm(trial.examples))
    note = (
        "Pre-dialysis weight is the prescription plus a few days' gain, so it can agree with prescriptions "
        "better than the BCM does. It also rises with retained fluid, which weight − OH does not."
    )
    variants = {"With (proposed)": trial.proposed, "Without": hidden}
    return [_variants(scores, "BCM measurements", variants, note, key="bcm")]


def _variants(scores: Scores, inputs: str, variants: dict[str, Floats], note: str, *, key: str) -> Table:
    rows = [
        [
            label,
            number(agreement.rmse(scores.observed, values), 3),
            span(agreement.rmse_interval(values - scores.observed)),
        ]
        for label, values in variants.items()
    ]
    return Table(f"With and without {inputs}", ["Inputs", "RMSE (kg)", "95% interval"], rows, note, key=key)


def _folded(observed: Floats, shown: dict[str, Floats]) -> Chart:
    series = []
    for label, predicted in shown.items():
        errors, height = agreement.folded_distribution(agreement.differences(*_known(observed, predicted)))
        series.append(Series(label, thinned(errors), thinned(height), "line"))
    return Chart(
        "Folded distribution of errors",
        Axis("Predicted − prescribed (kg)"),
        Axis("Folded percentile"),
        series,
        note="A peak at zero shows no bias, and a narrow base shows few large errors.",
        key="folded-distribution",
    )
