"""Today's choices, against figures worked out by hand. No test here has a model."""

from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clinic.care.plan_choices import Situation, Way
from clinic.care.sessions import charted_sessions
from clinic.care.todays_plan import worked_out
from clinic.models import Prescription, Unit
from predictors.dialysis.ultrafiltration import Caps
from tests.clinic.ward_records import at, opened, person, summarise, text, thrice_weekly
from tests.clinic.ward_records import set_clock as set_clock


def choices(session):
    """By way: the goal, the minutes, the rate, the kg left and the sessions."""
    plan = worked_out(charted_sessions(session.patient, [session])[0])
    return plan and {
        each.way: (each.goal_ml, each.minutes, round(each.rate, 1), each.left_kg, each.sessions)
        for each in plan.situation.choices()
    }


@pytest.fixture
def adult(unit):
    """70 kg dry, and gains 2 kg between sessions of 4 hours."""
    return thrice_weekly(person(unit, "Ash", dry=70), planned_minutes=240)


def test_an_adult_over_the_units_limit(adult):
    assert choices(opened(adult, at(0), pre_weight_kg=74.5)) == {
        # 13 mL/kg/h × 70 kg × 4 h.
        Way.USUAL_TIME: (3640, 240, 13.0, 0.86, None),
        # 4,500 / (13 × 70) is 296.7 minutes.
        Way.LONGER: (4500, 300, 12.9, 0, None),
        # (4,500 + 2,000) / 2.
        Way.CATCH_UP: (3250, 240, 11.6, 1.25, 2),
    }


def test_a_child_is_held_to_a_share_of_their_weight(unit):
    unit.washback_ml, unit.child_washback_ml = 300, 100
    unit.save()
    child = person(unit, "Bay", born=date(2019, 5, 1), dry=20)
    thrice_weekly(child, planned_minutes=180, pre_weight_kg=20.5, post_weight_kg=20)

    # 1,300 mL over, and 100 mL of washback.
    assert choices(opened(child, at(0), pre_weight_kg=21.3)) == {
        # 1.5% of 20 kg an hour, for 3 hours.
        Way.USUAL_TIME: (900, 180, 15.0, 0.5, None),
        # No session may take more than 5%.
        Way.LONGER: (1000, 200, 15.0, 0.4, None),
        # Two would need (1,400 + 600) / 2. Three need (1,400 + 2 × 600) / 3, which is 866.7.
        Way.CATCH_UP: (870, 180, 14.5, 0.53, 3),
    }


def test_a_cap_under_the_usual_gain_calls_for_longer_sessions(adult):
    Prescription.objects.create(patient=adult, prescribed_at=at(1), max_uf_rate=7, planned_minutes=210)
    assert choices(opened(adult, at(0), pre_weight_kg=73)) == {
        # 7 × 70 × 3.5 is 1,715.
        Way.USUAL_TIME: (1710, 210, 7.0, 1.29, None),
        Way.LONGER: (3000, 370, 6.9, 0, None),
        # (3,000 + 2 × 2,000) / 3, at 490 mL an hour.
        Way.CATCH_UP: (2340, 290, 6.9, 0.66, 3),
    }


def test_a_cap_that_no_time_gets_round_is_said(adult, client_of, nurse):
    Prescription.objects.create(patient=adult, prescribed_at=at(1), max_uf_goal_ml=1800)
    session = opened(adult, at(0), pre_weight_kg=73)
    assert choices(session) == {Way.USUAL_TIME: (1800, 240, 6.4, 1.2, None)}

    page = text(client_of(nurse).get(f"/patients/{adult.pk}/sessions/{session.pk}/"))
    assert "No length of session removes it all, since the prescribed cap is 1,800 mL" in page
    assert "With a usual gain of 2.0 kg, the next sessions cannot catch up" in page


