"""The report: the data, the method, performance on later sessions and on unseen patients, and the limits."""

from collections import defaultdict

import numpy as np
import polars as pl

from predictors.families.idh_pre import paper_tables
from predictors.families.idh_pre.fitting import offered, prepare
from predictors.families.idh_pre.inputs import FEATURES
from predictors.families.idh_pre.models import (
    HEADLINE,
    MIN_EVENTS,
    RiskModel,
    SimpleRule,
    rarer_outcome,
)
from predictors.families.idh_pre.training import MAX_SESSIONS
from predictors.family import BASELINE, Assessment, Trial
from predictors.hypotension import findings, scoring
from predictors.hypotension.definitions import DEFINITIONS
from predictors.numerics.arrays import Split
from predictors.numerics.splits import patient_folds
from predictors.reporting.report import Chart, FirstScreen, Report, Section, Table
from predictors.reporting.wording import day, number

PATIENT_FOLDS = 3
UNSEEN = "unseen patients"
SIMPLE_RULE = "the patient's recent rate with today's systolic"

LIMITS = [
    "A fall of 20 mmHg is common and often harmless, above all from a high start. The labels use pressures "
    "alone, not symptoms or interventions, and a session with few cuff readings can hide an event.",
    "The model learned from sessions in which staff were already acting on their own judgement. Its reasons "
    "and what-if risks are associations, not the effects of a change.",
    "A plan changed here during a session is learned as it began. An imported session holds only its last "
    "goal, which staff may have lowered after hypotension, so imports understate the risk of fast removal.",
]


def assess(trial: Trial) -> Assessment:
    published = trial.options.protocol == "published"
    subject = "sessions in random folds" if published else "later sessions"
    splits = [(fold.train, fold.test) for fold in trial.folds]

    predictions = scoring.held_out_table(trial.held_out, trial.proposed, trial.predicted[BASELINE])
    held_out, baseline = scoring.figures(predictions), scoring.figures(predictions, "baseline")

    comparisons = _comparisons(trial, splits)
    selection: list[str | Table | Chart] = [paper_tables.table(comparisons, subject)]

    model = trial.refit()
    assert isinstance(model, RiskModel | SimpleRule)

    sections = [_data(trial, model), _method(trial), _performance(predictions, subject)]
    if trial.options.compare:
        sections.append(Section("Every method", [_every_method(trial, subject)]))
    if not published and (folds := _patient_folds(trial)):
        unseen = _predict_unseen(trial, folds)
        held_out |= {f"unseen_{name}": value for name, value in scoring.figures(unseen).items()}
        baseline |= {f"unseen_{name}": value for name, value in scoring.figures(unseen, "baseline").items()}
        sections.append(_performance(unseen, UNSEEN))
        selection.append(paper_tables.table(_comparisons(trial, folds), UNSEEN))
    selection += [paper_tables.convergence(comparisons[0]), paper_tables.kept_inputs(comparisons[0])]
    sections += [Section("Swarm selection", selection), Section("Limits", LIMITS)]

    first_screen = FirstScreen(
        simple_rule=SIMPLE_RULE,
        counts=findings.counts(predictions, "sessions"),
        not_for=[
            *findings.untested_ages(trial.examples),
            "A patient who is acutely unwell: it knows nothing of bleeding, sepsis or new medicines.",
            "Patients of another unit, or of this one after its charting changes.",
        ],
        chart_key="events-caught",
    )
    verdicts = findings.verdicts(predictions, trial.history.time_zone)
    summary = findings.summary(predictions, verdicts, subject, SIMPLE_RULE)

    report = Report(summary, verdicts, first_screen, held_out, baseline, sections)
    return Assessment(model, report, predictions.drop("chance"))


def _comparisons(trial: Trial, splits: list[Split]) -> list[paper_tables.Comparison]:
    return [paper_tables.compare(trial.examples, split, trial.options) for split in splits]


def _patient_folds(trial: Trial) -> list[Split]:
    """Those whose other patients have enough events to learn from."""
    folds = patient_folds(trial.examples["patient_id"], PATIENT_FOLDS, trial.options.seed)
    return [fold for fold in folds if rarer_outcome(trial.examples[fold[0]], HEADLINE) >= MIN_EVENTS]


