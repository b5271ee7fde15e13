"""Gives a BCM measurement that has no weight of its own the weight of the session that it came before."""

import polars as pl

from predictors.history import History

LONGEST_WAIT = "2h"


def with_weighing(history: History) -> pl.DataFrame:
    """The measurements with their `weight`, and the time `at` which both it and the OH were known."""
    starts = history.sessions.drop_nulls("pre_weight_kg").select("patient_id", "started_at", "pre_weight_kg")
    found = history.bcm.join_asof(
        starts,
        left_on="measured_at",
        right_on="started_at",
        by="patient_id",
        strategy="forward",
        tolerance=LONGEST_WAIT,
        check_sortedness=False,
    )
    return found.with_columns(
        weight=pl.coalesce("weight_kg", "pre_weight_kg"),
        at=pl.coalesce(pl.when(pl.col("weight_kg").is_null()).then("started_at"), "measured_at"),
    )
