from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from clinic.demo.simulation import simulate
from predictors.doubtful_weights import screen
from predictors.history import History
from tests.predictors.fluid_unit import NOW, SIZE

START = datetime(2026, 3, 2, 8, tzinfo=UTC)
STEADY = [(0, 72.0, 70.0), (2, 72.2, 70.1), (4, 72.1, 70.0)]


def doubted(sessions, bcm=()):
    """The doubted weights of sessions (day, before, after) and measurements (day, weight, OH)."""
    tables = {
        "sessions": [
            {"started_at": START + timedelta(days=day), "pre_weight_kg": before, "post_weight_kg": after}
            for day, before, after in sessions
        ],
        "bcm": [
            {"measured_at": START + timedelta(days=day, minutes=-10), "weight_kg": kg, "oh_l": oh}
            for day, kg, oh in bcm
        ],
    }
    frames = {
        kind: pl.DataFrame(rows).with_columns(patient_id=pl.lit("A")) for kind, rows in tables.items() if rows
    }
    return screen(History.of(frames)).weighings.drop_nulls("doubt")["kg"].to_list()


@pytest.mark.parametrize(
    ("later", "wrong"),
    [
        ([(6, 87.0, 85.0), (8, 72.0, 70.0)], [87.0, 85.0]),
        ([(6, 62.0, 70.0), (8, 72.0, 70.0)], [62.0]),
        ([(6, 72.0, 60.0), (8, 72.0, 70.0)], [60.0]),
        ([(6, 76.0, 72.0), (8, 74.0, 70.5)], []),
        ([(24, 66.5, 65.0), (26, 67.0, 65.0)], []),
        ([(200, 90.0, 88.0)], []),
        ([(day, 62.0, 60.0) for day in (6, 8, 10, 12)], [62.0, 60.0] * 2),
    ],
    ids=["wheelchair", "slip before", "slip after", "a bad weekend", "hospital", "months away", "amputation"],
)
def test_slips_are_doubted_and_life_is_not(later, wrong):
    assert doubted([*STEADY, *later]) == wrong


def test_a_wrong_first_weight_does_not_condemn_the_rest():
    assert doubted([(-2, 87.0, 85.0), *STEADY]) == [72.0, 70.0]


def test_a_bcm_vouches_for_water_and_not_for_a_wheelchair():
    sessions, first = [*STEADY, (6, 81.0, 77.0)], (0, 72.0, 2.0)
    assert doubted(sessions, [first, (6, 81.0, 10.5)]) == []
    assert 81.0 in doubted(sessions, [first, (6, 81.0, 1.0)])


@pytest.mark.parametrize(("on_bcm", "on_scale"), [(75.0, 72.0), (72.0, 75.0)])
def test_where_the_bcm_and_the_scale_disagree_the_less_usual_is_doubted(on_bcm, on_scale):
    assert doubted([*STEADY, (6, on_scale, 70.0)], [(6, on_bcm, 2.0)]) == [75.0]


def test_in_a_simulated_unit_gross_errors_go_and_true_weights_stay():
    unit = simulate(SIZE, seed=8, now=NOW)
    kept = screen(History.of(unit.tables)).history.sessions
    rows = unit.truth["sessions"].with_columns(typed=unit.tables["sessions"]["pre_weight_kg"])
    rows = rows.sort("patient_id", "started_at").with_columns(kept["pre_weight_kg"])

    error = (pl.col("typed") - pl.col("true_pre_weight_kg")).abs()
    gross, true = (rows.filter(which)["pre_weight_kg"] for which in (error > 8, error == 0))
    assert gross.null_count() == len(gross) > 0
    assert true.null_count() < 0.005 * len(true)
