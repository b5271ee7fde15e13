from datetime import date, timedelta

import pytest
from bs4 import BeautifulSoup
from django import forms

from clinic.care.goals import goal_to_dry_weight
from clinic.models import Correction, DryWeight, MissedSession, Prescription, Reading, Schedule, Session
from clinic.web.grid.fields import PressureField
from tests.clinic.ward_records import NOW, at, finished, opened, person, words
from tests.clinic.ward_records import set_clock as set_clock
from tests.clinic.web.filling import confirm, forms_on, questions_on

TYPED_AT = (NOW - timedelta(seconds=7.25)).isoformat()


def seated(unit, name, chair="1", **details):
    patient = person(unit, name, **{"dry": 70} | details)
    Schedule.objects.create(patient=patient, set_week="mmmmmmm", chair=chair)
    return patient


@pytest.fixture
def ash(unit):
    unit.washback_ml = 300
    unit.save()
    patient = seated(unit, "Ash")
    finished(patient, at(2), planned_minutes=240, dialysate_temp=36.5)
    return patient


@pytest.fixture
def grid(client_of, nurse):
    return lambda step, user=nurse: client_of(user).get("/grid/", {"step": step})


def listed(response):
    rows = BeautifulSoup(response.content, "html.parser").select(".grid-rows > li")
    return {row["data-name"]: words(str(row)) for row in rows}


def todays(patient):
    return patient.sessions.get(started_at__gte=at(0, 0))


@pytest.mark.parametrize("text", ["118/64 72", "118.64.72", "118,64,72", " 118 / 64  72 ", "118 64 72"])
def test_a_pressure_is_read_from_a_keyboard_or_a_keypad(text):
    assert PressureField().clean(text) == (118, 64, 72)


@pytest.mark.parametrize("text", ["11864", "118/6472", "118/", "72.4", "118/64 72 5", "118//64", "١١٨/٦٤"])
def test_a_slip_is_not_read_as_a_pressure(text):
    with pytest.raises(forms.ValidationError):
        PressureField().clean(text)


@pytest.mark.parametrize(("weight", "goal"), [(72.4, 2700), (72.444, 2740), (69.9, 200), (69, 0)])
def test_the_goal_is_the_weight_over_dry_and_the_washback(weight, goal):
    assert goal_to_dry_weight(weight, 70, 300) == goal


def test_rows_are_in_the_order_of_their_chairs_and_a_round_takes_in_every_shift(unit, grid, set_clock):
    for name, chair in (("Ash", "10"), ("Elm", "2"), ("Fir", ""), ("Oak", "2"), ("Yew", "3")):
        patient = seated(unit, name, chair)
    MissedSession.objects.create(patient=patient, date=NOW.date(), reason="Snow")

    rows = listed(grid("weigh-in"))
    assert list(rows) == ["Elm", "Oak", "Ash", "Fir"]
    assert [name for name, row in rows.items() if "given twice" in row] == ["Elm", "Oak"]

    opened(unit.patients.get(family_name="Ash"), at(0, 7))
    opened(unit.patients.get(family_name="Fir"), at(0, 11))
    set_clock(at(0, 11, 30))
    assert {name: "Reading due" in row for name, row in listed(grid("round")).items()} == {
        "Ash": True,
        "Fir": False,
    }


def test_weighing_in_opens_the_session_once_however_often_it_is_sent(ash, grid, nurse):
    (form,) = forms_on(grid("weigh-in"))
    for _ in range(2):
        assert form.send(pre_weight_kg="72,4", pressure="138.80.76", typed_at=TYPED_AT).status_code == 302

    session = todays(ash)
    assert (session.started_at, session.author, session.chair) == (at(0, 8, 59), nurse, "1")
    assert (session.pre_weight_kg, session.pre_sbp, session.pre_dbp, session.pre_pulse) == (72.4, 138, 80, 76)
    assert (session.uf_goal_ml, session.planned_minutes, session.dialysate_temp) == (2700, 240, 36.5)
    assert not Correction.objects.exists()
    assert (
        form.client.get(f"/patients/{ash.pk}/sessions/{session.pk}/").context["outlook"].end_weight_kg == 70
    )


def test_a_child_gets_no_adults_washback(ash, unit, client_of, nurse):
    child = seated(unit, "Fir", born=date(2020, 6, 1), dry=20)
    preview = client_of(nurse).get(f"/patients/{child.pk}/grid/goal/", {"pre_weight_kg": "20.5"})
    assert "500 mL with no washback" in words(preview.text)


