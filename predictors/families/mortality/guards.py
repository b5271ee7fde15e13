"""Who gets a reason and no number. The estimates and the report's calibration both ask here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from predictors.dialysis.age import ADULT_AGE
from predictors.estimators.preparation import matrix
from predictors.families.mortality.models import Prognosis
from predictors.numerics.arrays import Mask
from predictors.prognosis.cohort import CHILD_BANDS, MIN_CHILD_DEATHS, age_band
from predictors.prognosis.factors import FACTORS, LABS
from predictors.reporting.wording import day

Row = dict[str, Any]

# How far past the training range an input may lie: years for age, and standard deviations for a lab.
AGE_MARGIN, LAB_MARGIN = 5, 1
OUTSIDE = "Outside the range of the patients that the model was trained on"


@dataclass(frozen=True)
class Guard:
    """The rows that a rule refuses, and how to tell one of them why."""

    refuses: Mask
    reason: Callable[[Row], str]


def first_to_refuse(model: Prognosis, rows: pl.DataFrame) -> list[Guard | None]:
    """For each row of features, the first rule that refuses it; None for one that gets a number."""
    rules = [*_age_guards(model, rows), *_time_guards(model, rows), *_lab_guards(model, rows)]

    found = np.full(len(rows), None)
    for rule in reversed(rules):
        found[rule.refuses] = rule
    return found.tolist()


def _age_guards(model: Prognosis, rows: pl.DataFrame) -> list[Guard]:
    age = rows["age"].to_numpy()
    is_child = age < ADULT_AGE

    is_known_age = np.zeros(len(rows), dtype=bool)
    if model.adult_ages:
        youngest, oldest = model.adult_ages
        is_known_age = (age >= youngest - AGE_MARGIN) & (age <= oldest + AGE_MARGIN)

    return [
        Guard(age < 0, lambda _: "That time is before the patient's birth."),
        Guard(is_child & ~np.isin(age_band(age), model.child_bands), _too_few_children),
        Guard(~is_child & ~is_known_age, lambda row: f"{OUTSIDE}: Age {FACTORS['age'].show(row['age'])}."),
    ]


def _too_few_children(row: Row) -> str:
    band = list(CHILD_BANDS)[int(age_band(row["age"]))]
    return (
        f"Adults' risks do not apply, as this patient is a child. A figure needs {MIN_CHILD_DEATHS} recorded "
        f"deaths among children {band}. Use a paediatric registry's figures."
    )


def _time_guards(model: Prognosis, rows: pl.DataFrame) -> list[Guard]:
    clock = model.forecast.clock(rows)
    too_early = (
        "Risk is highest in the first year of dialysis, and the model saw too few patients this early in it. "
        "Import the records of patients from their first dialysis, and train again."
    )
    too_late = (
        "This patient has been on dialysis far longer than those that the model learned from, of whom few "
        f"passed {model.followed_until:.1f} years. Check the date of first dialysis, or import the records "
        "of longer-standing patients and train again."
    )
    return [
        Guard(clock < model.earliest_served, lambda _: too_early),
        Guard(clock + model.horizons[0] > model.latest_served, lambda _: too_late),
    ]


def _lab_guards(model: Prognosis, rows: pl.DataFrame) -> list[Guard]:
    """A child's risk uses no labs, so these are for adults."""
    preparation = model.forecast.preparation
    labs = [code for code in preparation.columns if code in LABS]
    is_adult = rows["age"].to_numpy() >= ADULT_AGE

    values = matrix(rows, labs)
    missing = np.isnan(values)
    was_sampled = ~np.isnan(matrix(rows, [f"{code}_at" for code in labs]))
    found = [
        Guard(is_adult & (missing & was_sampled).any(axis=1), partial(_too_old, labs)),
        Guard(is_adult & (2 * missing.sum(axis=1) > len(labs)), partial(_not_recorded, labs)),
    ]

    for code, results in zip(labs, values.T, strict=True):
        column = preparation.columns.index(code)
        margin = LAB_MARGIN * preparation.scale[column]
        term = FACTORS[code].term(results)
        outside = (term < preparation.lowest[column] - margin) | (term > preparation.highest[column] + margin)
        found.append(Guard(is_adult & outside, partial(_never_seen, code)))
    return found


def _too_old(labs: list[str], row: Row) -> str:
    stale = [code for code in labs if row[code] is None and row[f"{code}_at"]]
    named = ", ".join(f"{FACTORS[code].label} ({day(row[f'{code}_at'])})" for code in stale)
    return f"These results are too old to use: {named}."


def _not_recorded(labs: list[str], row: Row) -> str:
    named = ", ".join(FACTORS[code].label for code in labs if row[code] is None)
    return f"These results are needed and not recorded: {named}."


def _never_seen(code: str, row: Row) -> str:
    factor = FACTORS[code]
    return (
        f"{OUTSIDE}: {factor.label} {factor.show(row[code])}. Check the result. If it is right, the risk "
        "may be high."
    )