def _predict_unseen(trial: Trial, folds: list[Split]) -> pl.DataFrame:
    tables = []
    for known, unseen in folds:
        training, test = trial.examples[known], trial.examples[unseen]
        model = trial.candidates[trial.method].fit(training)
        assert isinstance(model, RiskModel | SimpleRule)

        inputs = test.drop(list(DEFINITIONS))
        tables.append(scoring.held_out_table(test, model.predict(inputs), model.baseline(inputs)))
    return pl.concat(tables)


def _data(trial: Trial, model: RiskModel | SimpleRule) -> Section:
    rows = trial.examples
    first, last = day(rows["day"][0]), day(rows["day"][-1])
    older = f"older than the latest {MAX_SESSIONS:,} or " if len(rows) == MAX_SESSIONS else ""
    overview = (
        f"{len(rows):,} sessions of {rows['patient_id'].n_unique():,} patients, from {first} to {last}. "
        f"Sessions left out as {older}unfinished, or for want of a pre-dialysis systolic or a cuff reading: "
        f"{len(trial.history.sessions) - len(rows):,}."
    )

    modelled = model.parts if isinstance(model, RiskModel) else model.lines
    events = [
        [
            label,
            f"{rows[name].count():,}",
            f"{rows[name].sum():,}",
            "Yes"
            if name in modelled
            else f"No: needs {MIN_EVENTS} sessions with it and {MIN_EVENTS} without",
        ]
        for name, label in DEFINITIONS.items()
    ]

    preparation = prepare(rows, offered(HEADLINE, trial.options))
    used = model.parts[HEADLINE].preparation.columns if isinstance(model, RiskModel) else []
    fates = defaultdict(list)
    for name in [*used, *(name for name in offered(HEADLINE, trial.options) if name not in used)]:
        fate = "Used" if name in used else f"Left out: {preparation.left_out.get(name, 'not chosen')}"
        fates[fate].append(FEATURES[name].label)
    inputs = [[fate, "; ".join(labels)] for fate, labels in fates.items()]

    return Section(
        "Data",
        [
            overview,
            Table("Events", ["Definition", "Sessions labelled", "Events", "Predicted"], events),
            Table("Inputs for the systolic fall", ["Use", "Inputs"], inputs),
        ],
    )


def _method(trial: Trial) -> Section:
    if trial.options.protocol == "published":
        protocol = (
            "The published protocol: hour-0 values and earlier labs, with no history, in five stratified "
            "random folds. A patient's sessions lie on both sides of each split, which flatters the figures."
        )
    else:
        first = day(trial.held_out["day"][0])
        protocol = (
            f"Sessions from {first} on, the latest fifth, were held out. The method was "
            "chosen, fitted and calibrated on the earlier ones. For the unseen patients that method was "
            "fitted again on the other patients of each fold; a patient's own earlier sessions still supply "
            "their inputs, as on the ward."
        )
    method = (
        f"{trial.candidates[trial.method].label}. Inputs are what was known as the session began. The model "
        "that serves was then fitted on all these sessions."
    )
    return Section("Method", [method, protocol])


def _performance(predictions: pl.DataFrame, subject: str) -> Section:
    charts = scoring.curves(predictions, subject)
    if subject != UNSEEN:
        charts = scoring.events_caught(predictions, "sessions") + charts
    table = scoring.performance(predictions, f"Performance, {subject}")
    blocks: list[str | Table | Chart] = [table, *charts]
    return Section(subject.capitalize(), blocks if charts else ["They all had the same outcome."])


def _every_method(trial: Trial, subject: str) -> Table:
    measures = {f"auroc_{name}": f"AUROC: {label}" for name, label in DEFINITIONS.items()}
    measures[f"brier_{HEADLINE}"] = "Brier score: systolic fall"
    rows = []
    for name, predicted in trial.predicted.items():
        found = scoring.figures(scoring.held_out_table(trial.held_out, predicted, trial.predicted[BASELINE]))
        cells = (number(found.get(measure, np.nan), 3) for measure in measures)
        rows.append([trial.candidates[name].label, *cells])
    return Table(f"Every method, {subject}", ["Method", *measures.values()], rows)
