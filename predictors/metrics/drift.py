"""Scores predictions that were really made against what later happened."""

import polars as pl

from predictors import clock

# With fewer patients than this, each prediction is counted as a trial of its own.
ENOUGH_PATIENTS = 5
MIN_PREDICTIONS = 20


def by_month(scored: pl.DataFrame, time_zone: str) -> pl.DataFrame:
    """From `version, patient_id, at, observed, predicted, baseline`, each version's errors by month.

    For a probability the RMSE is the root of the Brier score. A month is `behind_baseline` when the model's
    extra squared error is more than 1.96 standard errors above zero, so that chance alone seldom flags one.
    """
    error, baseline_error = ((pl.col(name) - pl.col("observed")) ** 2 for name in ("predicted", "baseline"))
    month = clock.local_date(pl.col("at"), time_zone).dt.month_start()
    months = ["version", "month"]
    rows = scored.drop_nulls().with_row_index().with_columns(month=month, excess=error - baseline_error)
    # One patient's errors resemble each other, so the standard error is clustered by patient.
    many = pl.col("patient_id").n_unique().over(months) >= ENOUGH_PATIENTS
    cluster = pl.when(many).then(pl.col("patient_id").rank("dense")).otherwise("index")
    spread = (
        rows.with_columns(cluster=cluster, centred=pl.col("excess") - pl.col("excess").mean().over(months))
        .group_by(*months, "cluster")
        .agg(pl.col("centred").sum())
        .group_by(months)
        .agg(spread=(pl.col("centred").var() * pl.len()).sqrt())
    )
    return (
        rows.group_by(months)
        .agg(
            pl.col("excess").sum(),
            count=pl.len(),
            rmse=error.mean().sqrt(),
            baseline_rmse=baseline_error.mean().sqrt(),
        )
        .join(spread, on=months)
        .select(
            *months,
            "count",
            "rmse",
            "baseline_rmse",
            behind_baseline=pl.when(pl.col("count") >= MIN_PREDICTIONS).then(
                pl.col("excess") > 1.96 * pl.col("spread")
            ),
        )
        .sort(months)
    )
