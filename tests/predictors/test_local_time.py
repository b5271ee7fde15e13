"""Frames hold UTC, yet every day, clock time and sentence is the ward's."""

import zoneinfo
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from predictors import clock, timeline
from predictors.dialysis.adequacy import from_paired_ureas
from predictors.families import hydration, idh_live, mortality
from predictors.families.idh_live.estimates import refusal
from predictors.families.idh_pre.hour_zero import session_features
from predictors.history import History
from predictors.hypotension.labels import label_sessions
from predictors.metrics import drift
from predictors.reporting.json_values import as_json

DAY = date(2026, 12, 1)
HOUR = timedelta(hours=1)


def use_rules(search_path):
    zoneinfo.reset_tzpath(search_path)
    ZoneInfo.clear_cache()
    clock._offset_changes.cache_clear()


# By Polars' own rules, Vancouver's half past midnight is still the day before. So is Auckland's, in UTC.
@pytest.fixture(scope="module", params=["America/Vancouver", "Pacific/Auckland"])
def start(request):
    """Half past midnight on the ward, by the rules of the tzdata package."""
    search_path = zoneinfo.TZPATH
    use_rules([])
    yield datetime(2026, 12, 1, 0, 30, tzinfo=ZoneInfo(request.param))
    use_rules(search_path)


def ward(start, born=date(1950, 1, 1), **records):
    """One patient with a session at `start`. Times are given as the ward's clock showed them."""
    records = {
        "patients": [{"birth_date": born}],
        "sessions": [{"started_at": start, "pre_sbp": 130, "pre_weight_kg": 72, "planned_minutes": 240}],
        **records,
    }

    def as_charted(row):
        times = {name: at.replace(tzinfo=None) for name, at in row.items() if isinstance(at, datetime)}
        return {"patient_id": "A", **row, **times}

    tables = {kind: pl.DataFrame([as_charted(row) for row in rows]) for kind, rows in records.items()}
    return History.of(tables, start.tzinfo.key)


def test_a_time_with_no_offset_is_the_wards(start):
    started = ward(start).sessions["started_at"]

    assert started.dtype == clock.INSTANT
    assert started.item() == start


def test_a_time_that_the_clocks_skipped_is_refused():
    with pytest.raises(ValueError, match="2026-03-29 01:30:00, a time that the clocks skipped"):
        ward(datetime(2026, 3, 29, 1, 30, tzinfo=ZoneInfo("Europe/London")))


def test_a_dated_record_counts_from_the_wards_midnight(start):
    history = ward(start, outcomes=[{"date": DAY, "outcome": "transfer"}])

    def departure(at):
        return timeline.with_departure(history, history.everyone_at(at))["departure"].item()

    assert (departure(start - HOUR), departure(start)) == (None, "Transferred on 1 Dec 2026.")
    assert (len(history.until(start - HOUR).outcomes), len(history.until(start).outcomes)) == (0, 1)


def test_a_childs_limit_changes_on_the_wards_birthday(start):
    history = ward(start, born=date(2021, 12, 1))

    labelled = label_sessions(history.sessions, history.readings, history.patients, history.time_zone)
    assert labelled["nadir_limit"].item() == 80


def test_a_session_reads_the_results_and_dry_weight_of_the_wards_day_before(start):
    history = ward(
        start,
        labs=[
            {"test": "albumin", "sampled_at": start - HOUR, "value": 3.5},
            {"test": "albumin", "sampled_at": start - HOUR / 4, "value": 2.0},
        ],
        dry_weights=[
            {"set_on": DAY - timedelta(days=1), "dry_weight_kg": 70},
            {"set_on": DAY, "dry_weight_kg": 60},
        ],
    )

    assert session_features(history).select("albumin_at", "reference_weight").row(0) == (start - HOUR, 70)


def test_hydration_is_worded_and_timed_as_on_the_ward(start):
    later = start + timedelta(days=2)
    history = ward(later, bcm=[{"measured_at": start, "oh_l": 2.0, "weight_kg": 72}])

    [estimate] = as_json(hydration.estimate(None, history, history.everyone_at(later)))
    assert estimate["at"] == later.isoformat()
    assert estimate["reasons"][0] == "OH measured 2.0 L on 1 Dec 2026."
    assert estimate["inputs"][0]["measured"] == "2026-12-01"
    assert estimate["details"]["pre_dialysis"]["at"] == [later.isoformat()]


def test_a_live_refusal_names_the_time_on_the_wards_clock(start):
    history = ward(start)
    rows = idh_live.features(history, history.everyone_at(start + HOUR / 4))

    assert rows.select(refusal(history)).item().endswith("until 01:00.")


def test_a_lost_patient_was_last_seen_on_the_wards_day(start):
    history = ward(start)

    [estimate] = mortality.estimate(None, history, history.everyone_at(start + timedelta(days=200)))
    assert estimate.refusal == "Nothing has been recorded since 1 Dec 2026."


def test_ureas_pair_with_the_session_of_the_wards_day(start):
    begun = start + 14 * HOUR
    session = {"started_at": begun, "ended_at": begun + 4 * HOUR, "pre_weight_kg": 72, "post_weight_kg": 70}
    ureas = [
        {"test": "bun", "sampled_at": begun - 3 * HOUR, "value": 80, "timing": "pre"},
        {"test": "bun", "sampled_at": begun + 4 * HOUR, "value": 24, "timing": "post"},
    ]
    history = ward(start, sessions=[session], labs=ureas)

    assert set(from_paired_ureas(history.labs, history.sessions, history.time_zone)["test"]) == {"urr", "ktv"}


def test_drift_is_counted_by_the_wards_month(start):
    history = ward(start)
    scored = history.everyone_at(start).with_columns(version=1, observed=1.0, predicted=0.5, baseline=0.5)

    assert drift.by_month(scored, history.time_zone)["month"].item() == DAY
