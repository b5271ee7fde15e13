"""When a session runs, and which times belong to it.

A session runs from its start until it is *closed*: at its recorded end, 12 hours on if it has none, or when the
patient's next session starts, whichever comes first. It *covers* a little more. An end is charted to the
minute, so a pressure taken at 11:42:30 belongs to a session that ended at 11:42.

`Span` answers for one session, and the functions for a frame of them. The application asks the same of its
database in `Session.objects.running`. A property test holds the three equal.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import polars as pl

from predictors import clock

# No recorded end may lie further from the start.
LONGEST_SESSION = timedelta(hours=24)
# How long a session with no recorded end goes on collecting readings; nocturnal dialysis fits.
LONGEST_OPEN_SESSION = timedelta(hours=12)

_INSTANT = timedelta.resolution
_REST_OF_MINUTE = timedelta(minutes=1) - _INSTANT


@dataclass(frozen=True)
class Span:
    """One session's place in time. `next_started_at` is the start of the same patient's next session."""

    started_at: datetime
    ended_at: datetime | None
    next_started_at: datetime | None = None

    @property
    def closed_at(self) -> datetime:
        """When the session stops running."""
        end = self.ended_at or self._lapses_at
        return min(end, self.next_started_at or end)

    @property
    def covered_until(self) -> datetime:
        """The last instant at which a reading, a symptom or an alert belongs to the session."""
        if self.ended_at:
            end = self.ended_at.astimezone(UTC).replace(second=0, microsecond=0) + _REST_OF_MINUTE
        else:
            end = self._lapses_at

        if self.next_started_at:
            return min(end, self.next_started_at.astimezone(UTC) - _INSTANT)
        return end

    @property
    def covered(self) -> tuple[datetime, datetime]:
        """The first and last instants that belong to the session, as Django's `__range` takes them."""
        return self.started_at, self.covered_until

    def covers(self, at: datetime) -> bool:
        return self.started_at <= at <= self.covered_until

    def is_running(self, at: datetime) -> bool:
        return self.started_at <= at < self.closed_at

    @property
    def _lapses_at(self) -> datetime:
        # Python adds to a local time by the wall clock, which is an hour out when the clocks change.
        return self.started_at.astimezone(UTC) + LONGEST_OPEN_SESSION


def with_spans(sessions: pl.DataFrame) -> pl.DataFrame:
    """The sessions in order of patient and time, with the `closed_at` and `covered_until` of each `Span`."""
    started_at = pl.col("started_at")
    ended_at = pl.col("ended_at").cast(sessions.schema["started_at"])
    lapses_at = started_at + LONGEST_OPEN_SESSION
    next_started_at = started_at.shift(-1).over("patient_id")

    end_of_minute = ended_at.dt.truncate("1m") + _REST_OF_MINUTE
    return sessions.sort("patient_id", "started_at").with_columns(
        closed_at=pl.min_horizontal(ended_at.fill_null(lapses_at), next_started_at),
        covered_until=pl.min_horizontal(end_of_minute.fill_null(lapses_at), next_started_at - _INSTANT),
    )


def is_running(at: datetime) -> pl.Expr:
    """Whether each row of `with_spans` is running at that time."""
    instant = pl.lit(at.astimezone(UTC), clock.INSTANT)
    return (pl.col("started_at") <= instant) & (instant < pl.col("closed_at"))
