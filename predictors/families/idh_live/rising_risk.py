"""Holds a model to the rule that risk never falls as the latest systolic falls.

Deep falls are rare in training, so a model left to itself can rank them backwards. Here it is asked about the
same window with the latest systolic at fixed steps, and each step keeps the highest risk of those above it.
"""

from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import expit

from predictors.families.idh_live.inputs import OUTCOME, WINDOW_MINUTES, window
from predictors.hypotension.definitions import mean_pressure
from predictors.metrics.classification import log_odds

# Falls from the pre-dialysis systolic, in mmHg. Beyond either end the risk is that of the end.
FALLS = np.array([-40, -15, 0, 10, 20, 30, 45, 65, 100])
ROWS_AT_ONCE = 2_000

# From rows to a column of risks for each definition.
Predict = Callable[[pl.DataFrame], NDArray]


def rising_risk(predict: Predict, rows: pl.DataFrame) -> NDArray:
    """Each row's risks, interpolated between the two steps on either side of its latest systolic."""
    blocks = [_rising_log_odds(predict, block) for block in rows.iter_slices(ROWS_AT_ONCE)]
    return expit(np.vstack([np.empty((0, len(OUTCOME))), *blocks]))


def _rising_log_odds(predict: Predict, rows: pl.DataFrame) -> NDArray:
    position = np.interp(rows["latest_fall"].fill_null(0).to_numpy(), FALLS, np.arange(len(FALLS)))
    milder, deeper = np.floor(position).astype(int), np.ceil(position).astype(int)

    # Steps deeper than a row's own cannot change its risk, so the model is not asked about them.
    row, step = np.nonzero(np.arange(len(FALLS)) <= deeper[:, None])
    by_step = np.full((len(rows), len(FALLS), len(OUTCOME)), -np.inf)
    by_step[row, step] = log_odds(predict(with_latest_fall(rows[row], FALLS[step])))
    by_step = np.maximum.accumulate(by_step, axis=1)

    each = np.arange(len(rows))
    low, high = by_step[each, milder], by_step[each, deeper]
    return low + (position - milder)[:, None] * (high - low)


def with_latest_fall(rows: pl.DataFrame, falls: NDArray) -> pl.DataFrame:
    """The rows as they would be had the latest cuff reading lain this far below the pre-dialysis systolic."""
    # Before the first cuff reading there is none to move.
    fall = pl.when(pl.col("cuff_count") > 0).then(pl.Series(falls, dtype=pl.Float64)).otherwise(0)
    sbp = pl.col("pre_sbp") - fall
    mean = pl.when(pl.col("cuff_count") > 0).then(mean_pressure(sbp, pl.col("dbp"))).fill_null(pl.col("map"))
    latest = {"sbp": sbp, "sbp_fall": fall, "map": mean, "map_fall": pl.col("pre_map") - mean}
    moved = rows.with_columns(
        **latest,
        latest_fall=fall,
        mean_fall=pl.col("mean_fall") + (fall - pl.col("latest_fall")) / (pl.col("cuff_count") + 1),
        largest_fall=pl.max_horizontal("earlier_largest_fall", fall),
        largest_rise=pl.max_horizontal("earlier_largest_rise", -fall),
    )

    minutes_ago = np.arange(WINDOW_MINUTES)[::-1]
    in_force = minutes_ago <= rows["since_cuff"].to_numpy()[:, None] + 1e-4
    windows = []
    for channel in latest:
        recorded = rows[window(channel)]
        values = np.where(in_force, moved[channel].to_numpy()[:, None], recorded.to_numpy())
        windows.append(pl.Series(recorded.name, values.astype(np.float32), dtype=recorded.dtype))
    return moved.with_columns(windows)
