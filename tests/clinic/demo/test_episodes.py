from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from clinic.demo.simulation import Size, simulate
from tests.clinic.demo.units import NOW

ON_DATE = ["patient_id", "date"]


def day_of(simulated, episodes, date):
    days = simulated.truth["days"]
    return episodes.with_columns(date=date).join(days, on=ON_DATE, how="left", maintain_order="left")


def test_nothing_is_charted_while_a_patient_is_in_hospital(adults):
    in_hospital = adults.truth["days"].filter("in_hospital")
    assert 365 * len(in_hospital) / len(adults.truth["days"]) == pytest.approx(11, abs=3)

    times = {"sessions": "started_at", "readings": "measured_at", "bcm": "measured_at", "labs": "sampled_at"}
    for kind, time in times.items():
        dated = adults.tables[kind].with_columns(date=pl.col(time).dt.date())
        assert dated.join(in_hospital, on=ON_DATE).is_empty(), kind


def test_a_long_stay_takes_tissue_and_the_prescription_lags(adults):
    stays = adults.truth["episodes"].filter(
        pl.col("episode") == "hospital_stay",
        pl.col("last_date") - pl.col("first_date") >= timedelta(days=10),
        pl.col("last_date") < NOW.date() - timedelta(days=28),
    )
    before = day_of(adults, stays, pl.col("first_date") - timedelta(days=1))
    home = day_of(adults, stays, pl.col("last_date"))
    later = day_of(adults, stays, pl.col("last_date") + timedelta(days=28))

    def change(days, column):
        return (days[column] - before[column]).mean()

    assert len(stays) > 15
    assert change(home, "true_dry_weight_kg") == pytest.approx(-1.9, abs=0.6)
    assert change(home, "prescribed_dry_weight_kg") == pytest.approx(0, abs=0.1)
    assert change(home, "true_post_oh_l") > 1
    assert change(later, "prescribed_dry_weight_kg") < -0.4


def test_a_spell_of_overload_adds_fluid_and_no_tissue(adults):
    spells = adults.truth["episodes"].filter(episode="overload_spell")
    before = day_of(adults, spells, pl.col("first_date"))
    during = day_of(adults, spells, pl.col("first_date") + timedelta(days=14))
    after = day_of(adults, spells, pl.col("last_date") + timedelta(days=14))

    assert (during["true_post_oh_l"] - before["true_post_oh_l"]).mean() > 2
    assert abs((during["true_dry_weight_kg"] - before["true_dry_weight_kg"]).mean()) < 0.3
    assert abs((after["true_post_oh_l"] - before["true_post_oh_l"]).mean()) < 0.6


def test_tissue_changes_by_the_stated_share():
    simulated = simulate(Size(150, 0, 0, 365, 0, 0), seed=1, now=NOW)
    changes = simulated.truth["episodes"].filter(
        pl.col("episode") == "tissue_change", pl.col("last_date") <= NOW.date()
    )
    before, after = (day_of(simulated, changes, pl.col(date)) for date in ("first_date", "last_date"))
    observed = after["true_dry_weight_kg"] / before["true_dry_weight_kg"] - 1
    assert np.polyfit(changes["weight_share"], observed, 1)[0] == pytest.approx(1, abs=0.3)


def test_the_daily_truth_has_no_gaps_and_agrees_with_the_sessions(demo):
    days = demo.truth["days"]
    assert days.null_count().sum_horizontal().item() == 0
    assert days.select(pl.col("date").diff().over("patient_id")).max().item() == timedelta(days=1)
    assert (days.group_by("patient_id").last()["date"] == NOW.date()).all()

    sessions = demo.truth["sessions"].with_columns(date=pl.col("started_at").dt.date())
    both = sessions.filter(pl.col("started_at").dt.hour().is_between(4, 21)).join(
        days, on=ON_DATE, suffix="_daily"
    )
    np.testing.assert_allclose(both["true_dry_weight_kg"], both["true_dry_weight_kg_daily"])
    assert (both["true_oh_l"] <= both["true_pre_oh_l"] + 0.5).all()
    evening = both.filter(pl.col("started_at").dt.hour() >= 16)
    assert 0 < (evening["true_pre_oh_l"] - evening["true_oh_l"]).mean() < 0.4
