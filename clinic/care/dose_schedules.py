"""Whether the limits for Kt/V and URR hold for the schedule that a patient was on.

They are for three sessions a week, and URR's only for sessions under five hours (KDOQI 2006, 4.1 and 4.2).
"""

import polars as pl

from predictors import clock

col = pl.col

STANDARD_SESSIONS_A_WEEK = 3
LONG_SESSION_MINUTES = 300
# Another schedule must show in three of the last four weeks, so that a missed session silences no flag.
WEEKS, MIN_WEEKS = 4, 3

FEWER = "fewer than three sessions a week"
MORE = "more than three sessions a week"
LONG = "sessions of five hours or more"


def with_other_schedule(results: pl.DataFrame, sessions: pl.DataFrame, time_zone: str) -> pl.DataFrame:
    """Add `other_schedule`: words for the schedule, where a Kt/V or URR has no limit because of it."""
    is_ktv, is_urr = col("test") == "ktv", col("test") == "urr"
    days = results.filter(is_ktv | is_urr).select("patient_id", "day").unique()
    known = results.join(
        _schedules(days, sessions, time_zone), on=["patient_id", "day"], how="left", maintain_order="left"
    )

    other_schedule = (
        pl.when(~(is_ktv | is_urr))
        .then(None)
        .when(col("weeks_with_fewer") >= MIN_WEEKS)
        .then(pl.lit(FEWER))
        .when(col("weeks_with_more") >= MIN_WEEKS)
        .then(pl.lit(MORE))
        .when(is_urr & (col("minutes") >= LONG_SESSION_MINUTES))
        .then(pl.lit(LONG))
    )
    return known.select(*results.columns, other_schedule=other_schedule)


def _schedules(days: pl.DataFrame, sessions: pl.DataFrame, time_zone: str) -> pl.DataFrame:
    """The weeks up to each of these days. A week with no session on record says nothing."""
    lasted = (col("ended_at") - col("started_at")).dt.total_minutes()
    treated = sessions.group_by("patient_id", treated_on=clock.local_date(col("started_at"), time_zone)).agg(
        # By the day, since a session that is broken off and begun again is one treatment.
        minutes=pl.coalesce("planned_minutes", lasted).max()
    )

    return (
        days.lazy()
        .join(pl.LazyFrame({"days_before": range(7 * WEEKS)}), how="cross")
        .with_columns(treated_on=col("day") - pl.duration(days="days_before"))
        .join(treated.lazy(), on=["patient_id", "treated_on"])
        .group_by("patient_id", "day", col("days_before") // 7)
        .agg(col("minutes").median(), sessions=pl.len())
        .group_by("patient_id", "day")
        .agg(
            col("minutes").median(),
            weeks_with_fewer=(col("sessions") < STANDARD_SESSIONS_A_WEEK).sum(),
            weeks_with_more=(col("sessions") > STANDARD_SESSIONS_A_WEEK).sum(),
        )
        .collect()
    )
