"""Symptoms, actions and notes. Staff chart them by `clinic.records.note_event`; a file's find their sessions."""

from datetime import timedelta
from typing import Literal

import polars as pl

from clinic.accounts.actors import Actor
from clinic.frames import frame
from clinic.models import Session, SessionEvent, Unit
from clinic.records.kind import RecordKind
from clinic.records.lookups import around, blocks
from clinic.records.rules import Rule, remarks
from clinic.refusal import Refusal
from predictors import clock
from predictors.dialysis.session_span import LONGEST_OPEN_SESSION, LONGEST_SESSION
from predictors.schema.kinds import FILE_KINDS

# How far before and after an entry its session may start.
SIDES: tuple[tuple[Literal["backward", "forward"], timedelta], ...] = (
    ("backward", LONGEST_SESSION),
    ("forward", LONGEST_OPEN_SESSION),
)
NO_SESSION = "The patient has no session at this time. Import the sessions first."


class Events(RecordKind[SessionEvent]):
    schema = FILE_KINDS["events"]
    table = SessionEvent
    singular = "Charted entry"
    clash_columns = ()

    def clashes(self, records: pl.DataFrame, unit: Unit) -> pl.DataFrame:
        sessionless = pl.col("session").is_null() & pl.col("pk").is_null()
        return remarks(_with_sessions(records), [Rule("at", sessionless, NO_SESSION)])

    def questions(self, rows: pl.DataFrame, unit: Unit) -> pl.DataFrame:
        outside = Rule(
            "at", pl.col("outside_by") >= timedelta(minutes=1), "This is outside its session's times."
        )
        return pl.concat([super().questions(rows, unit), remarks(_with_sessions(rows), [outside])])

    def prepare_write(self, rows: pl.DataFrame, actor: Actor) -> pl.DataFrame:
        rows = _with_sessions(super().prepare_write(rows, actor))
        if rows.filter(status="new")["session"].has_nulls():
            raise Refusal(
                "The import stopped, because someone has just removed one of the entries' sessions."
            )
        return rows

    def table_values(self, rows: pl.DataFrame, unit: Unit) -> dict[str, pl.Expr]:
        return super().table_values(rows, unit) | {"session": pl.col("session")}


def _with_sessions(entries: pl.DataFrame) -> pl.DataFrame:
    """Add each entry's nearest `session`, and how far it is `outside_by`.

    An entry keeps its time when its session's times are corrected, so it may lie a little before or after.
    """
    at, start = pl.col("at"), pl.col("started_at")
    columns = {
        "session": ("pk", pl.Int64()),
        "patient": ("patient", pl.Int64()),
        **{name: (name, clock.INSTANT) for name in ("started_at", "ended_at")},
    }
    nearby = (
        around(block, "started_at", LONGEST_SESSION, LONGEST_OPEN_SESSION)
        for block in blocks(entries.with_columns(started_at=at))
    )
    sessions = pl.concat(frame(Session.objects.filter(near), columns) for near in nearby).sort(start)

    times = entries.select("row", "patient", at).sort(at)
    neighbours = pl.concat(
        times.join_asof(
            sessions,
            left_on=at,
            right_on=start,
            by="patient",
            strategy=side,
            tolerance=reach,
            check_sortedness=False,
        )
        for side, reach in SIDES
    )
    end = pl.coalesce("ended_at", start + LONGEST_OPEN_SESSION)
    nearest = (
        neighbours.drop_nulls("session")
        .select("row", "session", outside_by=pl.max_horizontal(start - at, at - end, timedelta(0)))
        .sort("outside_by", maintain_order=True)
        .unique("row", keep="first")
    )
    return entries.join(nearest, on="row", how="left", maintain_order="left")


KIND = Events()
