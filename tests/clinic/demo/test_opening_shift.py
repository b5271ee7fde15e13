from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from clinic.demo.installation import SEED
from clinic.demo.opening_shift import CHAIRS, playlist
from clinic.demo.simulation import simulate
from predictors.hypotension.labels import label_readings

LONDON = ZoneInfo("Europe/London")


def overlapping(sessions, sharing):
    ordered = sessions.sort("started_at")
    return ordered.filter(pl.col("started_at") < pl.col("ended_at").shift().over(sharing))


@pytest.mark.parametrize(
    "began",
    [datetime(2026, 6, 7, 3, 0, 59, tzinfo=LONDON), datetime(2026, 6, 10, 11, 40, 20, tzinfo=LONDON)],
    ids=["a Sunday night", "between two shifts"],
)
def test_each_start_finds_a_full_ward_and_a_pressure_about_to_fall(began):
    simulated = simulate(seed=SEED, now=began)
    starts = [began, began + timedelta(minutes=5), began + timedelta(hours=13)]
    sessions, readings = playlist(simulated, starts)

    labelled = label_readings(sessions, readings, simulated.tables["patients"], simulated.time_zone)
    first_lows = labelled.filter("is_low").unique(["patient_id", "started_at"], keep="first")
    for start in (pl.lit(start).dt.convert_time_zone("UTC") for start in starts):
        assert len(sessions.filter(pl.col("started_at") <= start, pl.col("ended_at") > start)) >= CHAIRS
        soon = pl.col("measured_at").is_between(start + timedelta(seconds=15), start + timedelta(minutes=2))
        assert len(first_lows.filter(soon, pl.col("pre_sbp") - pl.col("sbp") > 15))

    assert overlapping(sessions, "chair").is_empty()
    assert overlapping(sessions, "patient_id").is_empty()

    # What an earlier start began goes on unchanged.
    first = playlist(simulated, starts[:1])
    assert_frame_equal(sessions.head(len(first.sessions)), first.sessions)
