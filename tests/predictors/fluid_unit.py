"""A small simulated unit for the fluid families' tests."""

from datetime import UTC, datetime
from functools import cache

from clinic.demo.simulation import Size, simulate
from predictors.history import History

NOW = datetime(2026, 10, 6, 9, tzinfo=UTC)
SIZE = Size(
    current_patients=36, children=2, past_patients=0, session_days=100, minute_days=0, dense_children=1
)
ADULT, CHILD = "DEMO-002", "DEMO-035"


@cache
def unit():
    simulated = simulate(SIZE, seed=5, now=NOW)
    accepted = simulated.tables["bcm"].filter(~simulated.truth["bcm"]["failed"])
    return History.of({**simulated.tables, "bcm": accepted})


def changed(history, **tables):
    return History.of({**history.tables, **tables})
