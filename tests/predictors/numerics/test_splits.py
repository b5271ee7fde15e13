import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from predictors.numerics import splits

labels = st.lists(st.integers(0, 15), min_size=2, max_size=60).filter(lambda values: len(set(values)) > 1)


@given(labels, st.booleans())
def test_every_test_day_is_later_than_every_training_day(days, of_rows):
    series = pl.Series(days)
    for train, test in [*splits.latest_share(series, of_rows=of_rows), *splits.forward_folds(series, 3)]:
        assert series[train].max() < series[test].min()


def test_the_latest_fifth_of_days_is_held_out():
    [(_, test)] = splits.latest_share(pl.Series([1] * 50 + list(range(2, 11))))
    assert test.tolist() == [57, 58]


@given(labels, st.integers(0, 9))
def test_each_row_is_tested_once_and_no_patient_is_on_both_sides(patients, seed):
    series = pl.Series(patients).cast(pl.String)
    folds = splits.patient_folds(series, 4, seed)

    assert sorted(np.concatenate([test for _, test in folds])) == list(range(len(patients)))
    assert all(set(series[train]).isdisjoint(series[test]) for train, test in folds)


def test_deaths_are_shared_evenly_among_folds():
    died = np.arange(100) < 10
    folds = splits.patient_folds(pl.Series(range(100)), 5, seed=1, strata=died)
    assert [died[test].sum() for _, test in folds] == [2] * 5
