"""The patients that a model learns from, or what more it needs."""

import polars as pl

from predictors.family import CannotTrain, Options
from predictors.history import History
from predictors.prognosis.cohort import LEAST_FOLLOWED, at_entry, horizons, left_before_records
from predictors.prognosis.factors import FACTORS
from predictors.timeline import ADULT_AGE

LEAST_DEATHS = 30
# With fewer children than this, the model is for adults alone.
LEAST_CHILDREN = 50


def examples(history: History, options: Options) -> pl.DataFrame:
    everyone = at_entry(history)
    rows = everyone.filter(~left_before_records(pl.col("at").dt.date()))
    leavers = len(everyone) - len(rows)
    if (rows["age"] < ADULT_AGE).sum() < LEAST_CHILDREN:
        rows = rows.filter(pl.col("age") >= ADULT_AGE)
    if (deaths := rows["died"].sum()) < LEAST_DEATHS:
        advice = (
            f"Another {leavers:,} left before the lab results or sessions on record begin, and counting "
            "them alone for those years would overstate risk. Import those years' results or sessions."
            if leavers
            else "Import the outcomes of past patients. Each patient also needs a lab result, a session, an "
            "admission date or a first dialysis date to be followed from."
        )
        raise CannotTrain(
            f"A mortality model needs at least {LEAST_DEATHS} deaths, and there are {deaths} among the "
            f"{len(rows):,} patients with follow-up. {advice}"
        )
    if not horizons(rows):
        raise CannotTrain(
            f"A mortality model needs at least {LEAST_FOLLOWED} patients followed for a year, and some "
            "deaths within that time. Import the sessions, labs or last contact dates of those still alive."
        )
    return rows.select("patient_id", "at", *FACTORS, "days", "died")
