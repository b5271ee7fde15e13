import random
from datetime import UTC, date, datetime

import pytest

from clinic.accounts import tokens
from clinic.accounts.actors import SYSTEM
from clinic.intake.feed import MAX_READINGS
from clinic.models import Patient, Reading
from tests.clinic.live_ward import device, reading


def stored():
    return list(Reading.objects.order_by("measured_at").values_list("sbp", "uf_rate"))


def test_repeated_late_and_out_of_order_readings_are_each_stored_once(unit, patient):
    post = device(unit)
    rows = [reading(600 - minute, sbp=100 + minute, uf_rate=minute) for minute in range(12)]
    shuffled = random.Random(0).sample(rows * 2, 24)
    receipts = [post(shuffled[start : start + 5]).json() for start in range(0, 24, 5)]
    assert sum(receipt["new"] for receipt in receipts) == 12
    assert sum(receipt["unchanged"] for receipt in receipts) == 12
    assert stored() == [(100 + minute, minute) for minute in range(12)]


def test_a_changed_value_is_a_conflict_that_keeps_and_does_not_reveal_the_first(unit, patient):
    post, row = device(unit), reading(5, sbp=127.5)
    post(row)
    response = post([row | {"sbp": 90}])
    assert (response.json()["conflicting"], stored()) == (1, [(127.5, None)])
    assert "127.5" not in response.text


@pytest.mark.parametrize(
    ("spoilt", "column"),
    [
        ({"sbp": 900}, "sbp"),
        ({"sbp": "high"}, "sbp"),
        ({"sbp": "nan"}, "sbp"),
        ({"SBP": 120}, "SBP"),
        ({"patient_id": "nobody"}, "patient_id"),
        ({"patient_id": "P\0"}, "patient_id"),
        ({"patient_id": ["P1"]}, "patient_id"),
        ({"measured_at": "2999-01-01T00:00"}, "measured_at"),
        ({"measured_at": "0001-01-01T00:00"}, "measured_at"),
        ({"measured_at": "2025-10-26T01:30"}, "measured_at"),
    ],
)
def test_a_bad_row_is_named_and_the_rest_are_stored(unit, patient, spoilt, column):
    response = device(unit)([reading(3, sbp=120), reading(2, sbp=121) | spoilt, reading(1, sbp=122)])
    assert response.status_code == 200
    assert [(problem["row"], problem["column"]) for problem in response.json()["problems"]] == [(2, column)]
    assert stored() == [(120, None), (122, None)]


@pytest.mark.parametrize("body", ["null", "7", '"text"', "[null]", "[[]]", "{}", "{"])
def test_a_body_with_no_readable_row_is_refused(unit, body):
    assert device(unit)(body).status_code == 400


def test_too_large_a_batch_is_refused_whole(unit, patient):
    response = device(unit)([reading(1, sbp=120)] * (MAX_READINGS + 1))
    assert (response.status_code, stored()) == (400, [])
    assert "5,000" in response.json()["detail"]


def test_a_failed_or_repeated_cuff_keeps_the_rows_machine_values(unit, patient):
    post = device(unit)
    for minutes, (sbp, dbp) in enumerate([(120, 70), (120, 70), (120, 70), (0, 0), (112, 70)]):
        post(reading(10 - minutes, sbp=sbp, dbp=dbp, uf_rate=700))
    assert stored() == [(120, 700), (None, 700), (None, 700), (None, 700), (112, 700)]


def test_a_gateway_that_posts_only_with_each_cuff_keeps_a_second_equal_low_reading(unit, patient):
    post = device(unit)
    for minutes in (61, 31):
        post(reading(minutes, sbp=85, dbp=50, uf_rate=700))
    assert stored() == [(85, 700), (85, 700)]


@pytest.mark.parametrize(("pulse", "minutes"), [(None, (400, 399, 370, 1)), (72, (400, 385, 370, 1))])
@pytest.mark.parametrize("together", [False, True])
def test_a_repeated_cuff_is_not_made_new_by_an_outage_or_a_long_night(
    unit, patient, pulse, minutes, together
):
    post, rows = device(unit), [reading(ago, sbp=120, dbp=70, pulse=pulse, uf_rate=700) for ago in minutes]
    for body in [rows] if together else rows:
        post(body)
    assert post(rows).json()["unchanged"] == 4
    assert stored() == [(120, 700), (None, 700), (None, 700), (None, 700)]


@pytest.mark.parametrize("column", ["dbp", "map", "pulse", "conductivity"])
def test_a_low_systolic_is_kept_when_another_value_was_not_measured(unit, patient, column):
    receipt = device(unit)(reading(1, sbp=72, uf_rate=0, **{column: 0})).json()
    assert stored() == [(72, 0)]
    assert getattr(Reading.objects.get(), column) is None
    assert [warning["column"] for warning in receipt["warnings"]] == [column]


def test_a_time_without_an_offset_is_the_units_own(other_unit):
    Patient.objects.create(identifier="007", unit=other_unit, birth_date=date(1950, 1, 1))
    device(other_unit)({"patient_id": "007", "measured_at": "2026-01-05 19:30", "sbp": 120})
    assert Reading.objects.get().measured_at == datetime(2026, 1, 6, 0, 30, tzinfo=UTC)


def test_a_device_reaches_only_its_own_unit_and_can_only_post_readings(client, unit, other_unit, patient):
    assert device(other_unit)(reading(1, sbp=120)).status_code == 400
    assert stored() == []
    bearer = {"Authorization": f"Bearer {tokens.issue_for_device(SYSTEM, unit, 'Gateway')}"}
    assert client.get("/api/v1/readings/", headers=bearer).status_code == 403
    assert client.get("/board/", headers=bearer).status_code == 302
    assert client.post("/api/v1/readings/", [], content_type="application/json").status_code == 401