def test_no_choice_is_longer_than_a_night(adult, client_of, nurse):
    Prescription.objects.create(patient=adult, prescribed_at=at(1), max_uf_rate=5)
    session = opened(adult, at(0), pre_weight_kg=74.5)
    # All of it would take 13 hours. Eight remove 5 × 70 × 8.
    assert choices(session)[Way.LONGER] == (2800, 480, 5.0, 1.7, None)

    page = text(client_of(nurse).get(f"/patients/{adult.pk}/sessions/{session.pk}/"))
    assert "At that rate even 8 h does not remove it all" in page


@pytest.mark.parametrize("weight", [None, 69, 73.6])
def test_a_steady_patient_within_the_limit_is_offered_nothing(adult, weight):
    assert choices(opened(adult, at(0), pre_weight_kg=weight)) is None


@pytest.mark.parametrize(("dry", "ways"), [(70, set(Way)), (110, {Way.USUAL_TIME, Way.TOLERATED})])
def test_one_who_crashed_in_6_of_12_gets_choices_even_within_the_limit(unit, client_of, nurse, dry, ways):
    patient = person(unit, "Elm", dry=dry)
    thrice_weekly(patient, [82, 120] * 6, planned_minutes=240, pre_weight_kg=dry + 2, post_weight_kg=dry)
    summarise(patient)
    session = opened(patient, at(0), pre_weight_kg=dry + 4.5)

    found = choices(session)
    assert found.keys() == ways
    assert found[Way.TOLERATED] == (2000, 240, round(500 / dry, 1), 2.5, None)

    page = text(client_of(nurse).get(f"/patients/{patient.pk}/sessions/{session.pk}/"))
    assert "low in 6 of the last 12 sessions" in page
    assert "3 had a low at this rate or less" in page
    assert page.count("Low 82") == 3
    session.refresh_from_db()
    assert (session.uf_goal_ml, session.planned_minutes) == (None, None)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    age=st.sampled_from([6, 60]),
    weight=st.floats(8, 150),
    needed=st.integers(1, 900).map(lambda tens: 10.0 * tens),
    minutes=st.sampled_from([120, 195, 240, 480]),
    own=st.builds(Caps, st.none() | st.floats(0, 5000), st.none() | st.floats(1, 30)),
    gain=st.none() | st.floats(-1, 5),
)
def test_no_choice_passes_a_limit_and_catching_up_gets_there(age, weight, needed, minutes, own, gain):
    limits = Unit().uf_limits
    situation = Situation(weight, needed, 0, minutes, limits.as_caps(weight, age).tightened(own), gain)

    for choice in situation.choices():
        assert not limits.too_fast(choice.rate - 1e-6, choice.minutes, age)
        assert not own.are_exceeded(choice.goal_ml, choice.rate - 1e-6)
        assert choice.left_kg >= 0
        assert minutes <= choice.minutes <= 480
        if choice.sessions:
            assert choice.sessions * choice.goal_ml >= needed + (choice.sessions - 1) * 1000 * gain - 1e-3


@pytest.mark.parametrize("weighed", ["pre_weight_kg", "post_weight_kg"])
def test_a_wheelchair_last_week_is_no_part_of_the_usual_gain(adult, weighed):
    session = adult.sessions.order_by("-started_at")[2]
    setattr(session, weighed, getattr(session, weighed) + 18)
    session.save()
    summarise(adult)

    assert choices(opened(adult, at(0), pre_weight_kg=74.5))[Way.CATCH_UP] == (3250, 240, 11.6, 1.25, 2)


def test_a_doubtful_weight_today_is_marked_wherever_its_gain_shows_until_corrected(adult, client_of, nurse):
    session = opened(adult, at(0), pre_weight_kg=90)
    summarise(adult)
    client, sessions = client_of(nurse), f"/patients/{adult.pk}/sessions/"
    chart = f"{sessions}{session.pk}/"
    pages = ["/today/", "/grid/?step=weigh-in", sessions, chart]

    assert [page for page in pages if "Doubtful weight" in text(client.get(page))] == pages
    assert "before you use these choices" in text(client.get(chart))

    session.pre_weight_kg = 74.5
    session.save()
    assert not [page for page in pages if "Doubtful weight" in text(client.get(page))]
    assert "before you use these choices" not in text(client.get(chart))
