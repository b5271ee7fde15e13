import subprocess
import sys
from datetime import UTC, datetime

import pytest

import predictors
from clinic.demo.simulation import TINY, simulate

NOW = datetime(2026, 6, 10, 9, tzinfo=UTC)


def test_the_public_names_load_no_model_library():
    script = "import sys; from predictors import *; History, train; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()

    assert "predictors.evaluation" in loaded
    assert {"torch", "xgboost", "sklearn", "scipy", "django"}.isdisjoint(loaded)


def test_a_damaged_model_file_is_refused(tmp_path):
    (tmp_path / "model").write_bytes(b"half a download")
    with pytest.raises(predictors.DamagedModel):
        predictors.load_model("mortality", tmp_path / "model")


def test_a_notebook_written_for_0_1_0_runs(tmp_path):
    from sklearn.datasets import make_friedman1
    from sklearn.model_selection import GridSearchCV

    from predictors import evaluation
    from predictors.estimators.slaprvfl import SLapRVFL
    from predictors.families import mortality
    from predictors.family import Options
    from predictors.history import History

    simulate(TINY, seed=1, now=NOW).write(tmp_path / "records")
    history = History.read(tmp_path / "records", time_zone="UTC")
    assert History.of({"patients": history.patients}).patients.equals(history.patients)

    trained = evaluation.train(mortality, history, Options(method="stepwise"))
    assert trained.report.summary
    assert 0 < trained.report.held_out["c_index"] < 1
    assert 0 < trained.report.baseline["c_index"] < 1
    assert len(trained.predictions)

    estimates = mortality.estimate(trained.model, history, history.everyone_at(NOW))
    assert all(
        estimate.patient_id and (estimate.refusal or estimate.values["risk_1y"]) for estimate in estimates
    )

    search = GridSearchCV(SLapRVFL(), {"lambda2": [0.25, 2, 16]}).fit(*make_friedman1(200, random_state=0))
    assert search.best_score_ > 0.5
