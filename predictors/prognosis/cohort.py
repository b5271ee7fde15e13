"""Who is at risk from when, with which inputs, and how their follow-up ended."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from predictors import clock
from predictors.dialysis.adequacy import from_paired_ureas
from predictors.dialysis.age import ADULT_AGE
from predictors.history import History
from predictors.numerics.arrays import Floats, Mask
from predictors.prognosis.curves import HORIZONS
from predictors.prognosis.factors import LABS
from predictors.timeline import (
    DAYS_PER_YEAR,
    following_by_day,
    in_force,
    with_departure,
    with_labs,
    with_patient,
)

# A risk is given for a horizon only if this many patients were followed that long.
MIN_FOLLOWED = 10
# Results of this many tests on one day make a panel.
PANEL = 3
# Results this long before an admission came with the patient.
REFERRAL = timedelta(days=30)
# A patient with no record for this long is no longer taken to be under care.
LOST_AFTER_DAYS = 180
# Stopping dialysis is a way of dying on it, so a death this soon after a withdrawal is not censored.
WITHDRAWAL_DAYS = 30
# What a patient's entry was dated by, best first.
PANEL_ENTRY, SESSION_ENTRY, DATED_ENTRY = range(3)
# Fewer than this who left before the records begin cannot skew a cohort.
MANY_LEAVERS = 10
ADEQUACY = ("ktv", "urr")
# The age at which each band of children ends. Infants die far more often than older children.
CHILD_BANDS = {"under 2": 2, "aged 2 to 11": 12, "aged 12 to 17": ADULT_AGE}
# A band of children is modelled only with this many deaths of its own.
MIN_CHILD_DEATHS = 20


def features(history: History, prediction_times: pl.DataFrame) -> pl.DataFrame:
    """The 16 factors, and `years_on_record`.

    Each lab has its time in `CODE_at`; Kt/V and URR say if they were `CODE_derived`.
    """
    # Labs report adequacy with either sample, so its timing means nothing.
    labs = history.labs.with_columns(pl.when(~pl.col("test").is_in(ADEQUACY)).then("timing"))
    rows = with_labs(labs, with_patient(history, prediction_times), LABS)

    pairs = from_paired_ureas(history.labs, history.sessions, history.time_zone)
    pairs = pairs.with_columns(timing=pl.lit("pre"))
    derived = with_labs(pairs, prediction_times.select("patient_id", "at"), ADEQUACY)
    for test in ADEQUACY:
        value, sampled = pl.lit(derived[test]), pl.lit(derived[f"{test}_at"])
        # The lab's own figure for the same session wins, even if that session ran past midnight.
        later_by = history.local_date(sampled) - history.local_date(pl.col(f"{test}_at"))
        newer = later_by.dt.total_days().gt(1).fill_null(True)
        use = newer & sampled.is_not_null()
        rows = rows.with_columns(
            pl.when(use).then(value).otherwise(test).alias(test),
            pl.when(use).then(sampled).otherwise(f"{test}_at").alias(f"{test}_at"),
            use.alias(f"{test}_derived"),
        )

    rows = rows.with_columns(
        female=1 - pl.col("male"), years_on_record=_years_on_record(history, prediction_times)
    )
    return rows.drop("male", "height_cm")


def age_band(age: ArrayLike) -> NDArray[np.intp]:
    """Each age's place in CHILD_BANDS. Adults come after the last."""
    return np.searchsorted(list(CHILD_BANDS.values()), np.asarray(age), side="right")


def endings(rows: pl.DataFrame) -> tuple[Floats, Mask, Mask]:
    """The days of follow-up, and whether each ended in death or in a transplant."""
    days, died, transplanted = (rows[name].to_numpy() for name in ("days", "died", "transplanted"))
    return days.astype(float), died == 1, transplanted == 1


def horizon_days(years: int) -> int:
    return int(years * DAYS_PER_YEAR)


def horizons(rows: pl.DataFrame) -> list[int]:
    """The years for which the follow-up can support a risk."""
    days, died = rows["days"].to_numpy(), rows["died"].to_numpy() == 1
    return [
        years
        for years in HORIZONS
        if (early := died & (days <= horizon_days(years))).any()
        and (days[~early] >= horizon_days(years)).sum() >= MIN_FOLLOWED
    ]


