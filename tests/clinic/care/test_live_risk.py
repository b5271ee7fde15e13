"""One rule says whether a risk may stand beside a pressure, so the board and the wall always agree."""

import pytest
from django.utils import timezone

from clinic.models import Prediction
from tests.clinic.bedsides import forecast, paired_screen, seat, turn_on_warnings
from tests.clinic.live_ward import device, minutes_ago, reading


@pytest.fixture
def pages(unit, nurse, client_of):
    turn_on_warnings(unit)
    board, screen = client_of(nurse), paired_screen(unit)
    return lambda: [board.get("/board/").text, screen.get("/display/").text]


def shown(pages, words):
    on_board, on_wall = (words in page for page in pages())
    assert on_board == on_wall
    return on_board


def a_later_reading(patient):
    patient.readings.create(measured_at=minutes_ago(1), sbp=101)


def one_from_a_fast_clock(patient):
    patient.readings.create(measured_at=minutes_ago(-2), sbp=101)


def one_charted_late(patient):
    forecast(patient.readings.get(), 0.07, at=timezone.now())
    a_later_reading(patient)


def a_correction(patient):
    patient.readings.update(sbp=101)


def a_new_limit(patient):
    patient.unit.nadir_limit = 100
    patient.unit.save()


def another_model(patient):
    patient.predictions.update(version=None)


@pytest.mark.parametrize(
    "change",
    [a_later_reading, one_from_a_fast_clock, one_charted_late, a_correction, a_new_limit, another_model],
)
def test_a_risk_goes_with_what_it_was_made_from(unit, pages, change):
    patient = seat(unit, "Ash", risk=0.07)
    assert shown(pages, ">7%<")

    change(patient)
    assert not shown(pages, ">7%<")


def test_a_forecast_stands_until_the_next_reading_is_overdue_though_the_machine_feeds(unit, pages):
    seat(unit, "Ash", minutes=55, risk=0.07)
    birch = seat(unit, "Birch", minutes=85, risk=0.08)
    birch.readings.create(measured_at=minutes_ago(1), uf_rate=700)
    forecast(birch.readings.earliest("measured_at"), 0.08, at=minutes_ago(1))

    assert shown(pages, ">7%<")
    assert not shown(pages, ">8%<")
    assert shown(pages, "overdue")


def test_with_the_workers_stopped_a_low_shows_beside_no_old_risk(unit, pages):
    seat(unit, "Ash", sbp=133, risk=0.07)
    seat(unit, "Birch", risk=0.08)
    assert not shown(pages, "Predictions have stopped")

    device(unit)(reading(0, "ID-Ash", sbp=68, dbp=38))

    assert shown(pages, "/38<")
    assert shown(pages, "Predictions have stopped")
    assert not shown(pages, ">7%<")
    assert not shown(pages, ">8%<")


@pytest.mark.parametrize(
    ("made_ago", "made_from", "is_shown"), [(2, 130, True), (11, 130, False), (2, 150, False)]
)
def test_a_model_with_no_forecast_speaks_for_ten_minutes(unit, pages, made_ago, made_from, is_shown):
    cuff = seat(unit, "Ash", minutes=20, risk=0.5).readings.get()
    Prediction.objects.update(
        at=minutes_ago(made_ago),
        quantities=[{"name": "fall20", "value": 0.6}, {"name": "nadir90", "value": 0.07}],
        inputs=[{"code": "sbp", "value": made_from, "measured": cuff.measured_at.isoformat()}],
        details={"already_low": [], "reasons": {}},
    )

    assert shown(pages, ">7%<") == is_shown
    assert not shown(pages, ">60%<")
