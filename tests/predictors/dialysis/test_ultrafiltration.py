from datetime import datetime, timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from predictors.dialysis.ultrafiltration import Limits, rate, with_figures

LIMITS = Limits(note=10, warning=13, child_hourly=1.5, child_session=5)


def test_three_litres_in_four_hours_at_70_kg():
    assert rate(3000, 240, 70) == pytest.approx(10.7, abs=0.05)


@pytest.mark.parametrize(
    ("millilitres", "minutes", "weight", "age", "flag"),
    [
        (2800, 240, 70, 60, None),
        (3000, 240, 70, 60, ("warning", "Over 10")),
        (2275, 210, 50, 60, ("warning", "Over 10")),
        (3700, 240, 70, 18, ("danger", "Over 13")),
        (840, 180, 20, 6, None),
        (1000, 240, 20, 6, None),
        (960, 180, 20, 6, ("danger", "Over 1.5% an hour")),
        (1100, 300, 20, 17, ("danger", "Over 5% a session")),
    ],
)
def test_adults_and_children_have_their_own_limits(millilitres, minutes, weight, age, flag):
    assert LIMITS.flag(rate(millilitres, minutes, weight), minutes, age) == flag


@given(st.floats(0, 30), st.integers(30, 600), st.integers(0, 100))
def test_a_column_is_judged_as_a_single_session_is(value, minutes, age):
    flag = LIMITS.flag(value, minutes, age)
    counted = pl.select(LIMITS.too_fast(pl.lit(value), pl.lit(minutes), pl.lit(age))).item()
    assert counted == (flag is not None and flag.level == "danger")


START = datetime(2024, 3, 4, 8)
SESSION = {
    "started_at": START,
    "ended_at": START + timedelta(hours=4),
    "last_started_at": START - timedelta(days=3),
    "last_post_weight_kg": 70.0,
    "dry_weight_kg": 69.0,
    "pre_weight_kg": 72.5,
    "post_weight_kg": 70.5,
    "uf_removed_ml": 2760.0,
    "planned_minutes": 180.0,
}


def figures(**changes):
    schema = pl.DataFrame([SESSION]).schema
    return with_figures(pl.DataFrame([SESSION | changes], schema)).row(0, named=True)


def test_gain_is_blank_after_a_gap_in_the_record():
    assert figures()["gain_kg"] == 2.5
    assert figures(last_started_at=START - timedelta(days=5))["gain_kg"] is None
    assert figures(last_post_weight_kg=None)["gain_kg"] is None


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, 2760 / 4 / 69),
        ({"uf_removed_ml": None}, 2000 / 4 / 69),
        ({"uf_removed_ml": None, "post_weight_kg": None}, None),
        ({"ended_at": None}, 2760 / 3 / 69),
        ({"ended_at": START + timedelta(minutes=5)}, None),
        ({"dry_weight_kg": None}, 2760 / 4 / 70.5),
        ({"dry_weight_kg": None, "post_weight_kg": None}, 2760 / 4 / 70),
        ({"dry_weight_kg": None, "post_weight_kg": None, "last_started_at": None}, 2760 / 4 / 72.5),
    ],
)
def test_what_stands_in_for_a_missing_value(changes, expected):
    assert figures(**changes)["uf_rate"] == pytest.approx(expected)
