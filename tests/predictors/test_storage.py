from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest

from predictors import storage
from predictors.storage import upgrades

ROWS = pl.DataFrame({"patient_id": ["secret-1", "secret-2"], "x": [1.0, 2.0]})


@storage.storable("test-line")
@dataclass
class Line:
    slope: np.ndarray
    extras: object = None

    def predict(self, rows):
        return rows["x"].to_numpy() * self.slope[0]


def test_nested_values_come_back_as_they_were():
    extras = {1: ("a", None), "tuple": [True, 2.5], "array": {"dict": 3}}
    loaded = storage.loads(storage.dumps(Line(np.arange(6.0)[::-2], extras), ROWS))

    assert loaded.extras == extras
    assert loaded.slope.tolist() == [5, 3, 1]


def test_a_file_names_no_patient():
    assert b"secret" not in storage.dumps(Line(np.ones(1)), ROWS)


def test_an_unregistered_object_is_not_pickled():
    with pytest.raises(TypeError, match="set cannot be stored"):
        storage.dumps(Line(np.ones(1), {1, 2}), ROWS)


def test_a_model_whose_answers_have_changed_is_refused(monkeypatch):
    data = storage.dumps(Line(np.ones(1)), ROWS)
    monkeypatch.setattr(Line, "predict", lambda self, rows: rows["x"].to_numpy() + 0.01)

    with pytest.raises(storage.DamagedModel, match="no longer gives the answers"):
        storage.loads(data)


def test_a_file_from_a_later_version_is_refused(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(storage, "FORMAT", storage.FORMAT + 1)
        data = storage.dumps(Line(np.ones(1)), ROWS)

    with pytest.raises(storage.DamagedModel, match="later version"):
        storage.loads(data)


def test_a_cut_file_is_refused():
    with pytest.raises(storage.DamagedModel, match="cannot be read"):
        storage.loads(storage.dumps(Line(np.ones(1)), ROWS)[:-9])


def test_an_older_file_takes_every_later_step_in_order(monkeypatch):
    old = Line(np.ones(1), extras=Line(np.full(1, 2.0)))
    data = storage.dumps(old, ROWS)

    current = storage.FORMAT
    monkeypatch.setitem(upgrades.UPGRADES, current, {"test-line": [upgrades.rename("slope", "never")]})
    doubled = upgrades.add("doubled", lambda state: 2 * state["slope"][0])
    monkeypatch.setitem(upgrades.UPGRADES, current + 1, {"test-line": [doubled]})
    monkeypatch.setitem(upgrades.UPGRADES, current + 2, {"test-line": [upgrades.rename("doubled", "twice")]})
    monkeypatch.setattr(upgrades, "FORMAT", current + 2)

    loaded = storage.loads(data)

    assert (loaded.twice, loaded.extras.twice) == (2, 4)
    assert not hasattr(loaded, "doubled")
