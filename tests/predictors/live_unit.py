"""A small simulated unit with a machine feed, and models trained on it, for the live family's tests."""

from datetime import UTC, datetime
from functools import cache
from unittest.mock import patch

from clinic.demo.simulation import Size, simulate
from predictors import evaluation
from predictors.families import idh_live
from predictors.family import Options
from predictors.history import History

NOW = datetime(2026, 10, 6, 10, tzinfo=UTC)
SIZE = Size(
    current_patients=8, children=0, past_patients=0, session_days=105, minute_days=3, dense_children=0
)


@cache
def simulated():
    return simulate(SIZE, seed=3, now=NOW)


@cache
def history():
    return History.of(simulated().tables)


@cache
def trained(method):
    with patch.object(idh_live.models, "EPOCHS", (4, 4)):
        return evaluation.train(idh_live, history(), Options(method=method))


@cache
def on_hemobp(shared_data):
    """Real records, and the model trained on them."""
    real = History.read(shared_data / "hemobp")
    return real, evaluation.train(idh_live, real, Options("xgboost"))
