"""What a table of held-out predictions shows: a verdict for each definition, and the same in plain words."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from math import isnan

import polars as pl

from predictors import clock
from predictors.dialysis.age import ADULT_AGE
from predictors.hypotension import scoring
from predictors.hypotension.definitions import DEFINITIONS, EVENTS, NEXT_FALL, NEXT_LOW
from predictors.metrics import bootstrap
from predictors.metrics.classification import auroc, auroc_within
from predictors.numerics.interval import Interval
from predictors.reporting.verdicts import Verdict

MIN_EVENTS_TO_JUDGE = 5
# The counts suppose that staff can watch this share more closely.
FLAGGED_SHARE = 0.1
EVENT_NAMES = {
    NEXT_LOW: "a low systolic",
    NEXT_FALL: "a fall of 20 mmHg",
    "fall20": "a fall of 20 mmHg",
    "nadir90": "a low systolic",
    "fall20_map10": "a fall in systolic or mean pressure",
}


def verdicts(table: pl.DataFrame, time_zone: str, definitions: Iterable[str] = DEFINITIONS) -> list[Verdict]:
    """A verdict for each definition, by AUROC."""
    return [_verdict(name, table.filter(definition=name), time_zone) for name in definitions]


def _verdict(definition: str, rows: pl.DataFrame, time_zone: str) -> Verdict:
    acted_on = definition in scoring.LIMIT_COLUMNS
    judge = partial(Verdict.judge, definition, EVENTS[definition], acted_on=acted_on)
    events = int(rows["observed"].sum())
    if min(events, len(rows) - events) < MIN_EVENTS_TO_JUDGE:
        return judge(skill=None, gain=None)

    # Where patients are too few, their days of treatment can still show that a model is not noise, or that
    # it fails these very patients. They cannot show that a gain would hold for others.
    by_patient = not scoring.too_few_patients(rows)
    day = clock.local_date(pl.col("at"), time_zone)
    unit = pl.col("patient_id") if by_patient else pl.struct("patient_id", day)
    groups = rows.select(unit.rank("dense")).to_series()

    over_chance, over_rule = (
        bootstrap.areas(rows["observed"], rows["predicted"], rows[column], groups=groups)
        for column in ("chance", "baseline")
    )
    gain = over_rule.auroc_gain if by_patient or over_rule.auroc_gain.high < 0 else None
    verdict = judge(skill=over_chance.auroc_gain, gain=gain)
    if acted_on:
        return verdict

    # Foreseeing a fall from a high start is better than a guess, though it does not rule out noise.
    area = over_rule.auroc
    over_guessing = Interval(area.value - 0.5, area.low - 0.5, area.high - 0.5)
    return replace(judge(skill=over_guessing, gain=gain), shows_skill=verdict.shows_skill)


def summary(table: pl.DataFrame, judged: list[Verdict], held_out: str, simple_rule: str) -> str:
    """A report's summary. `held_out` and `simple_rule` are noun phrases, such as "later sessions"."""
    if not (lead := scoring.leading(table)):
        return f"The {held_out} all had the same outcome, so the model could not be scored."

    definition, rows = lead
    ours, theirs = (auroc(rows["observed"], rows[name]) for name in ("predicted", "baseline"))
    finding = {
        "better": "a clear gain",
        "no_gain": "no clear difference",
        "worse": "clearly worse",
        "no_skill": "not clearly better than guessing",
        "too_few": "too few patients or events to compare them",
    }[next(verdict.finding for verdict in judged if verdict.outcome == definition)]
    return (
        f"On {len(rows):,} {held_out}, the AUROC for {EVENT_NAMES[definition]} was {ours:.3f}, against "
        f"{theirs:.3f} for {simple_rule}: {finding}."
    )


def counts(table: pl.DataFrame, rows_are: str) -> list[str]:
    """What watching the highest risks would have caught, how it does within a patient, and on how many."""
    if not (lead := scoring.leading(table)):
        return [f"The {rows_are} that it was tested on all had the same outcome."]

    definition, rows = lead
    event = EVENT_NAMES[definition]
    flagged = max(1, round(FLAGGED_SHARE * len(rows)))
    ours, theirs = (
        rows.sort(name, descending=True, maintain_order=True)["observed"].head(flagged).sum()
        for name in ("predicted", "baseline")
    )
    sentences = [
        f"Of {len(rows):,} {rows_are}, {rows['observed'].sum():,} had {event}. "
        f"Flagging the {flagged:,} with the highest risk catches {ours:,} of them; "
        f"the simple rule catches {theirs:,}."
    ]

    patients = rows["patient_id"].rank("dense")
    within = auroc_within(rows["observed"], rows["predicted"], patients)
    within_by_rule = auroc_within(rows["observed"], rows["baseline"], patients)
    if not isnan(within):
        sentences.append(
            f"Given two {rows_are} of one patient, only one with {event}, it picks that one "
            f"{100 * within:.0f} times in 100. The simple rule picks it {100 * within_by_rule:.0f} times, "
            "and guessing 50."
        )
    if too_few := scoring.too_few_patients(rows):
        sentences.append(too_few)
    return sentences


def untested_ages(learned_from: pl.DataFrame) -> list[str]:
    """The age groups that a model has too little to go on for, as lines of a report's first screen."""
    is_child = pl.col("age") < ADULT_AGE
    lines = []
    for group, belongs in (("Children", is_child), ("Adults", ~is_child)):
        patients = learned_from.filter(belongs)["patient_id"].n_unique()
        if not patients:
            lines.append(f"{group}: it learned from none, and gives them no number.")
        elif patients < scoring.MIN_PATIENTS_TO_RESAMPLE:
            lines.append(f"{group}: it learned from only {patients}.")
    return lines
