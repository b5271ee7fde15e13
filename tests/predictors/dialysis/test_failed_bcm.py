from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from predictors.dialysis.failed_bcm import with_failed

DAY = 1440


@pytest.mark.parametrize(
    ("measurements", "failed"),
    [
        pytest.param([(0, -2, 26), (2, 1.5, 19)], [0], id="repeated"),
        pytest.param([(0, 1.5, 19), (1, -2, 26), (3, -1.8, 27)], [1, 2], id="the repeats fail"),
        pytest.param([(0, 0.1, 6.2), (2, 0.7, 4.5)], [0], id="a small child"),
        pytest.param([(0, 1.2, 19.8), (2, 1.5, 19)], [], id="noise"),
        pytest.param([(0, 3, 19), (240, -0.5, 20)], [], id="a session's fluid removed"),
        pytest.param([(0, -2, None), (2, 1.5, None), (240, -1, None)], [0], id="no ICW"),
        pytest.param(
            [(0, 1, 19), (30 * DAY, 2, 20), (60 * DAY, 1, 19), (90 * DAY, -2, 27)], [3], id="never repeated"
        ),
        pytest.param([(0, 1, 5), (DAY, 1, 5), (2 * DAY, 1, 5), (400 * DAY, 0, 7)], [], id="a year's growth"),
        pytest.param([], [], id="none"),
    ],
)
def test_which_measurements_failed(measurements, failed):
    start = datetime(2024, 1, 1, tzinfo=UTC)
    rows = [("A", start + timedelta(minutes=minutes), oh, icw) for minutes, oh, icw in measurements]
    # A much smaller patient, measured at the same time, must not matter.
    rows += [("B", start, 5, 3)] if rows else []
    schema = {
        "patient_id": pl.String,
        "measured_at": pl.Datetime("us", "UTC"),
        "oh_l": pl.Float64,
        "icw_l": pl.Float64,
    }
    assert with_failed(pl.DataFrame(rows, schema, orient="row"))["failed"].arg_true().to_list() == failed
