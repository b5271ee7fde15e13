from datetime import date

import pytest

from clinic.care import session_hydration
from clinic.models import Prediction
from clinic.web.common.hydration_chart import hydration_panel
from tests.clinic.ward_records import at, finished, opened, person, text
from tests.clinic.ward_records import set_clock as set_clock
from tests.clinic.web import filling


@pytest.fixture
def child(unit):
    return person(unit, "Bay", born=date(2015, 5, 1), dry=30)


@pytest.fixture
def session(child):
    """From 07:00, and two hours old."""
    return opened(child, at(0), pre_weight_kg=31.2, uf_goal_ml=1200, planned_minutes=240)


def measure(patient, when, oh_l, **values):
    patient.bcm.create(measured_at=when, oh_l=oh_l, **values)


def estimate(patient, when, start_oh, weight=31.2):
    end = {"basis": "predicted", "running": True, "start_weight_kg": weight, "planned_goal_l": 1.2}
    end |= {"goal_l": [0, 1, 2], "oh_l": [start_oh, start_oh - 1, start_oh - 2], "half_width_l": 0.2}
    details = {"tier": "personal", "end_of_session": end, "pre_dialysis": {"at": [], "oh_l": []}}
    Prediction.objects.create(patient=patient, family="hydration", at=when, details=details, is_current=False)


def series_of(session):
    return {each.name: (list(each.x), list(each.y)) for each in hydration_panel(session).chart.series}


def test_each_measurement_is_placed_by_the_best_count_of_fluid_removed(child, session):
    for minute, volume in ((20, 50), (40, 250)):
        child.readings.create(measured_at=at(0, 7, minute), uf_volume=volume)
    measure(child, at(0, 6, 50), 1.5)
    measure(child, at(0, 7, 30), 1.3)
    measure(child, at(0, 7, 45), 9, review="flagged")
    measure(child, at(0, 8), 1.2, weight_kg=30.8)
    measure(child, at(0, 9), 0.9, weight_kg=31.2)
    measure(child, at(2), 1.1)

    placed = [
        (round(each.removed_l, 3), each.is_by_time) for each in session_hydration.through(session).measured
    ]
    assert placed == [(0, False), (0.15, False), (0.4, False), (0.6, True)]


def test_the_first_curve_stays_beside_the_latest(child, session):
    estimate(child, at(2), 5)
    estimate(child, at(0), 1.5)
    estimate(child, at(0), 11, weight=41.2)
    estimate(child, at(0, 7, 30), 1.4)
    estimate(child, at(0, 8), 2)
    measure(child, at(0, 8), 1.7)

    assert series_of(session) == {
        "Predicted at 07:00": ([0, 1], [1.5, 0.5]),
        "Predicted at 08:00": ([0, 1], [2, 1]),
        "Measured": ([0.3], [1.7]),
    }


def test_an_imported_session_is_set_against_the_simple_rule(child):
    past = finished(child, at(9), uf_removed_ml=1000)
    measure(child, at(9), 1.5)
    measure(child, at(9, 11, 20), 0.7)
    assert series_of(past) == {
        "Calculated, litre for litre": ([0, 1], [1.5, 0.5]),
        "Measured": ([0, 1], [1.5, 0.7]),
    }


def test_an_adult_has_the_panel_only_once_measured_during_the_session(unit):
    adult = person(unit, "Ash", dry=70)
    session = opened(adult, at(0), uf_goal_ml=2000)
    measure(adult, at(0, 7, 5), 2)
    assert hydration_panel(session) is None

    measure(adult, at(0, 8), 1.5)
    assert len(hydration_panel(session).measured) == 2


def test_a_measurement_added_from_the_chart_is_on_the_chart_and_the_replay(child, session, client_of, nurse):
    client, chart = client_of(nurse), f"/patients/{child.pk}/sessions/{session.pk}/"
    add_bcm = f"/patients/{child.pk}/fluid/bcm/new/?session={session.pk}"
    assert add_bcm in client.get(chart).text

    assert filling.opened(client, add_bcm).send(oh_l="0.8").url == f"{chart}#hydration"
    for address in (chart, f"{chart}replay/"):
        assert "09:00 0.8 L by the time passed 0.60 L" in text(client.get(address))
