"""A patient's earlier sessions, summarised as they stood at a given time."""

import polars as pl

WINDOWS = (12, 40)

# A summary's stem, the column of `label_sessions` that it averages, and its name on the ward.
_AVERAGES = {
    "fall20_rate": ("fall20", "Share with a systolic fall of 20"),
    "nadir90_rate": ("nadir90", "Share with a systolic under the limit"),
    "fall20_map10_rate": ("fall20_map10", "Share with a systolic or MAP fall"),
    "nadir": ("nadir_sbp", "Mean lowest systolic"),
    "fall": ("largest_fall", "Mean largest systolic fall"),
    "pre_sbp": ("pre_sbp", "Mean pre-dialysis systolic"),
}

SUMMARIES = {
    **{
        f"{stem}_{window}": f"{label}, last {window} sessions"
        for window in WINDOWS
        for stem, (_, label) in _AVERAGES.items()
    },
    **{f"nadir_sd_{window}": f"Spread of the lowest systolic, last {window} sessions" for window in WINDOWS},
    "last_nadir": "Lowest systolic, last session",
    "last_fall": "Largest systolic fall, last session",
}


def earlier_sessions(labelled: pl.DataFrame, moments: pl.DataFrame, at: str = "started_at") -> pl.DataFrame:
    """`moments` (`patient_id` and the column `at`), in its order, with `SUMMARIES` and `sessions_seen`.

    `labelled` comes from `label_sessions`. Only sessions with a cuff reading that had closed by then count;
    the summaries are null for a patient with none.
    """
    nadir = pl.col("nadir_sbp")
    summaries = {
        "sessions_seen": nadir.cum_count(),
        "last_nadir": nadir,
        "last_fall": pl.col("largest_fall"),
    }
    for window in WINDOWS:
        summaries[f"nadir_sd_{window}"] = nadir.rolling_std(window, min_samples=3)
        for stem, (column, _) in _AVERAGES.items():
            summaries[f"{stem}_{window}"] = (
                pl.col(column).cast(pl.Float64).rolling_mean(window, min_samples=1)
            )
    known = as_of(labelled.filter(nadir.is_not_null()), summaries, moments, at)
    return known.with_columns(pl.col("sessions_seen").fill_null(0))


def as_of(
    labelled: pl.DataFrame, running: dict[str, pl.Expr], moments: pl.DataFrame, at: str = "started_at"
) -> pl.DataFrame:
    """`moments`, in its order, with each running expression as of the patient's last closed session."""
    # A session recorded as ending the moment it began must not become its own history.
    known_at = pl.max_horizontal("closed_at", pl.col("started_at") + pl.duration(microseconds=1))
    states = labelled.select(
        "patient_id",
        known_at.alias("_known_at"),
        *(value.over("patient_id").alias(name) for name, value in running.items()),
    )
    return (
        moments.with_row_index("_row")
        .sort("patient_id", at)
        .join_asof(states, left_on=at, right_on="_known_at", by="patient_id", check_sortedness=False)
        .sort("_row")
        .drop("_row", "_known_at")
    )