@pytest.mark.parametrize(("weight", "asked"), [("52.4", "far from"), ("74.5", "17.1 mL/kg/h")])
def test_an_unusual_weight_or_a_steep_goal_is_asked_about_first(ash, grid, weight, asked):
    response = forms_on(grid("weigh-in"))[0].send(pre_weight_kg=weight, typed_at=TYPED_AT)
    assert asked in questions_on(response)
    assert ash.sessions.count() == 1

    confirm(response)
    assert todays(ash).pre_weight_kg == float(weight)


@pytest.mark.parametrize(("chosen", "goal"), [("", 2200), ("1500", 1500)])
def test_a_corrected_weight_is_asked_about_and_moves_only_a_goal_that_nobody_chose(ash, grid, chosen, goal):
    forms_on(grid("weigh-in"))[0].send(pre_weight_kg="72.4", uf_goal_ml=chosen)
    response = forms_on(grid("weigh-in"))[0].send(pre_weight_kg="71.9")
    assert "on record as 72.4" in questions_on(response)

    confirm(response)
    assert (todays(ash).pre_weight_kg, todays(ash).uf_goal_ml) == (71.9, goal)


@pytest.mark.parametrize(("cap", "goal"), [({"max_uf_goal_ml": 2000}, 2000), ({"max_uf_rate": 8.1}, 2550)])
def test_a_cap_holds_the_goal_and_going_past_it_takes_a_reason(ash, grid, cap, goal):
    (unaware,) = forms_on(grid("weigh-in"))
    orders = {"planned_minutes": 270, "pinned_note": "Keep her <b>flat</b>"}
    Prescription.objects.create(patient=ash, prescribed_at=at(0, 8), **orders, **cap)

    told = unaware.send(pre_weight_kg="72.4")
    assert "Keep her <b>flat</b>" in listed(told)["Ash"]
    forms_on(told)[0].send()
    assert (todays(ash).uf_goal_ml, todays(ash).planned_minutes) == (goal, 270)

    (refused,) = forms_on(forms_on(grid("weigh-in"))[0].send(uf_goal_ml="2700"))
    assert refused.element.select_one("[name=cap_reason][aria-invalid]")
    confirm(refused.send(cap_reason="Breathless; the doctor agrees"))
    assert (todays(ash).uf_goal_ml, todays(ash).cap_reason) == (2700, "Breathless; the doctor agrees")


def test_the_second_of_two_nurses_is_told_and_opens_no_second_session(ash, grid, nephrologist):
    (mine,), (theirs,) = forms_on(grid("weigh-in")), forms_on(grid("weigh-in", nephrologist))
    theirs.send(pre_weight_kg="72.4")

    (told,) = forms_on(mine.send(pressure="138/80"))
    assert (told["pre_weight_kg"], told["pressure"], todays(ash).pre_sbp) == ("72.4", "138/80", None)
    told.send()
    assert (todays(ash).pre_weight_kg, todays(ash).pre_sbp, todays(ash).uf_goal_ml) == (72.4, 138, 2700)


def test_a_goal_from_a_dry_weight_that_has_since_changed_is_not_stored(ash, grid):
    (form,) = forms_on(grid("weigh-in"))
    DryWeight.objects.create(patient=ash, set_on=NOW.date(), dry_weight_kg=71)
    assert "Dry weight was 70 kg, and is now 71 kg" in form.send(pre_weight_kg="72.4").text
    assert ash.sessions.count() == 1


def test_a_pressure_keeps_the_time_it_was_typed_and_its_author(ash, grid, nurse, client_of, set_clock):
    session = opened(ash, at(0))
    (form,) = forms_on(grid("round"))
    for minutes_late in (10, 20):
        set_clock(NOW + timedelta(minutes=minutes_late))
        assert form.send(pressure="118/64 72", typed_at=TYPED_AT).status_code == 302

    reading = Reading.objects.get(measured_at__gte=at(0))
    assert (reading.measured_at, reading.sbp, reading.pulse) == (NOW - timedelta(seconds=7.25), 118, 72)
    assert "at 08:59 nurse" in listed(grid("round"))["Ash"]
    chart = client_of(nurse).get(f"/patients/{ash.pk}/sessions/{session.pk}/")
    assert "pulse 72 /min nurse" in words(chart.text)


