"""What the demo's machines play: the simulated sessions, and a full ward whenever the demo is started.

At night and on Sundays few simulated patients dialyse. So each start fills the empty chairs with earlier
simulated sessions, moved to the present and otherwise unchanged. One of them is timed so that its first low
is about to be measured. Nothing else makes that alert: the reading goes through the feed like any other.
"""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import NamedTuple

import polars as pl

from clinic.demo.schedule import LONGEST_MINUTES
from clinic.demo.simulation import SimulatedUnit
from predictors.hypotension.labels import SESSION_KEY, label_readings

CHAIRS = 12
# Nobody is seated this soon after their last session, or so that they would still be on at their next.
REST = timedelta(hours=2)
LONGEST = timedelta(minutes=LONGEST_MINUTES)
# The low is measured on the last whole minute within this time of the start.
LOW_WITHIN = timedelta(seconds=80)
# It follows a stretch of ordinary readings, and leaves time to see the recovery.
LOW_BETWEEN_MINUTES = (60, 180)
# A fall shows more than a patient who is always near the limit.
ORDINARY_START_SBP = 115
# The others are spread over this part of their length.
EARLIEST_SHARE, LATEST_SHARE = 0.1, 0.7
# A session that is about to end does not keep the ward busy.
STAYS = timedelta(minutes=15)


class Playlist(NamedTuple):
    sessions: pl.DataFrame
    readings: pl.DataFrame


def playlist(simulated: SimulatedUnit, starts: Sequence[datetime]) -> Playlist:
    """Everything to play, given each time that the demo was started. A later start only adds to it."""
    usual = usual_chairs(simulated)
    sessions, readings = [simulated.upcoming["sessions"]], [simulated.upcoming["readings"]]

    for start in starts:
        moves = _moves(simulated, pl.concat(sessions), start.astimezone(UTC))
        sessions.append(_moved_sessions(simulated, moves))
        readings.append(_moved_readings(simulated, moves))

    return Playlist(_seated(pl.concat(sessions), usual), pl.concat(readings))


def usual_chairs(simulated: SimulatedUnit) -> dict[str, str]:
    """By patient. Neighbours in the simulation's list dialyse at different times, so they share a chair."""
    patients = simulated.tables["sessions"]["patient_id"].unique(maintain_order=True)
    return {patient: str(place * CHAIRS // len(patients) + 1) for place, patient in enumerate(patients)}


def _moves(simulated: SimulatedUnit, planned: pl.DataFrame, now: datetime) -> pl.DataFrame:
    """The earlier sessions to play from `now`, each with the `shift` that brings it to the present."""
    finished = simulated.tables["sessions"].drop_nulls("ended_at")
    is_near = (pl.col("ended_at") > now - REST) & (pl.col("started_at") < now + LONGEST)
    engaged = pl.concat([finished, planned]).filter(is_near)
    available = finished.join(engaged, on="patient_id", how="anti").select(*SESSION_KEY, "ended_at")

    lows = _first_lows(simulated)
    low_at = (now + LOW_WITHIN).replace(second=0, microsecond=0)
    falling = (
        available.join(lows, on=SESSION_KEY)
        .sort("is_from_ordinary_start", "started_at", "patient_id")
        .tail(1)
        .select(*available.columns, shift=low_at - pl.col("measured_at"))
    )

    staying = planned.filter(pl.col("started_at") <= now, pl.col("ended_at") > now + STAYS)
    empty_chairs = max(CHAIRS - len(staying) - len(falling), 0)
    latest = (
        available.join(falling, on="patient_id", how="anti")
        .sort("started_at", "patient_id")
        .unique("patient_id", keep="last", maintain_order=True)
        # Those who have lows are kept for a later start.
        .sort(pl.col("patient_id").is_in(lows["patient_id"].to_list()), maintain_order=True)
        .head(empty_chairs)
    )

    share = EARLIEST_SHARE + (LATEST_SHARE - EARLIEST_SHARE) * pl.int_range(pl.len()) / pl.len()
    begins = (now - (pl.col("ended_at") - pl.col("started_at")) * share).dt.truncate("1m")
    return pl.concat([falling, latest.with_columns(shift=begins - pl.col("started_at"))])


def _first_lows(simulated: SimulatedUnit) -> pl.DataFrame:
    """Each session's first low reading, where that came well into the session."""
    tables = simulated.tables
    cuffs = tables["readings"].drop_nulls("sbp")
    labelled = label_readings(tables["sessions"], cuffs, tables["patients"], simulated.time_zone)

    firsts = labelled.filter("is_low").unique(SESSION_KEY, keep="first", maintain_order=True)
    return firsts.filter(pl.col("minutes").is_between(*LOW_BETWEEN_MINUTES)).select(
        *SESSION_KEY, "measured_at", is_from_ordinary_start=pl.col("pre_sbp") >= ORDINARY_START_SBP
    )


def _moved_sessions(simulated: SimulatedUnit, moves: pl.DataFrame) -> pl.DataFrame:
    chosen = simulated.tables["sessions"].join(moves.drop("ended_at"), on=SESSION_KEY)
    moved = chosen.with_columns(pl.col("started_at", "ended_at") + pl.col("shift"))
    return moved.drop("shift").sort("started_at", "patient_id")


def _moved_readings(simulated: SimulatedUnit, moves: pl.DataFrame) -> pl.DataFrame:
    readings = simulated.tables["readings"]
    theirs = readings.join(moves, on="patient_id")
    covered = theirs.filter(pl.col("measured_at").is_between("started_at", "ended_at"))
    return covered.with_columns(pl.col("measured_at") + pl.col("shift")).select(readings.columns)


def _seated(sessions: pl.DataFrame, usual: dict[str, str]) -> pl.DataFrame:
    """Give each session in turn its patient's usual chair or, if that is taken, the first that is free."""
    seats: list[tuple[str, datetime, datetime]] = []

    for patient, start, end in sessions.select(*SESSION_KEY, "ended_at").iter_rows():
        taken = {chair for chair, since, until in seats if since < end and start < until}
        first_free = next(chair for chair in map(str, count(1)) if chair not in taken)
        wanted = usual.get(patient, first_free)
        seats.append((first_free if wanted in taken else wanted, start, end))

    return sessions.with_columns(chair=pl.Series([chair for chair, _, _ in seats], dtype=pl.String))
