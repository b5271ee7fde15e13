from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from predictors import clock

ZONES = [
    "UTC",
    "Europe/London",
    "Europe/Dublin",
    "America/Vancouver",
    "America/Sao_Paulo",
    "Africa/Casablanca",
    "Asia/Kolkata",
    "Australia/Lord_Howe",
]
HALF_HOURS = pl.datetime_range(date(2018, 1, 1), date(2019, 1, 1), "30m", eager=True).append(
    pl.datetime_range(date(2026, 10, 1), date(2027, 4, 1), "30m", eager=True)
)


@pytest.mark.parametrize("zone", ZONES)
def test_frames_read_the_wall_clock_as_python_does(zone):
    instants = HALF_HOURS.dt.replace_time_zone("UTC")
    expected = [at.astimezone(ZoneInfo(zone)).replace(tzinfo=None) for at in instants]

    assert pl.select(clock.wall_clock(pl.lit(instants), zone)).to_series().to_list() == expected


@pytest.mark.parametrize("zone", ZONES)
def test_frames_and_single_times_find_the_same_instants(zone):
    found = [clock.instants_at(wall, zone) for wall in HALF_HOURS]

    def in_frame(repeated):
        return pl.select(clock.to_instant(pl.lit(HALF_HOURS), zone, repeated)).to_series().to_list()

    assert in_frame("earliest") == [min(each, default=None) for each in found]
    assert in_frame("latest") == [max(each, default=None) for each in found]
    assert in_frame("null") == [each[0] if len(each) == 1 else None for each in found]


@pytest.mark.parametrize("zone", [*ZONES, "America/St_Johns"])
def test_csv_text_is_the_local_time_with_its_offset(zone):
    instants = HALF_HOURS.gather_every(7).dt.replace_time_zone("UTC")
    expected = [at.astimezone(ZoneInfo(zone)).isoformat() for at in instants]

    assert pl.select(clock.csv_text(pl.lit(instants), zone)).to_series().to_list() == expected


def test_csv_text_keeps_the_column_name_fractions_of_a_second_and_gaps():
    frame = pl.DataFrame({"at": [datetime(2026, 6, 1, 7, 30, 0, 250_000, UTC), None]})

    written = frame.select(clock.csv_text(pl.col("at"), "Europe/London"))
    assert written["at"].to_list() == ["2026-06-01T08:30:00.250+01:00", None]


def test_the_clock_skips_an_hour_in_spring_and_repeats_one_in_autumn():
    assert clock.instants_at(datetime(2026, 3, 29, 1, 30), "Europe/London") == []
    assert clock.instants_at(datetime(2026, 10, 25, 1, 30), "Europe/London") == [
        datetime(2026, 10, 25, 0, 30, tzinfo=UTC),
        datetime(2026, 10, 25, 1, 30, tzinfo=UTC),
    ]


def test_a_day_whose_midnight_is_skipped_starts_when_the_clock_jumps():
    first, last = clock.day_span(date(2018, 11, 4), "America/Sao_Paulo")

    assert first == datetime(2018, 11, 4, 3, tzinfo=UTC)
    assert last - first == timedelta(hours=23) - timedelta.resolution


def test_missing_times_stay_missing():
    nothing = pl.DataFrame({"at": [None]}, {"at": clock.INSTANT})

    assert nothing.select(clock.local_date(pl.col("at"), "Europe/London")).item() is None
