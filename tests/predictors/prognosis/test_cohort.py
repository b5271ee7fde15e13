"""Entry, censoring and inputs, on a few patients added to a cohort big enough to train."""

from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest

from benchmarks.published_cohort import published_history
from predictors.families import mortality
from predictors.family import CannotTrain, Options
from predictors.history import History

CROWD = published_history(0, 200)


def day(text):
    return date.fromisoformat(text)


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def lab(test, value, time, timing=None):
    return {"test": test, "value": float(value), "sampled_at": at(time), "timing": timing}


def panel(time):
    return [lab("albumin", 3.5, time), lab("hemoglobin", 11, time), lab("potassium", 5, time)]


def with_patient(person=None, outcomes=(), **records):
    records |= {
        "patients": [{"birth_date": day("1950-01-01"), **(person or {})}],
        "outcomes": [{"date": day(when), "outcome": what} for when, what in outcomes],
    }
    added = {
        kind: pl.DataFrame(rows).with_columns(patient_id=pl.lit("X"))
        for kind, rows in records.items()
        if rows
    }
    mine = History.of(added).tables
    return History.of({kind: pl.concat([frame, mine[kind]]) for kind, frame in CROWD.tables.items()})


def example(*args, **records):
    rows = mortality.examples(with_patient(*args, **records), Options()).filter(patient_id="X").to_dicts()
    return rows[0] if rows else None


def inputs(history, time):
    return mortality.features(history, history.everyone_at(at(time)).filter(patient_id="X")).row(
        0, named=True
    )


DATES = {"first_dialysis_date": day("2015-01-01"), "admitted_date": day("2018-01-01")}
SESSION = [{"started_at": at("2019-01-01T08:00")}]
DIED = [("2021-01-01", "death")]


@pytest.mark.parametrize(
    ("person", "records", "entry"),
    [
        (DATES, {"sessions": SESSION, "labs": panel("2020-01-01") + panel("2020-02-01")}, "2020-01-01"),
        (DATES, {"labs": [lab("potassium", 6, "2019-06-01"), *panel("2020-01-01")]}, "2020-01-01"),
        (DATES, {"labs": panel("2014-01-01") + panel("2020-01-01")}, "2020-01-01"),
        (DATES, {"labs": panel("2016-01-01") + panel("2020-01-01")}, "2020-01-01"),
        (DATES, {"sessions": SESSION, "labs": panel("2021-01-03")}, "2019-01-01"),
        (DATES, {"sessions": SESSION}, "2019-01-01"),
        (DATES, {}, "2018-01-01"),
        ({"first_dialysis_date": day("2015-01-01")}, {}, "2015-01-01"),
    ],
)
def test_nobody_is_at_risk_before_their_inputs_exist(person, records, entry):
    row = example(person, DIED, **records)
    assert (row["at"].date(), row["days"], row["died"]) == (
        day(entry),
        (day("2021-01-01") - day(entry)).days,
        1,
    )
    assert row["years_on_dialysis"] == pytest.approx(day(entry).year - 2015, abs=0.01)


@pytest.mark.parametrize(
    ("outcomes", "days", "died"),
    [
        ([("2018-01-11", "transplant"), ("2020-01-01", "death")], 10, 0),
        ([("2018-01-11", "last_contact"), ("2018-01-21", "death")], 20, 1),
        ([("2018-01-11", "withdrawal"), ("2018-01-11", "death")], 10, 1),
        ([("2018-01-11", "withdrawal"), ("2018-01-19", "death")], 18, 1),
        ([("2018-01-11", "withdrawal"), ("2018-06-01", "death")], 10, 0),
        ([("2018-01-11", "withdrawal")], 10, 0),
        ([("2018-01-11", "transfer"), ("2018-01-19", "death")], 10, 0),
        ([("2018-01-11", "last_contact"), ("2018-01-31", "last_contact")], 30, 0),
        ([("2018-01-01", "death")], 0, 1),
    ],
)
def test_the_first_outcome_ends_follow_up(outcomes, days, died):
    row = example(DATES, outcomes)
    assert (row["days"], row["died"]) == (days, died)


def test_the_last_record_censors_and_a_failed_transplant_is_in_the_past():
    row = example(
        DATES, [("2016-01-01", "transplant")], sessions=[*SESSION, {"started_at": at("2019-01-11")}]
    )
    assert (row["days"], row["died"]) == (10, 0)


def test_a_referral_panel_or_one_from_a_recorded_session_is_an_entry():
    assert example(DATES, DIED, labs=panel("2017-12-20"))["at"].date() == day("2017-12-20")
    earlier_stay = {"sessions": [{"started_at": at("2016-01-01")}], "labs": panel("2016-01-01")}
    assert example(DATES, DIED, **earlier_stay)["at"].date() == day("2016-01-01")


def test_those_with_no_follow_up_and_a_few_children_are_left_out():
    assert example(DATES) is None
    assert example({}, DIED) is None
    assert example(DATES, [("2017-01-01", "death")]) is None
    assert example(DATES | {"birth_date": day("2010-01-01")}, DIED) is None


