"""Lab results as the ward reads them: with their signs and words, and with adequacy worked out."""

from collections import defaultdict
from typing import Any

import polars as pl
from django.db.models import QuerySet

from clinic.frames import frame
from clinic.models import LabResult, Unit
from clinic.models.summaries import REVIEW_TESTS
from predictors import clock
from predictors.dialysis import adequacy

col = pl.col

ADEQUACY_TESTS = ("ktv", "urr")
# A potassium drawn after dialysis says nothing of the one before the next. Adequacy is known only after.
IS_ROUTINE = col("timing").ne_missing("post") | col("test").is_in(ADEQUACY_TESTS)


def reported(rows: QuerySet[LabResult]) -> pl.DataFrame:
    text = {name: (name, pl.String()) for name in ("test", "timing", "qualifier", "original_text")}
    return frame(
        rows,
        {
            "pk": ("pk", pl.Int64()),
            "patient_id": ("patient__identifier", pl.String()),
            "sampled_at": ("sampled_at", clock.INSTANT),
            "value": ("value", pl.Float64()),
            **text,
        },
    )


def with_adequacy(results: pl.DataFrame, sessions: pl.DataFrame, time_zone: str) -> pl.DataFrame:
    """Adds `day`, and `calculated` rows of Kt/V and URR for days on which the lab gave only the ureas."""
    day = clock.local_date(col("sampled_at"), time_zone)
    results = results.with_columns(day=day, calculated=False)
    exact = results.filter(col("value").is_not_null(), col("qualifier").is_null())
    calculated = (
        adequacy.from_paired_ureas(exact, sessions, time_zone)
        .with_columns(day=day, calculated=True)
        .join(exact, on=["patient_id", "test", "day"], how="anti")
    )
    return pl.concat([results, calculated], how="diagonal").sort("patient_id", "sampled_at")


def latest_figures(results: pl.DataFrame) -> list[dict[str, Any]]:
    """The lab fields of each patient's `Summary`."""
    newest = (
        results.filter(IS_ROUTINE, col("test").is_in(REVIEW_TESTS))
        .unique(["patient_id", "test"], keep="last")
        .select("patient_id", "test", "value", "qualifier", "calculated", col("day").cast(pl.String))
    )
    labs: dict[str, dict[str, Any]] = defaultdict(dict)
    for row in newest.to_dicts():
        patient, test = row.pop("patient_id"), row.pop("test")
        labs[patient][test] = row
    blood = results.filter(col("test") != "cardiothoracic_ratio")
    drawn = blood.group_by("patient_id").agg(last_labs_on=col("day").max())
    return [row | {"labs": labs[row["patient_id"]]} for row in drawn.to_dicts()]


def by_month(results: pl.DataFrame, unit: Unit) -> pl.DataFrame:
    """A patient's dose is judged by the month's last Kt/V or, without one, its last URR."""

    def under(test: str, least: float) -> pl.Expr:
        return col("value").filter(col("test") == test).last() < least

    underdosed = pl.coalesce(under("ktv", unit.ktv_minimum), under("urr", unit.urr_minimum))
    return (
        results.filter(col("test").is_in(ADEQUACY_TESTS))
        .group_by("patient_id", month=col("day").dt.month_start())
        .agg(dosed_patients=1, underdosed_patients=underdosed.cast(int))
    )
