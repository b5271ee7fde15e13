from datetime import UTC, date, datetime

import polars as pl

from predictors import timeline
from predictors.history import History


def history(**tables):
    patients = pl.DataFrame({"patient_id": ["A"], "birth_date": [date(1950, 1, 1)]})
    return History.of({"patients": patients, **{kind: pl.DataFrame(rows) for kind, rows in tables.items()}})


def at(*parts):
    return datetime(*parts, tzinfo=UTC)


def test_a_running_session_has_no_closing_values_yet():
    session = {"patient_id": "A", "started_at": at(2026, 1, 5, 8), "ended_at": at(2026, 1, 5, 12)}
    whole = history(sessions=[session | {"pre_weight_kg": 72.0, "post_weight_kg": 70.0}])

    def known(hour):
        return whole.until(at(2026, 1, 5, hour)).sessions.select("pre_weight_kg", "post_weight_kg").rows()

    assert (known(7), known(10), known(12)) == ([], [(72, None)], [(72, 70)])


def test_a_lab_result_counts_from_its_sampling_until_its_shelf_life_ends():
    sample = {"patient_id": "A", "test": "bun"}
    labs = [
        sample | {"sampled_at": at(2026, 1, 5, 8), "value": 80.0, "timing": "pre"},
        sample | {"sampled_at": at(2026, 1, 5, 12), "value": 24.0, "timing": "post"},
    ]
    prediction_times = pl.DataFrame(
        {"patient_id": "A", "at": [at(2026, 9, 1), at(2026, 2, 1), at(2026, 1, 1)]}
    )

    assert timeline.with_labs(history(labs=labs).labs, prediction_times, ["bun"])["bun"].to_list() == [
        None,
        80,
        None,
    ]


def test_each_test_keeps_its_own_results_and_shelf_life():
    labs = [
        {"patient_id": "A", "test": "albumin", "sampled_at": at(2026, 1, 5), "value": 3.9},
        {"patient_id": "A", "test": "pth", "sampled_at": at(2026, 1, 6), "value": 300.0},
    ]
    prediction_times = pl.DataFrame(
        {"patient_id": ["A", "B", "A"], "at": [at(2026, 7, 1), at(2026, 2, 1), at(2026, 2, 1)]}
    )

    found = timeline.with_labs(history(labs=labs).labs, prediction_times, ["pth", "albumin", "bun"])

    assert found.select("pth", "albumin", "bun").rows() == [
        (300, None, None),
        (None, None, None),
        (300, 3.9, None),
    ]
    assert found["albumin_at"].to_list() == [at(2026, 1, 5), None, at(2026, 1, 5)]


def test_a_session_after_a_transfer_means_that_the_patient_came_back():
    record = history(
        outcomes=[{"patient_id": "A", "date": date(2026, 2, 1), "outcome": "transfer"}],
        sessions=[{"patient_id": "A", "started_at": at(2026, 5, 1, 8)}],
    )
    prediction_times = pl.DataFrame(
        {"patient_id": "A", "at": [at(2026, 1, 1), at(2026, 3, 1), at(2026, 6, 1)]}
    )

    departures = timeline.with_departure(record, prediction_times)["departure"]
    assert departures.to_list() == [None, "Transferred on 1 Feb 2026.", None]


def test_only_a_death_ends_the_risks_of_that_days_session():
    outcomes = [
        {"patient_id": "A", "date": date(2026, 2, 1), "outcome": "transfer"},
        {"patient_id": "A", "date": date(2026, 2, 3), "outcome": "death"},
    ]
    prediction_times = pl.DataFrame({"patient_id": "A", "at": [at(2026, 2, 1, 9), at(2026, 2, 3, 9)]})

    found = timeline.with_departure(history(outcomes=outcomes), prediction_times, deaths_only=True)
    assert found["left_because"].to_list() == [None, "death"]
