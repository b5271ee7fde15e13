"""A reading comes to the same, whichever way it comes in."""

import random
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from clinic import exporting, records
from clinic.accounts.actors import SYSTEM
from clinic.models import Patient, Reading, Unit
from tests.clinic.api.client import api_of
from tests.clinic.live_ward import device
from tests.clinic.writing import add, at

pytestmark = pytest.mark.usefixtures("patient")


def row(minute, sbp=None, **values):
    cuff = {"sbp": sbp, "dbp": 60, "pulse": 72} if sbp else {}
    return {"patient_id": "P1", "measured_at": at(minute).isoformat(), **cuff, "uf_rate": 700, **values}


def as_file(rows):
    return pl.DataFrame(rows, infer_schema_length=None).write_csv()


def exported(kind="readings"):
    return "".join(exporting.csv_chunks(kind, Patient.objects.all(), SYSTEM))


def cuffs():
    readings = Reading.objects.exclude(sbp=None).order_by("measured_at")
    return [((each.measured_at - at()) // timedelta(minutes=1), each.sbp) for each in readings]


@pytest.mark.parametrize("way", ["feed", "file", "typed", "correction"])
def test_a_low_pressure_is_stored_without_its_unmeasured_pulse(unit, load, way):
    values = {"sbp": 78, "dbp": 40, "pulse": 0}
    if way == "feed":
        device(unit)(row(0, **values))
    elif way == "file":
        load("readings", as_file([row(0, **values)]))
    elif way == "typed":
        add("readings", measured_at=at(), **values)
    else:
        records.correct(add("readings", measured_at=at(), sbp=87, pulse=60), values, SYSTEM, "A slip")
    assert Reading.objects.values_list("sbp", "dbp", "pulse").get() == (78, 40, None)


def test_a_sessions_cuff_is_cleaned_as_a_readings_is():
    session = add("sessions", started_at=at(), pre_sbp=78, pre_dbp=40, pre_pulse=0, post_sbp=0, post_dbp=0)
    assert (session.pre_sbp, session.pre_pulse, session.post_sbp) == (78, None, None)


HALF_HOURLY = [(30 * n, sbp) for n, sbp in enumerate([130, 120, 120, 110, 110, 100])]
LOGS = {
    "half-hourly rows": ([row(*reading) for reading in HALF_HOURLY], HALF_HOURLY),
    "machine rows between": (
        [row(minute, dict(HALF_HOURLY).get(minute)) for minute in range(0, 155, 5)],
        HALF_HOURLY,
    ),
    "repeated on every row": (
        [row(minute, 130 - minute // 30 * 10) for minute in range(0, 90, 3)],
        [(0, 130), (30, 120), (60, 110)],
    ),
    "a nurse's own cuff between": (
        [row(0, 130), row(1, 130), row(2, 84, uf_rate=None), row(3, 130), row(4, 130), row(5, 90)],
        [(0, 130), (2, 84), (5, 90)],
    ),
    "a cuff alone, repeated": (
        [row(minute, 130 - minute // 4 * 10, uf_rate=None) for minute in range(8)],
        [(0, 130), (4, 120)],
    ),
}


@pytest.mark.parametrize("log", LOGS)
def test_a_log_holds_the_same_cuff_readings_by_feed_by_file_and_after_export(unit, load, log):
    rows, expected = LOGS[log]
    post, cuts = device(unit), sorted(random.Random(0).sample(range(1, len(rows)), 4))
    for start, end in zip([0, *cuts], [*cuts, len(rows)], strict=True):
        post(rows[start:end])
    assert cuffs() == expected
    assert post(rows[2:]).json()["unchanged"] == len(rows) - 2

    for file in (exported(), as_file(rows)):
        Reading.objects.all().delete()
        assert load("readings", file)["rejected"] == 0
        assert cuffs() == expected


def test_a_pressure_that_a_person_types_twice_is_two_readings():
    for minute in (0, 1):
        add("readings", measured_at=at(minute), sbp=84, dbp=50)
    assert cuffs() == [(0, 84), (1, 84)]


def test_eight_oclock_in_vancouver_is_eight_oclock_by_every_way_in_and_out(unit, nurse, load):
    """British Columbia's rules changed in 2026, after those that Polars carries."""
    Unit.objects.update(time_zone="America/Vancouver")
    load("readings", "patient_id,measured_at,sbp\nP1,2026-12-01 08:00,120\n")
    device(unit)({"patient_id": "P1", "measured_at": "2026-12-02T08:00", "sbp": 121})
    saved = api_of(nurse).post("/api/v1/sessions/", {"patient_id": "P1", "started_at": "2026-12-03T08:00"})

    eights = [
        datetime(2026, 12, day, 8, tzinfo=ZoneInfo("America/Vancouver")).isoformat() for day in (1, 2, 3)
    ]
    listed = api_of(nurse).get("/api/v1/readings/").json()["results"]
    assert [*(each["measured_at"] for each in listed), saved.json()["record"]["started_at"]] == eights

    lines = exported().splitlines()[1:] + exported("sessions").splitlines()[1:]
    assert [line.split(",")[1] for line in lines] == eights


def test_a_file_that_ends_a_session_says_which_pressures_it_leaves_out(load):
    for day in (0, 2):
        add("sessions", started_at=at(days=day))
        add("readings", measured_at=at(180, days=day), sbp=120)
    add("readings", measured_at=at(210), sbp=78, dbp=40)
    # Already outside any session.
    add("readings", measured_at=at(13 * 60, days=2), sbp=99)

    ends = "P1,2024-03-04 08:00,2024-03-04 11:00\nP1,2024-03-06 08:00,2024-03-06 11:00\n"
    result = load("sessions", f"patient_id,started_at,ended_at\n{ends}", "--dry-run")

    [warning] = result["warnings"]
    assert warning["row"] == 2
    assert "1 pressure (78/40 at 11:30)" in warning["message"]


def test_the_api_times_a_result_by_its_session_and_knows_it_again(load, nurse, client_of):
    load("sessions", "patient_id,started_at,ended_at\nP1,2022-04-22 07:30,2022-04-22 11:30\n")
    client = client_of(nurse)

    def send(sampled_at, value, **more):
        result = {"patient_id": "P1", "sampled_at": sampled_at, "test": "potassium", "value": value}
        answer = client.post("/api/v1/labs/", result | {"unit": "mmol/L"} | more, "application/json")
        return answer.status_code, answer.json()["record"]["timing"]

    assert send("2022-04-22T07:25:10", 5.6) == (201, "pre")
    assert send("2022-04-22T11:35:00", 3.3) == (201, "post")
    assert send("2022-04-22T11:40:00", 3.4, timing=None) == (201, None)

    assert send("2022-04-22T07:25:10", 5.6) == (200, "pre")
    assert send("2022-04-22T00:00:00", 3.3) == (200, "post")
    assert send("2022-04-22T00:00:00", 4.4) == (201, None)