def steady_unit(labs_from):
    """Admissions over ten years, dying at 0.2 a year. Labs are on record from that day of the ten years on."""
    random, end = np.random.default_rng(0), 3650
    admitted = random.integers(0, end, 3000)
    died = admitted + np.ceil(random.exponential(365.25 / 0.2, len(admitted))).astype(int)
    days = {"admitted_date": admitted, "date": died.clip(max=end), "sampled_at": admitted.clip(labs_from)}
    rows = pl.DataFrame({name: np.datetime64("2010-01-01") + day for name, day in days.items()}).with_columns(
        patient_id=pl.int_range(pl.len()),
        birth_date=day("1950-01-01"),
        outcome=np.where(died <= end, "death", "last_contact"),
    )
    labs = rows.filter(pl.col("sampled_at") <= pl.col("date")).with_columns(test=pl.lit("albumin"), value=4)
    return History.of({"patients": rows, "outcomes": rows, "labs": labs})


@pytest.mark.parametrize("labs_from", [0, 2900, 4000])
def test_outcomes_from_before_the_labs_begin_do_not_inflate_the_death_rate(labs_from):
    rows = mortality.examples(steady_unit(labs_from), Options())
    assert rows["died"].sum() / (rows["days"].sum() / 365.25) == pytest.approx(0.2, abs=0.02)


def test_a_cohort_with_no_labs_is_kept_when_a_few_patients_gain_some():
    history = steady_unit(2900)
    few = History.of(history.tables | {"labs": history.labs.head(20)})
    assert len(mortality.examples(few, Options())) == 3000
    with pytest.raises(CannotTrain, match="left before the lab results or sessions on record begin"):
        mortality.examples(steady_unit(3640), Options())


def test_too_few_deaths_are_refused_with_the_number_needed():
    with pytest.raises(CannotTrain, match=r"at least 30 deaths, and there are \d+ among the 50"):
        mortality.examples(published_history(0, 50), Options())
    with pytest.raises(CannotTrain, match="at least 30 deaths"):
        mortality.examples(History.of({}), Options())


def test_there_is_no_estimate_for_a_time_before_dialysis_began():
    history = with_patient(DATES).only(["X"])
    before, after = (
        mortality.estimate(None, history, history.everyone_at(at(time)))[0]
        for time in ("2014-12-31", "2015-01-01")
    )
    assert ("before the patient's first dialysis" in before.refusal, after.refusal) == (True, "")


UREAS = [lab("bun", 80, "2020-01-01T08:00", "pre"), lab("bun", 24, "2020-01-01T11:55", "post")]
TREATMENT = {
    "started_at": at("2020-01-01T08:00"),
    "ended_at": at("2020-01-01T12:00"),
    "uf_removed_ml": 2500.0,
    "post_weight_kg": 70.0,
}


def test_adequacy_is_derived_from_paired_ureas_once_the_session_has_ended():
    history = with_patient(labs=UREAS, sessions=[TREATMENT])
    row = inputs(history, "2020-01-02")
    assert (row["ktv"], row["urr"], row["bun"]) == pytest.approx((1.422, 70, 80), abs=5e-4)
    assert row["ktv_derived"]
    assert inputs(history, "2020-01-01T11:58")["ktv"] is None


def test_ureas_with_a_date_and_no_time_pair_too():
    labs = [lab("bun", 80, "2020-01-01", "pre"), lab("bun", 24, "2020-01-01", "post")]
    assert inputs(with_patient(labs=labs, sessions=[TREATMENT]), "2020-01-02")["ktv"] == pytest.approx(
        1.422, 1e-3
    )


def test_the_labs_own_figure_wins_unless_it_is_older():
    def ktv(sampled):
        labs = [*UREAS, lab("ktv", 1.6, sampled, "post")]
        return inputs(with_patient(labs=labs, sessions=[TREATMENT]), "2020-01-02")["ktv"]

    assert ktv("2020-01-01") == 1.6
    assert ktv("2019-12-01") == pytest.approx(1.422, abs=5e-4)


@pytest.mark.parametrize(
    "post", [lab("bun", 90, "2020-01-01T12:00", "post"), lab("bun", 24, "2020-01-03", "post")]
)
def test_swapped_or_unrelated_ureas_give_no_adequacy(post):
    row = inputs(with_patient(labs=[UREAS[0], post], sessions=[TREATMENT]), "2020-01-04")
    assert (row["ktv"], row["urr"]) == (None, None)


@pytest.mark.parametrize(
    ("outcomes", "labs", "moment"),
    [
        ([], panel("2020-12-01"), "2021-02-01"),
        (DIED, panel("2020-11-01") + panel("2020-12-01"), "2020-12-01"),
        (DIED, [lab("bun", 60, "2020-06-01"), *panel("2020-06-01"), *panel("2020-12-01")], "2020-06-01"),
        (DIED, [], "2020-12-31"),
        ([("2019-05-05", "last_contact")], [], "2019-05-05"),
    ],
)
def test_a_former_patient_is_estimated_as_they_last_were_under_care(outcomes, labs, moment):
    prediction_times = mortality.when_to_predict(with_patient(DATES, outcomes, labs=labs), at("2021-02-01"))
    assert prediction_times.filter(patient_id="X")["at"].item().date() == day(moment)
