from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from predictors.families import idh_live
from predictors.family import CannotTrain, Options
from predictors.history import History
from tests.predictors import live_unit

START = datetime(2026, 3, 2, 8, tzinfo=UTC)


def at(minute):
    return START + timedelta(minutes=minute)


def record(readings, sessions=((0, 240, 140),)):
    """Sessions are (start, end, pre-dialysis systolic) and readings {minute: values}, in minutes from START."""
    tables = {
        "patients": [{"birth_date": date(1950, 1, 1)}],
        "sessions": [{"started_at": at(a), "ended_at": at(b), "pre_sbp": sbp} for a, b, sbp in sessions],
        "readings": [{"measured_at": at(minute), **values} for minute, values in readings.items()],
    }
    return History.of(
        {
            kind: pl.DataFrame(rows, infer_schema_length=None).with_columns(patient_id=pl.lit("A"))
            for kind, rows in tables.items()
            if rows
        }
    )


def features_at(history, minute):
    return idh_live.features(history, history.everyone_at(at(minute))).row(0, named=True)


def test_a_cuff_value_is_carried_forward_and_never_interpolated():
    row = features_at(record({25: {"sbp": 120}, 45: {"sbp": 80}}), 40)
    assert row["sbp_window"] == [140] * 14 + [120] * 16
    assert (row["sbp_fall"], row["since_cuff"], row["minutes"], row["cuff_count"]) == (20, 15, 40, 1)


def test_a_reading_counts_from_its_own_second():
    history = record({40.5: {"sbp": 100}})
    assert features_at(history, 40.5)["sbp"] == 100
    assert features_at(history, 40.5 - 1 / 60)["sbp"] == 140


def test_line_pressures_are_centred_on_their_first_ten_minutes():
    pressures = {2: 100, 8: 110, 10: 150, 30: 135}
    row = features_at(record({minute: {"venous_pressure": value} for minute, value in pressures.items()}), 35)
    assert row["venous_pressure"] == 30


def test_an_old_machine_value_lapses():
    history = record({20: {"uf_rate": 0}})
    assert features_at(history, 110)["uf_rate"] == 0
    assert features_at(history, 111)["uf_rate"] is None


def test_nothing_carries_over_from_the_session_before():
    history = record({230: {"sbp": 85, "uf_rate": 900}}, sessions=[(0, 240, 140), (245, 480, 150)])
    row = features_at(history, 280)
    assert row["sbp_window"] == [150] * 30
    assert np.isnan(row["uf_rate_window"]).all()
    assert (row["largest_fall"], row["above_nadir_3"], row["nadir90_share_12"]) == (0, 65, 100)


def test_a_moment_outside_any_session_has_no_inputs():
    row = features_at(record({30: {"sbp": 120}}), 300)
    assert (row["started_at"], row["sbp"], row["minutes"]) == (None, None, None)
    assert features_at(record({}, sessions=[]), 30)["sbp"] is None


@pytest.mark.parametrize("minutes_ago", [0, 47, 24 * 60 + 13])
def test_features_are_the_same_whether_or_not_later_readings_exist(minutes_ago):
    history, moment = live_unit.history(), live_unit.NOW - timedelta(minutes=minutes_ago)
    prediction_times = history.everyone_at(moment)
    then = idh_live.features(history.until(moment), prediction_times)
    assert then["venous_pressure"].count()
    assert_frame_equal(then, idh_live.features(history, prediction_times))


def test_each_example_ends_ten_minutes_before_the_reading_that_labels_it():
    history = live_unit.history()
    examples = idh_live.examples(history, Options()).with_columns(
        measured_at=pl.col("at") + pl.duration(minutes=10)
    )
    labelled = examples.join(history.readings, on=["patient_id", "measured_at"], suffix="_later")
    assert len(labelled) == len(examples)
    assert (labelled["fall20"] == (labelled["pre_sbp"] - labelled["sbp_later"] >= 20)).all()
    assert examples["minutes"].min() >= 30
    assert idh_live.observed(history, examples.select("patient_id", "at")).equals(
        examples["fall20"].cast(float)
    )


def test_too_few_readings_are_refused_with_what_is_needed():
    with pytest.raises(CannotTrain, match=r"500 cuff readings.*There are 1,"):
        idh_live.examples(record({20: {"sbp": 120}, 60: {"sbp": 110}}), Options())


def test_a_record_taken_a_few_patients_at_a_time_gives_the_same_examples(monkeypatch):
    whole = idh_live.examples(live_unit.history(), Options())
    monkeypatch.setattr(idh_live.windows, "MOMENTS_AT_ONCE", len(whole) // 3)
    assert_frame_equal(idh_live.examples(live_unit.history(), Options()), whole)