@pytest.mark.parametrize(
    "typed",
    [
        {"pressure": "64/118"},
        {"pressure": "118/64", "typed_at": at(0, 6).isoformat()},
        {"pressure": "118/64", "typed_at": at(2, 8).isoformat()},
        {"pressure": "118/64", "typed_at": "soon"},
    ],
)
def test_a_refused_pressure_stays_in_its_box(ash, grid, typed):
    opened(ash, at(0))
    response = forms_on(grid("round"))[0].send(**typed)
    assert (response["X-Saved"], forms_on(response)[0]["pressure"]) == ("no", typed["pressure"])
    assert not Reading.objects.filter(sbp__in=[64, 118]).exists()


def test_a_low_asks_for_symptoms_and_an_action_which_answers_its_alert_once(ash, grid, nurse):
    opened(ash, at(0), pre_sbp=165)
    forms_on(grid("round"))[0].send(pressure="96/50", typed_at=TYPED_AT)
    assert "Low: under 100 Recheck by 09:04" in listed(grid("round"))["Ash"]

    _, asked = forms_on(grid("round"))
    _, refused = forms_on(asked.send(symptoms=["cramps", "dizziness"], actions=["fluid"]))
    assert not ash.events.exists()
    for _ in range(2):
        assert refused.send(fluid_ml="200").status_code == 302

    alert = ash.alerts.get()
    assert (alert.actions, alert.fluid_ml, alert.acknowledged_by) == (["fluid"], 200, nurse)
    assert sorted(ash.events.values_list("event", "at")) == [("cramps", alert.at), ("dizziness", alert.at)]
    assert len(forms_on(grid("round"))) == 1


def test_the_second_answer_to_a_low_is_charted_beside_the_first(ash, grid, nephrologist):
    opened(ash, at(0))
    forms_on(grid("round"))[0].send(pressure="78/44")
    (_, mine), (_, theirs) = forms_on(grid("round")), forms_on(grid("round", nephrologist))
    theirs.send(actions=["repositioned"])

    _, told = forms_on(mine.send(symptoms=["cramps"], actions=["doctor"]))
    told.send()
    assert ash.alerts.get().actions == ["repositioned"]
    assert sorted(ash.events.values_list("event", flat=True)) == ["cramps", "note"]


def test_closing_early_is_asked_about_and_a_resend_changes_nothing(ash, grid, set_clock):
    opened(ash, at(0), planned_minutes=240, pre_weight_kg=72)
    asked = forms_on(grid("close"))[0].send(post_weight_kg="70.9", pressure="121/70", typed_at=TYPED_AT)
    assert "121 minutes early" in questions_on(asked)

    for minutes_late in (1, 5):
        set_clock(NOW + timedelta(minutes=minutes_late))
        assert confirm(asked).status_code == 302
    assert (todays(ash).ended_at, todays(ash).post_sbp) == (at(0, 8, 59), 121)
    assert Correction.objects.count() == 1


def test_a_session_that_the_feed_ran_takes_its_weights_and_keeps_its_times(ash, grid):
    opened(ash, at(0, 5), opened_by_feed=True)
    forms_on(grid("weigh-in"))[0].send(pre_weight_kg="72.4")
    ash.sessions.filter(opened_by_feed=True).update(ended_at=at(0, 8, 50), uf_removed_ml=2600)
    forms_on(grid("close"))[0].send(post_weight_kg="70.1")

    session = todays(ash)
    assert (session.started_at, session.ended_at, session.pre_sbp) == (at(0, 5), at(0, 8, 50), 140)
    assert (session.uf_goal_ml, session.post_weight_kg, session.uf_removed_ml) == (2700, 70.1, 2600)


def test_last_nights_session_is_closed_in_the_morning_and_tonights_is_a_new_one(ash, grid, set_clock):
    night = opened(ash, at(1, 22))
    set_clock(at(0, 5))
    forms_on(grid("close"))[0].send(post_weight_kg="70.1")
    set_clock(at(0, 22))
    forms_on(grid("weigh-in"))[0].send(pre_weight_kg="71")

    night.refresh_from_db()
    assert (night.ended_at, night.pre_weight_kg, todays(ash).started_at) == (at(0, 5), None, at(0, 22))


def test_a_chair_for_the_day_stays_with_the_session_and_not_with_the_patient(ash, grid, set_clock):
    forms_on(grid("chairs"))[0].send(chair="7")
    forms_on(grid("weigh-in"))[0].send(pre_weight_kg="72")
    assert todays(ash).chair == "7"

    forms_on(grid("chairs"))[0].send(chair="B2")
    set_clock(NOW + timedelta(days=1))
    assert (todays(ash).chair, forms_on(grid("chairs"))[0]["chair"]) == ("B2", "1")
    assert Session.objects.get(started_at=at(2)).chair == ""
