from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest

from predictors.history import History
from predictors.hypotension import labels
from predictors.hypotension.definitions import DEFINITIONS, low_limit_for
from predictors.hypotension.labels import label_readings, label_sessions
from predictors.hypotension.outlook import with_outlook
from predictors.hypotension.summaries import recent_sessions

START = datetime(2026, 6, 1, 22, tzinfo=UTC)
HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def frames(sessions, readings, born=date(1960, 1, 1)):
    tables = {
        "patients": [{"birth_date": born}],
        "sessions": [
            {"started_at": START, "ended_at": START + 4 * HOUR, "pre_sbp": 130} | s for s in sessions
        ],
        "readings": [{"measured_at": START + HOUR} | reading for reading in readings],
    }
    history = History.of(
        {kind: pl.DataFrame([{"patient_id": "A"} | row for row in rows]) for kind, rows in tables.items()}
    )
    return history.sessions, history.readings, history.patients, history.time_zone


def course(pressures):
    """A four-hour session every other day, with each (pre-dialysis, lowest) systolic."""
    starts = [START + 2 * number * DAY for number in range(len(pressures))]
    pairs = list(zip(starts, pressures, strict=True))
    sessions = [{"started_at": at, "ended_at": at + 4 * HOUR, "pre_sbp": pre} for at, (pre, _) in pairs]
    return label_sessions(
        *frames(sessions, [{"measured_at": at + HOUR, "sbp": low} for at, (_, low) in pairs])
    )


@pytest.mark.parametrize(
    ("session", "reading", "fall20", "nadir90", "fall20_map10"),
    [
        ({"pre_dbp": 70}, {"sbp": 111, "dbp": 70}, False, False, False),
        ({"pre_dbp": 70}, {"sbp": 110, "dbp": 75}, True, False, True),
        ({"pre_dbp": 71}, {"sbp": 120, "dbp": 61}, False, False, True),
        ({"pre_dbp": 70}, {"sbp": 125, "dbp": 70, "map": 80}, False, False, True),
        ({"pre_sbp": 100}, {"sbp": 90}, False, False, None),
        ({"pre_sbp": 100}, {"sbp": 89}, False, True, None),
        ({}, {"sbp": 62}, True, True, None),
        ({"pre_sbp": None}, {"sbp": 85}, None, True, None),
        ({"pre_dbp": 70}, {"uf_rate": 800}, None, None, None),
    ],
)
def test_a_reading_and_its_session_get_the_same_labels(session, reading, fall20, nadir90, fall20_map10):
    for label in (label_readings, label_sessions):
        labelled = label(*frames([session], [reading]))
        assert labelled.select(*DEFINITIONS).row(0) == (fall20, nadir90, fall20_map10)


@pytest.mark.parametrize(
    ("born", "limit"),
    [
        (date(2026, 1, 1), 70),
        (date(2021, 6, 2), 78),
        (date(2021, 6, 1), 80),
        (date(2016, 1, 1), 90),
        (date(2012, 1, 1), 90),
    ],
)
def test_a_childs_limit_follows_completed_years(born, limit):
    labelled = label_readings(*frames([{}], [{"sbp": limit}, {"measured_at": START, "sbp": limit - 1}], born))
    assert labelled["nadir90"].to_list() == [True, False]


@pytest.mark.parametrize(("ended_at", "covered"), [(START + 4 * HOUR, [0, 240]), (None, [0, 240, 241, 720])])
def test_a_session_covers_its_ends_and_an_open_one_twelve_hours(ended_at, covered):
    readings = [
        {"measured_at": START + timedelta(minutes=m), "sbp": 120} for m in (-1, 0, 240, 241, 720, 721)
    ]
    assert label_readings(*frames([{"ended_at": ended_at}], readings))["minutes"].to_list() == covered


def test_a_session_split_between_blocks_is_summarised_whole(monkeypatch):
    monkeypatch.setattr(labels, "BLOCK_ROWS", 2)
    readings = [{"measured_at": START + n * HOUR, "sbp": sbp} for n, sbp in enumerate((130, 120, 80))]
    labelled = label_sessions(*frames([{}], readings))
    assert labelled.select("nadir_sbp", "mean_sbp").rows() == [(80, 110)]


def test_summaries_count_a_session_only_once_it_has_closed():
    labelled = course([(140, 100), (140, 130), (140, 85)])
    third = START + 4 * DAY
    prediction_times = pl.DataFrame({"patient_id": "A", "at": [third + 4 * HOUR, START, third + 3 * HOUR]})
    known = recent_sessions(labelled, prediction_times)
    assert known["nadir90_rate_12"].to_list() == pytest.approx([1 / 3, None, 0])
    assert known["fall_12"].to_list() == pytest.approx([(40 + 10 + 55) / 3, None, (40 + 10) / 2])


def test_the_recent_rate_forgets_the_thirteenth_session_back():
    labelled = course([(140, 85)] + [(140, 135)] * 13)
    known = recent_sessions(labelled, labelled.select("patient_id", at="started_at"))
    assert known["nadir90_rate_12"].to_list()[-2:] == pytest.approx([1 / 12, 0])


def test_the_expected_nadir_learns_how_much_of_a_high_start_carries_through():
    starts = [120, 180, 150] * 20 + [180]
    fixed_low, fixed_fall = (
        course([(pre, low(pre)) for pre in starts]) for low in (lambda _: 110, lambda p: p - 10)
    )
    assert with_outlook(fixed_low, fixed_low)["expected_nadir_sbp"][-1] == pytest.approx(110, abs=2)
    assert with_outlook(fixed_fall, fixed_fall)["expected_nadir_sbp"][-1] == pytest.approx(170, abs=2)


def test_a_record_half_a_year_old_gives_no_outlook():
    labelled = course([(140, 100)] * 3)
    later = pl.concat(labelled.tail(1).with_columns(pl.col("started_at") + days * DAY) for days in (170, 190))
    assert with_outlook(labelled, later)["usual_nadir_sbp"].to_list() == [100, None]


@pytest.mark.parametrize(
    ("born", "pre_sbp", "unit_limit", "limit"),
    [
        (1960, 159, 90, 90),
        (1960, 160, 90, 100),
        (1960, None, 90, 90),
        (1960, 130, 95, 95),
        (1960, 170, 80, 100),
        (1960, 170, 105, 105),
        (2021, 165, 90, 80),
        (2012, 165, 90, 100),
    ],
)
def test_low_follows_the_unit_the_child_and_the_start_and_nadir90_does_not(born, pre_sbp, unit_limit, limit):
    assert low_limit_for(2026 - born, pre_sbp, unit_limit) == limit

    for sbp in (limit - 1, limit):
        for label in (label_readings, label_sessions):
            row = label(*frames([{"pre_sbp": pre_sbp}], [{"sbp": sbp}], date(born, 1, 1)), unit_limit)
            assert row.select("low_limit", "is_low").row(0) == (limit, sbp < limit)
            assert row["nadir90"].item() == (sbp < (80 if born == 2021 else 90))
