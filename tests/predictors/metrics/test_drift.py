from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from predictors.metrics import drift


def month(model_sd, baseline_sd, count=200, seed=0):
    rng = np.random.default_rng(seed)
    rows = {
        "version": 1,
        "patient_id": [f"P{number % 20}" for number in range(count)],
        "at": datetime(2026, 3, 9, tzinfo=UTC),
        "observed": 0.0,
        "predicted": rng.normal(0, model_sd, count),
        "baseline": rng.normal(0, baseline_sd, count),
    }
    return drift.by_month(pl.DataFrame(rows), "UTC").row(0, named=True)


def test_a_worse_model_is_flagged_and_a_better_one_is_not():
    worse = month(2, 1)

    assert worse["rmse"] == pytest.approx(2, rel=0.1)
    assert worse["behind_baseline"] is True
    assert month(1, 2)["behind_baseline"] is False


def test_an_equal_model_is_seldom_flagged():
    assert sum(month(1, 1, seed=seed)["behind_baseline"] for seed in range(60)) <= 5


def test_a_handful_of_predictions_gets_no_verdict():
    assert month(5, 1, count=6)["behind_baseline"] is None