def at_entry(history: History) -> pl.DataFrame:
    """One row for each patient with any follow-up: their factors at entry, and how their follow-up ended.

    That is `days`, with `died` and `transplanted` as 0 or 1.
    `entry` says what dated their entry, and `since` is the first day that they are known to be under care.
    """
    panels = _panel_days(history).group_by("patient_id").agg(panel=pl.col("day").min())
    dated = pl.coalesce("admitted_date", "first_dialysis_date")
    entries = (
        history.patients.join(panels, on="patient_id", how="left")
        .join(_first_sessions(history), on="patient_id", how="left")
        .select(
            "patient_id",
            at=end_of_day(pl.coalesce("panel", "session", dated), history),
            since=pl.min_horizontal("panel", "session", dated),
            entry=pl.when(pl.col("panel").is_not_null())
            .then(PANEL_ENTRY)
            .when(pl.col("session").is_not_null())
            .then(SESSION_ENTRY)
            .otherwise(DATED_ENTRY),
        )
        .drop_nulls()
        .sort("patient_id")
    )

    entries = _follow_up(history, entries).filter((pl.col("days") > 0) | (pl.col("died") == 1))
    return features(history, _under_care(history, entries))


def left_before_records(entered: pl.Expr) -> pl.Expr:
    """Over a whole cohort: who left before its labs or sessions begin, while others stayed and entered then.

    The years that those others survived are not counted, since they enter with their records. Counting the
    same years for the leavers alone would overstate mortality.
    """
    ended, found = entered + pl.duration(days="days"), pl.lit(False)
    for entry in (PANEL_ENTRY, SESSION_ENTRY):
        recorded = pl.col("entry") <= entry
        # A low quantile, since a few stray old results do not mark where the records begin.
        begin = entered.filter(recorded).to_physical().quantile(0.05, "lower")
        leavers = ~recorded & (ended.to_physical() < begin)
        stayers = recorded & (pl.col("since") < ended.filter(leavers).max())
        skewed = (leavers.sum() >= MANY_LEAVERS) & (stayers.sum() >= leavers.sum() / 10)
        found |= (leavers & skewed).fill_null(False)
    return found


def when_to_predict(history: History, now: datetime) -> pl.DataFrame:
    """Now, for a patient under care. For one who has left or been lost, the last day that allowed an estimate.

    That is their last lab panel that left no result stale; with no labs, their last day under care.
    """
    last_day = pl.coalesce(pl.col("left_on").dt.offset_by("-1d"), pl.when("lost").then("last_seen"))
    rows = with_care(history, history.everyone_at(now)).select("patient_id", "at", last_day=last_day)
    panels = (
        _panel_days(history)
        .join(rows, on="patient_id")
        .filter(pl.col("day") <= pl.col("last_day"))
        .select("patient_id", at=end_of_day(pl.col("day"), history))
    )
    stale = pl.any_horizontal(pl.col(code).is_null() & pl.col(f"{code}_at").is_not_null() for code in LABS)
    last_panels = (
        features(history, panels).group_by("patient_id").agg(panel=pl.col("at").sort_by(~stale, "at").last())
    )
    rows = rows.join(last_panels, on="patient_id", how="left", maintain_order="left")
    return rows.select("patient_id", at=pl.coalesce("panel", end_of_day(pl.col("last_day"), history), "at"))


def observed(history: History, prediction_times: pl.DataFrame) -> pl.Series:
    """Death on dialysis within a year. A transplant in that year is a 0, as it is in the risk predicted.

    Deaths and transplants wait until their year is up, or they would be the only results in.
    """
    rows = _follow_up(history, prediction_times.select("patient_id", "at"))
    year = horizon_days(1)
    records_end = pl.lit(_contacts(history)["last_seen"].max(), pl.Date)
    is_due = (records_end - history.local_date(pl.col("at"))).dt.total_days() >= year

    died = (pl.col("died") == 1) & (pl.col("days") <= year)
    is_known = died | (pl.col("transplanted") == 1) | (pl.col("days") >= year)
    return rows.select(observed=pl.when(is_due & is_known).then(died.cast(pl.Float64))).to_series()


def with_care(history: History, prediction_times: pl.DataFrame) -> pl.DataFrame:
    """Add the departure, the day that the patient was `last_seen`, and whether that makes them `lost`.

    `not_begun` is for a time before both their first dialysis and their first record.
    """
    rows = with_departure(history, prediction_times)
    rows = in_force(rows, _contacts(history), "last_seen", history.time_zone)
    day = history.local_date(pl.col("at"))
    silence = (day - pl.col("last_seen")).dt.total_days()
    people = history.patients
    began = pl.col("patient_id").replace_strict(
        people["patient_id"], people["first_dialysis_date"], default=None, return_dtype=pl.Date
    )
    return rows.with_columns(
        lost=(silence > LOST_AFTER_DAYS).fill_null(False),
        not_begun=(silence.is_null() & (day < began)).fill_null(False),
    )


