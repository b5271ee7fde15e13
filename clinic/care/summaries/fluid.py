"""Overhydration and weights, at the latest and by month."""

import polars as pl

from clinic.care.concerns.overload import OH, PERCENT_DECIMALS, Overhydration
from clinic.models import Unit
from predictors.hypotension.summaries import RECENT_SESSIONS
from predictors.reporting import wording

col = pl.col

OH_COLUMNS = ("oh_l", "oh_percent", "normal_ecw_l")


def latest_oh(measurements: pl.DataFrame) -> pl.DataFrame:
    """The OH fields of each patient's `Summary`, from the rows of `bcm.measurements`."""
    return measurements.group_by("patient_id").agg(
        col(OH_COLUMNS).filter("pre_dialysis").last(),
        oh_on=col("day").filter("pre_dialysis").last(),
        oh_age=col("age").filter("pre_dialysis").last(),
        last_bcm_on=col("day").last(),
    )


def latest_normal_weight(measurements: pl.DataFrame) -> pl.DataFrame:
    """Each patient's latest normohydration weight, with its day."""
    weighed = measurements.drop_nulls("normal_weight_kg")
    return weighed.group_by("patient_id").agg(
        col("normal_weight_kg").last(), normal_weight_on=col("day").last()
    )


def leaving_weight(finished: pl.DataFrame) -> pl.DataFrame:
    """Each patient's mean `post_weight_kg` over their recent sessions."""
    return finished.group_by("patient_id").agg(col("post_weight_kg").tail(RECENT_SESSIONS).mean())


def by_month(measurements: pl.DataFrame, unit: Unit) -> pl.DataFrame:
    """Each patient is judged by their last pre-dialysis measurement of the month."""
    last = (
        measurements.filter("pre_dialysis")
        .group_by("patient_id", month=col("day").dt.month_start())
        .agg(col("day", *OH_COLUMNS, "age").last())
    )

    judged = [Overhydration(unit, *row) for row in last.select("day", *OH_COLUMNS, "age").iter_rows()]
    return last.select("patient_id", "month").with_columns(
        measured_patients=pl.Series([int(oh.can_be_judged) for oh in judged], dtype=pl.Int64),
        overloaded_patients=pl.Series([int(oh.is_overload) for oh in judged], dtype=pl.Int64),
        oh_result=pl.Series([_in_words(oh) for oh in judged], dtype=pl.String),
    )


def _in_words(oh: Overhydration) -> str:
    share = "no ECW" if oh.percent_of_ecw is None else f"{oh.percent_of_ecw:.{PERCENT_DECIMALS}f}% of ECW"
    return f"OH {OH.show(oh.litres)}, {share}, on {wording.day(oh.day)}"
