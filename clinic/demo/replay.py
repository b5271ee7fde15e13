"""Plays sessions through the feed in real time, as their machines would have sent them."""

import json
import logging
import threading
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count

import polars as pl
from django.utils import timezone
from filelock import Timeout

from clinic import home, records
from clinic.accounts import tokens
from clinic.accounts.actors import SYSTEM
from clinic.intake.feed import MAX_READINGS
from clinic.models import Token, Unit
from clinic.refusal import Refusal
from predictors.schema.kinds import CLOSING_COLUMNS

TICK_SECONDS = 1

logger = logging.getLogger(__name__)


def replay(
    sessions: pl.DataFrame,
    readings: pl.DataFrame,
    unit: Unit,
    address: str,
    stop: threading.Event | None = None,
) -> None:
    """Open each session, post each reading and close each session as its time comes; what is past goes at once.

    The frames have the import files' columns and aware times. It returns when all is sent, or on `stop`.
    A second run over the same frames repeats only what is harmless, so it can be restarted.
    """
    stop = stop or threading.Event()
    to_open, to_close, unsent = sessions, sessions.drop_nulls("ended_at"), readings.sort("measured_at")

    with _own_token(unit) as secret:
        if not post(unsent.clear(), address, secret):
            raise Refusal(f"No site that serves this data folder answers at {address}. Start `serve` first.")

        while len(to_open) or len(to_close) or len(unsent):
            now = timezone.now()
            opening, to_open = _due(to_open, "started_at", now)
            _store(opening.drop(CLOSING_COLUMNS, strict=False), unit)
            closing, to_close = _due(to_close, "ended_at", now)
            _store(closing, unit)

            for batch in _due(unsent, "measured_at", now)[0].iter_slices(MAX_READINGS):
                if not post(batch, address, secret):
                    break
                unsent = unsent.slice(len(batch))

            if stop.wait(TICK_SECONDS):
                break


@contextmanager
def _own_token(unit: Unit) -> Iterator[str]:
    """A device token for this run alone. Runs side by side each hold a number, and revoke no other's token."""
    for number in count(1):
        lock = home.lock(f"replay-{number}")
        with suppress(Timeout):
            lock.acquire(timeout=0)
            break

    name = f"Session replay {number} (temporary)"
    try:
        # A run that was killed could not revoke its own.
        _revoke_tokens(name)
        yield tokens.issue_for_device(SYSTEM, unit, name)
    finally:
        _revoke_tokens(name)
        lock.release()


def _due(rows: pl.DataFrame, time: str, now: datetime) -> tuple[pl.DataFrame, pl.DataFrame]:
    has_come = pl.col(time) <= now
    return rows.filter(has_come), rows.filter(~has_come)


def _store(sessions: pl.DataFrame, unit: Unit) -> None:
    if len(sessions):
        counts = records.store(records.check("sessions", sessions, SYSTEM, unit))
        if counts.rejected:
            logger.warning("The replay could not store %s sessions.", counts.rejected)


def post(readings: pl.DataFrame, address: str, secret: str) -> bool:
    """Whether the site has taken the batch. If not, it is sent again, as a machine's gateway would."""
    rows = [{name: value for name, value in row.items() if value is not None} for row in readings.to_dicts()]
    request = urllib.request.Request(
        f"{address}/api/v1/readings/",
        json.dumps(rows, default=datetime.isoformat).encode(),
        {"Authorization": f"Bearer {secret}", "Content-Type": "application/json"},
    )
    try:
        # The site is on this machine, and readings must not pass through a proxy to reach it.
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30).close()
    except OSError as error:
        logger.warning("The feed did not take a batch of the replay: %s", error)
        return isinstance(error, urllib.error.HTTPError) and error.code == 400
    return True


def _revoke_tokens(name: str) -> None:
    for token in Token.objects.live().filter(user=None, name=name):
        tokens.revoke(SYSTEM, token)
