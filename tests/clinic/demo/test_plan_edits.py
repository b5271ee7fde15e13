from dataclasses import replace

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from clinic.demo.simulation import TINY, simulate
from predictors.schema.kinds import PLAN
from tests.clinic.demo.units import NOW, SESSION, with_sessions, with_truth


@pytest.mark.parametrize("name", PLAN)
def test_the_table_holds_the_last_plan_and_the_edits_lead_back_to_the_first(demo, name):
    sessions = with_truth(demo, "sessions").join(demo.plan_edits, on=SESSION, how="left")
    edited = sessions.drop_nulls("edited_at")

    assert len(edited) == len(demo.plan_edits)
    assert (edited[name] == edited[f"{name}_after"]).all()
    assert (edited[name] <= edited[f"{name}_before"]).all()
    assert (edited[name] < edited[f"{name}_before"]).any()
    assert (sessions[f"{name}_before"].fill_null(sessions[name]) == sessions[f"starting_{name}"]).all()


def test_a_quarter_of_sessions_with_a_low_are_edited_after_it(adults):
    sessions = adults.tables["sessions"].select(*SESSION, "ended_at")
    lows = with_sessions(adults.tables["readings"].filter(pl.col("sbp") < 90), sessions)
    last_lows = lows.group_by(SESSION).last()
    edits = adults.plan_edits.join(last_lows, on=SESSION)

    assert len(edits) == len(adults.plan_edits)
    assert len(edits) / len(last_lows) == pytest.approx(0.25, abs=0.03)
    assert ((edits["measured_at"] < edits["edited_at"]) & (edits["edited_at"] <= edits["ended_at"])).all()


def test_the_share_of_edits_changes_nothing_but_the_charted_plan():
    never, always = (simulate(replace(TINY, edited_plan_share=share), seed=1, now=NOW) for share in (0, 1))

    assert never.plan_edits.is_empty()
    assert len(always.plan_edits) > 40
    assert_frame_equal(never.truth["sessions"], always.truth["sessions"])
    for kind, table in never.tables.items():
        assert_frame_equal(table.drop(PLAN, strict=False), always.tables[kind].drop(PLAN, strict=False))
