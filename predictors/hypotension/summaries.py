"""A patient's earlier sessions, summarised as they stood at a given time."""

import polars as pl

RECENT_SESSIONS = 12


def recent_sessions(labelled: pl.DataFrame, prediction_times: pl.DataFrame) -> pl.DataFrame:
    """For each prediction time, in order: `nadir90_rate_12`, and the mean largest systolic fall `fall_12`.

    `labelled` comes from `label_sessions`. Only sessions with a cuff reading that had closed by then count;
    both are null for a patient with none.
    """
    means = {
        name: pl.col(column).cast(pl.Float64).rolling_mean(RECENT_SESSIONS, min_samples=1)
        for name, column in (("nadir90_rate_12", "nadir90"), ("fall_12", "largest_fall"))
    }
    return as_of(labelled.drop_nulls("nadir_sbp"), means, prediction_times, "at").select(list(means))


def as_of(
    labelled: pl.DataFrame,
    running: dict[str, pl.Expr],
    prediction_times: pl.DataFrame,
    at: str = "started_at",
) -> pl.DataFrame:
    """The prediction times, in order, with each running expression as of the last session then closed."""
    # A session recorded as ending the instant it began must not become its own history.
    known_at = pl.max_horizontal("closed_at", pl.col("started_at") + pl.duration(microseconds=1))
    states = labelled.select(
        "patient_id",
        known_at.alias("_known_at"),
        *(value.over("patient_id").alias(name) for name, value in running.items()),
    )
    return (
        prediction_times.with_row_index("_row")
        .sort("patient_id", at)
        .join_asof(states, left_on=at, right_on="_known_at", by="patient_id", check_sortedness=False)
        .sort("_row")
        .drop("_row", "_known_at")
    )
