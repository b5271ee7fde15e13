"""What the parts share: a row of the table, and how the hypotension families fill theirs."""

from typing import NamedTuple

import polars as pl

from predictors.hypotension import scoring
from predictors.metrics.classification import calibration_slope
from predictors.reporting.wording import with_interval


class Figure(NamedTuple):
    family: str
    data: str
    measure: str
    ours: str
    baseline: str = "–"


def auroc_gain_and_slope(rows: pl.DataFrame, time_zone: str) -> tuple[str, str, str]:
    """Each with its interval, from one definition's held-out predictions."""
    areas = scoring.areas(rows, time_zone)
    return (
        with_interval(areas.auroc),
        with_interval(areas.auroc_gain),
        with_interval(calibration_slope(rows["observed"], rows["predicted"]), 2),
    )
