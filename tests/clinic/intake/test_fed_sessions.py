from datetime import timedelta

import pytest

from clinic import records
from clinic.models import Reading, Schedule, Session
from clinic.worker import schedule
from tests.clinic.live_ward import device
from tests.clinic.ward_records import at
from tests.clinic.ward_records import set_clock as set_clock

START = at(0, 7)


def minute(number):
    return START + timedelta(minutes=number)


@pytest.fixture
def wait_until(set_clock):
    def wait(number):
        set_clock(minute(number))
        schedule.tick()

    return wait


@pytest.fixture
def machine(unit, patient, wait_until):
    """`machine(0, 10)` sends those minutes of a treatment, at the last of them or at `sent`."""
    unit.feed_opens_sessions = True
    unit.save()
    post = device(unit)

    def send(*minutes, sent=None, **values):
        wait_until(sent or max(minutes))
        rows = [
            {"patient_id": "P1", "measured_at": minute(each).isoformat()}
            | (values or {"blood_flow": 300, "uf_volume": 10 * each, "venous_pressure": 140})
            for each in minutes
        ]
        return post(rows).json()

    return send


def spans():
    return list(Session.objects.order_by("started_at").values_list("started_at", "ended_at"))


def test_it_is_off_until_the_unit_turns_it_on(unit, patient):
    device(unit)({"patient_id": "P1", "measured_at": START.isoformat(), "blood_flow": 300})
    assert (Reading.objects.count(), spans()) == (1, [])


def test_a_treatment_is_opened_with_its_chair_and_pressure_and_closed_once_the_pump_stops(
    machine, patient, wait_until, client_of, nurse
):
    Schedule.objects.create(patient=patient, chair="4")
    machine(-10, sbp=152, dbp=80)
    assert spans() == []

    machine(0, 1)
    machine(0, 1, 120)
    machine(121, 130, blood_flow=0)
    machine(135, 200)
    machine(201, 216, blood_flow=0, uf_rate=600)
    assert spans() == [(START, None)]

    wait_until(217)
    session = Session.objects.get()
    assert (session.ended_at, session.uf_removed_ml) == (minute(200), 2000)
    assert (session.chair, session.pre_sbp, session.pre_dbp) == ("4", 152, 80)

    chart = client_of(nurse).get(f"/patients/{patient.pk}/sessions/{session.pk}/")
    assert "by the machine feed" in chart.text
    removed, venous = chart.context["machine_chart"].series
    assert [value for value in removed.y if value is not None] == [0, 10, 1200, 1350, 2000]
    assert (venous.name, venous.panel) == ("Venous", 1)


def test_a_reading_that_is_rejected_opens_nothing(machine):
    assert machine(0, blood_flow=300, sbp=900)["rejected"] == 1
    assert spans() == []


def test_a_silent_chair_stays_running_until_its_time_is_up(machine, wait_until):
    machine(0, 60)
    wait_until(239)
    assert spans() == [(START, None)]
    wait_until(240)
    assert spans() == [(START, minute(60))]


def test_a_gap_in_the_network_leaves_one_session_however_its_readings_arrive(machine, wait_until):
    machine(50, 60)
    machine(51, sent=61, sbp=110)
    wait_until(300)
    assert spans() == [(minute(50), minute(60))]

    machine(0, 20, 180, 250, sent=301)
    wait_until(302)
    assert spans() == [(START, minute(250))]
    # The machine was first heard from in mid-session, so its first pressure was not the pre-dialysis one.
    assert Session.objects.values_list("uf_removed_ml", "pre_sbp").get() == (2500, None)


def test_a_backlog_of_two_days_gives_two_sessions(machine, wait_until):
    day = 24 * 60
    machine(-2 * day, -2 * day + 240, -day, -day + 230, sent=1, blood_flow=300)
    wait_until(2)
    assert spans() == [(minute(-2 * day), minute(-2 * day + 240)), (minute(-day), minute(-day + 230))]


def test_a_session_that_staff_opened_is_neither_moved_nor_closed(machine, patient, nurse, wait_until):
    records.open_session(patient, {"started_at": minute(10)}, nurse)
    machine(0, 20, 200)
    machine(201, 230, blood_flow=0)
    wait_until(400)
    assert spans() == [(minute(10), None)]


@pytest.mark.parametrize("entered", [{"ended_at": minute(100)}, {"post_weight_kg": 70.2}])
def test_a_session_that_staff_closed_or_weighed_out_stays_closed(machine, nurse, wait_until, entered):
    machine(0, 60)
    records.correct(Session.objects.get(), {"pre_weight_kg": 72.5}, nurse)
    wait_until(240)
    records.correct(Session.objects.get(), entered, nurse, "From the chart")
    closed = spans()

    assert machine(245)["new"] == 1
    assert spans() == closed == [(START, entered.get("ended_at", minute(60)))]
    assert Session.objects.get().pre_weight_kg == 72.5