def end_of_day(day: pl.Expr, history: History) -> pl.Expr:
    """Late enough to see all of that day's samples, and the session that they were drawn at."""
    return clock.to_instant(day.dt.combine(pl.time(23, 59)), history.time_zone, "latest")


def _years_on_record(history: History, prediction_times: pl.DataFrame) -> pl.Series:
    """Years since admission or the first session or result, whichever came first; 0 before any."""
    records = [
        history.patients.lazy().select("patient_id", first="admitted_date"),
        *(
            table.lazy()
            .group_by("patient_id")
            .agg(first=pl.col(time).min())
            .with_columns(history.local_date(pl.col("first")))
            for table, time in ((history.sessions, "started_at"), (history.labs, "sampled_at"))
        ),
    ]
    first_days = pl.concat(records).group_by("patient_id").min()
    rows = (
        prediction_times.lazy()
        .select("patient_id", "at")
        .join(first_days, on="patient_id", how="left", maintain_order="left")
    )

    days = (history.local_date(pl.col("at")) - pl.col("first")).dt.total_days()
    return rows.select(days.clip(0).fill_null(0) / DAYS_PER_YEAR).collect().to_series()


def _first_sessions(history: History) -> pl.DataFrame:
    first = history.sessions.group_by("patient_id").agg(pl.col("started_at").min())
    return first.select("patient_id", session=history.local_date(pl.col("started_at")))


def _panel_days(history: History) -> pl.DataFrame:
    """Each patient's days under care with a lab panel; with no panel, their days with any result."""
    # A patient had to survive from any earlier result to be here at all, so that time is not at risk.
    arrived = pl.max_horizontal("first_dialysis_date", pl.col("admitted_date") - REFERRAL)
    days = (
        history.labs.filter(pl.col("test").is_in(LABS))
        .group_by("patient_id", day=history.local_date(pl.col("sampled_at")))
        .agg(full=pl.col("test").n_unique() >= PANEL)
        .join(history.patients.select("patient_id", arrived=arrived), on="patient_id")
        .join(_first_sessions(history), on="patient_id", how="left")
        .filter(pl.col("arrived").is_null() | (pl.col("day") >= pl.min_horizontal("arrived", "session")))
    )
    days = _under_care(history, days.with_columns(at=end_of_day(pl.col("day"), history)))
    return days.filter(pl.col("full") == pl.col("full").any().over("patient_id")).select("patient_id", "day")


def _under_care(history: History, prediction_times: pl.DataFrame) -> pl.DataFrame:
    """Someone who leaves on the day of a prediction time was still under care that morning."""
    left_on = with_departure(history, prediction_times)["left_on"]
    gone = history.local_date(pl.col("at")) > pl.lit(left_on)
    return prediction_times.filter(~gone.fill_null(False))


def _contacts(history: History) -> pl.DataFrame:
    return pl.concat(
        [
            history.sessions.select("patient_id", last_seen=history.local_date(pl.col("started_at"))),
            history.labs.select("patient_id", last_seen=history.local_date(pl.col("sampled_at"))),
            history.outcomes.select("patient_id", last_seen="date"),
        ]
    )


def _follow_up(history: History, prediction_times: pl.DataFrame) -> pl.DataFrame:
    """Add `days` to the first outcome from that day on, or else to the last record, and how they ended."""
    died_on = pl.col("date").filter(pl.col("outcome") == "death").min().over("patient_id")
    soon = (died_on - pl.col("date")).dt.total_days().is_between(0, WITHDRAWAL_DAYS)
    fatal_withdrawal = ((pl.col("outcome") == "withdrawal") & soon).fill_null(False)
    departures = (
        history.outcomes.filter(pl.col("outcome") != "last_contact", ~fatal_withdrawal)
        .group_by("patient_id", "date")
        .agg(died=pl.col("outcome").eq("death").any(), transplanted=pl.col("outcome").eq("transplant").any())
    )

    last_seen = _contacts(history).group_by("patient_id").max()
    rows = following_by_day(prediction_times, departures, "date", history.time_zone).join(
        last_seen, on="patient_id", how="left", maintain_order="left"
    )

    return rows.select(
        *prediction_times.columns,
        days=(pl.coalesce("date", "last_seen") - history.local_date(pl.col("at"))).dt.total_days(),
        died=pl.col("died").fill_null(False).cast(pl.Int8),
        transplanted=(pl.col("transplanted") & ~pl.col("died")).fill_null(False).cast(pl.Int8),
    )
