from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from clinic import records
from clinic.accounts.actors import SYSTEM
from clinic.care.starting_plans import PLAN_CHANGED
from clinic.demo.installation import keep_plan_edits
from clinic.demo.simulation import Size, simulate
from clinic.modelling.families import HOOKS
from clinic.models import Correction, Patient, Session
from predictors.schema.kinds import PLAN

START = datetime(2024, 3, 4, 8, tzinfo=UTC)
BEGUN = {"uf_goal_ml": 3000, "planned_minutes": 240, "dialysate_temp": 36.5, "pre_sbp": 140}


def trained_on():
    return HOOKS["idh-pre"].history_for_training(Patient.objects.all(), "UTC").sessions


@pytest.mark.parametrize(
    ("begun", "edits", "learned"),
    [
        ({}, [(90, {"uf_goal_ml": 2000, "dialysate_temp": 35.5}, "Low pressure")], {}),
        ({}, [(90, {"uf_goal_ml": 2500}, "Cramps"), (150, {"uf_goal_ml": 2000}, "Cramps")], {}),
        ({}, [(90, {"uf_goal_ml": 2000}, "Cramps"), (900, {"uf_goal_ml": 2100}, "Misread")], {}),
        ({}, [(245, {"planned_minutes": 200}, PLAN_CHANGED)], {}),
        (
            {},
            [(4, {"uf_goal_ml": 2500}, PLAN_CHANGED), (90, {"uf_goal_ml": 1000}, "Low")],
            {"uf_goal_ml": 2500},
        ),
        ({}, [(900, {"uf_goal_ml": 2300}, "Misread")], {"uf_goal_ml": 2300}),
        ({}, [(90, {"pre_sbp": 104}, "Mistyped")], {"pre_sbp": 104}),
        ({"uf_goal_ml": 9000, "planned_minutes": 24}, [(40, BEGUN, "Mistyped")], {}),
        ({"uf_goal_ml": None}, [(40, {"uf_goal_ml": 3000}, ""), (90, {"uf_goal_ml": 1000}, "Low")], {}),
    ],
)
def test_a_change_during_the_session_is_taken_back_and_a_corrected_slip_is_not(
    patient, nurse, begun, edits, learned
):
    session = Session.objects.create(
        patient=patient,
        started_at=START,
        ended_at=START + timedelta(hours=4),
        pre_weight_kg=72,
        **BEGUN | begun,
    )
    for minute, values, reason in edits:
        records.correct(session, values, nurse, reason)
        latest = Correction.objects.latest("pk")
        Correction.objects.filter(pk=latest.pk).update(at=START + timedelta(minutes=minute))

    predicted_from = HOOKS["idh-pre"].history_for_predicting(Patient.objects.all(), "UTC", START).sessions

    assert trained_on().select(list(BEGUN)).to_dicts() == [BEGUN | learned]
    assert predicted_from.equals(trained_on())


def test_the_demo_learns_from_the_plans_that_its_sessions_began_with(unit):
    size = Size(
        current_patients=8, children=0, past_patients=0, session_days=60, minute_days=0, dense_children=0
    )
    simulated = simulate(replace(size, edited_plan_share=1), seed=3, now=START)
    for kind in ("patients", "sessions"):
        records.store(records.check(kind, simulated.tables[kind], SYSTEM, unit))
    truth = (
        simulated.truth["sessions"]
        .sort("patient_id", "started_at")
        .select(f"starting_{code}" for code in PLAN)
    )
    assert trained_on().select(PLAN).rows() != truth.rows()

    for _ in range(2):
        keep_plan_edits(simulated.plan_edits)

    assert trained_on().select(PLAN).rows() == truth.rows()
    assert Correction.objects.count() == len(simulated.plan_edits)
