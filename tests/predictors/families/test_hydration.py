from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from predictors.evaluation import train
from predictors.families import hydration
from predictors.family import CannotTrain, Options
from predictors.history import History
from predictors.reporting.verdicts import approval
from tests.predictors.fluid_unit import CHILD, NOW, changed, unit

MONDAY = datetime(2026, 3, 2, 8, tzinfo=UTC)
PERSONAL = Options(personal=True, method="en-gbr")


def ward(bcm, sessions=(), outcomes=()):
    """One adult. Times are hours after 08:00 on Monday."""

    def frame(rows, time):
        dated = [{"patient_id": "A", time: MONDAY + timedelta(hours=at), **rest} for at, rest in rows]
        return pl.DataFrame(dated) if dated else None

    patients = pl.DataFrame({"patient_id": ["A"], "birth_date": [datetime(1960, 1, 1).date()]})
    tables = {"bcm": frame(bcm, "measured_at"), "sessions": frame(sessions, "started_at")}
    return History.of({"patients": patients, "outcomes": frame(outcomes, "date"), **tables})


def session(day, pre, post=None, goal=2000):
    ended = MONDAY + timedelta(days=day, hours=4) if post else None
    return 24 * day, {"ended_at": ended, "pre_weight_kg": pre, "post_weight_kg": post, "uf_goal_ml": goal}


def at_hour(history, hour, model=None):
    return hydration.estimate(model, history, history.everyone_at(MONDAY + timedelta(hours=hour)))[0]


MEASURED = [(-0.2, {"oh_l": 2.5, "weight_kg": 72.0})]
WEEK = [session(0, 72.0, 70.0), session(2, 72.2, 70.0), session(4, 73.0, goal=2600)]


@pytest.mark.parametrize(
    ("hour", "oh"),
    [(0, 2.5), (2, 1.5), (4, 0.5), (52 + 22, 1.6), (96, 3.5)],
    ids=["at the start", "half-way", "at the end", "between sessions", "four days on"],
)
def test_after_one_measurement_the_baseline_is_its_oh_plus_the_weight_change(hour, oh):
    answer = at_hour(ward(MEASURED, WEEK), hour)
    assert answer.values["oh_now"].value == pytest.approx(oh)
    assert answer.details["tier"] == "baseline"


def test_the_baseline_averages_the_normohydration_weights_of_the_last_visit():
    visit = [*MEASURED, (2, {"oh_l": 1.1, "weight_kg": 71.0}), (4.2, {"oh_l": 0.3, "weight_kg": 70.0})]
    answer = at_hour(ward(visit, WEEK), 96)
    assert answer.values["oh_now"].value == answer.baseline == pytest.approx(73 - (69.5 + 69.9 + 69.7) / 3)


@pytest.mark.parametrize("weight", [91.0, 63.0, 37.0], ids=["wheelchair", "wrong tens", "swapped digits"])
def test_a_wrong_weight_is_named_and_is_forgotten_by_the_next_session(weight):
    history = ward(MEASURED, [*WEEK[:2], session(4, weight, 70.2), session(7, 73.1)])
    assert f"pre-dialysis weight of {weight} kg on 6 Mar 2026" in at_hour(history, 96).refusal

    later = at_hour(history, 24 * 7)
    assert later.values["oh_now"].value == pytest.approx(3.6)
    assert later.details["pre_dialysis"]["oh_l"] == pytest.approx([2.7, 3.6])


def test_a_wheelchair_at_every_session_never_becomes_fluid():
    history = ward(MEASURED, [*WEEK[:2], *(session(day, 87.0, 85.0) for day in range(4, 24, 2))])
    assert all("87.0 kg" in at_hour(history, 24 * day).refusal for day in range(4, 24, 2))


def test_lost_tissue_is_not_called_dehydration():
    history = ward(MEASURED, [*WEEK[:2], *(session(day, 66.0, 64.0) for day in range(20, 30, 2))])
    assert "66.0 kg is below" in at_hour(history, 24 * 28).refusal


def test_overload_that_has_gone_leaves_no_room_for_a_wheelchair():
    overloaded = [(-0.2, {"oh_l": 7.0, "weight_kg": 78.0})]
    drying = [session(2 * visit, 78.0 - visit, 75.0 - visit) for visit in range(6)]
    in_a_chair = [session(day, 87.0, 85.0) for day in range(12, 24, 2)]
    history = ward(overloaded, drying + in_a_chair)

    assert at_hour(history, 24 * 10).values["oh_now"].value == pytest.approx(2)
    assert all("87.0 kg" in at_hour(history, 24 * day).refusal for day in range(12, 24, 2))


def test_an_amputation_is_not_called_dehydration():
    history = ward(MEASURED, [*WEEK[:2], *(session(day, 68.0, 66.0) for day in range(4, 14, 2))])
    assert "tissue has probably been lost" in at_hour(history, 24 * 12).refusal


def test_weight_lost_in_hospital_is_not_read_as_fluid_removed():
    overloaded = [(-0.2, {"oh_l": 4.0, "weight_kg": 72.0})]
    stayed = [session(day, 72 - day / 7, 70 - day / 7) for day in range(0, 22, 2)]

    assert at_hour(ward(overloaded, stayed), 24 * 20).values["oh_now"].value == pytest.approx(4 - 20 / 7)
    assert "been away" in at_hour(ward(overloaded, [stayed[0], stayed[-1]]), 24 * 20).refusal


def test_a_measurement_on_return_from_hospital_answers_for_the_absence():
    measured = [*MEASURED, (24 * 20 - 0.2, {"oh_l": 4.0, "weight_kg": 71.0})]
    drying = [session(20 + 2 * visit, 71.0 - visit, 68.0 - visit) for visit in range(4)]
    history = ward(measured, [WEEK[0], *drying])
    assert at_hour(history, 24 * 26).values["oh_now"].value == pytest.approx(1)


def test_a_real_overload_after_a_missed_session_is_shown():
    history = ward(MEASURED, [*WEEK[:2], session(7, 77.0)])
    assert at_hour(history, 24 * 7).values["oh_now"].value == pytest.approx(7.5)


def test_a_measurement_made_with_a_wrong_weight_is_left_out_and_says_so():
    answer = at_hour(ward([*MEASURED, (47.8, {"oh_l": 0.9, "weight_kg": 87.2})], WEEK), 96)
    assert answer.values["oh_now"].value == pytest.approx(3.5)
    assert any("87.2 kg" in reason for reason in answer.reasons)


def test_without_late_measurements_the_end_of_a_session_is_calculated():
    answer = at_hour(ward(MEASURED, WEEK), 96)
    curve = answer.details["end_of_session"]
    assert curve["basis"] == "calculated"
    assert curve["oh_l"] == pytest.approx([3.5 - goal for goal in curve["goal_l"]])
    assert answer.values["oh_end"].value == pytest.approx(3.5 - 2.6)


def test_a_measurement_during_the_session_moves_the_estimate_and_the_curve():
    history = ward([*MEASURED, (97, {"oh_l": 4.0})], WEEK)
    [answer] = hydration.estimate(
        None, history, hydration.when_to_predict(history, MONDAY + timedelta(hours=98))
    )
    assert answer.values["oh_now"].value == pytest.approx(4, abs=0.01)
    assert answer.values["oh_end"].value == pytest.approx(4 - 2.6 * 3 / 4, abs=0.01)


def test_a_measurement_with_no_weight_takes_its_sessions():
    assert at_hour(ward([(-0.2, {"oh_l": 2.5})], WEEK), 96).values["oh_now"].value == pytest.approx(3.5)


def test_with_no_weights_the_baseline_is_the_last_oh():
    assert at_hour(ward([(0, {"oh_l": 2.5})]), 96).values["oh_now"].value == 2.5


@pytest.mark.parametrize(
    ("history", "hour", "cause"),
    [
        (ward([], WEEK), 96, "No BCM measurement"),
        (ward(MEASURED, WEEK), 24 * 121, "over 120 days old"),
        (ward(MEASURED, WEEK, [(120, {"outcome": "death"})]), 130, "Died"),
    ],
)
def test_a_reason_and_no_number(history, hour, cause):
    answer = at_hour(history, hour)
    assert cause in answer.refusal
    assert not answer.values


@pytest.fixture(scope="module")
def child():
    return unit().only([CHILD])


@pytest.fixture(scope="module")
def trained(child):
    return train(hydration, child, PERSONAL)


def test_the_latest_fifth_of_days_is_held_out(trained):
    days = trained.examples["day"].unique().sort()
    assert trained.predictions["at"].dt.date().unique().sort().equals(days.tail(round(len(days) / 5)))


def test_no_bioimpedance_from_the_same_visit_is_an_input(child):
    last_day = pl.col("measured_at").dt.date() == pl.col("measured_at").dt.date().max()
    spoiled = changed(child, bcm=child.bcm.with_columns(pl.col("oh_l", "ecw_l", "icw_l") + 3 * last_day))
    before, after = (hydration.examples(history, PERSONAL) for history in (child, spoiled))
    assert before.drop("oh").equals(after.drop("oh"))
    assert not before["oh"].equals(after["oh"])


def test_a_childs_mistyped_weight_is_named(child, trained):
    start = child.sessions["started_at"].max()
    slip = pl.col("pre_weight_kg") + 10 * (pl.col("started_at") == start)
    mistyped = changed(child, sessions=child.sessions.with_columns(slip))

    [answer] = hydration.estimate(trained.model, mistyped, mistyped.everyone_at(start))
    assert f"{mistyped.sessions['pre_weight_kg'][-1]:.1f} kg" in answer.refusal


def test_wrong_weights_teach_what_their_absence_would(child):
    wrong = pl.int_range(pl.len()) % 40 == 22
    spoiled = changed(child, bcm=child.bcm.with_columns(pl.col("weight_kg") + 12 * wrong))
    without = changed(child, bcm=child.bcm.filter(~wrong))
    assert hydration.examples(spoiled, PERSONAL).equals(hydration.examples(without, PERSONAL))


def test_a_personal_model_predicts_the_end_of_the_session_across_goals(child, trained):
    [answer] = hydration.estimate(trained.model, child, hydration.when_to_predict(child, NOW))
    curve, now = answer.details["end_of_session"], answer.values["oh_now"]
    assert (answer.details["tier"], curve["basis"]) == ("personal", "predicted")
    assert now.low < now.value < now.high
    assert (np.diff(curve["oh_l"]) <= 0).all()
    assert np.polyfit(curve["goal_l"], curve["oh_l"], 1)[0] == pytest.approx(-1, abs=0.25)


def test_todays_measurement_overrules_what_the_model_expected(child, trained):
    latest = pl.col("measured_at") == pl.col("measured_at").max()
    surprise = changed(child, bcm=child.bcm.with_columns(oh_l=pl.when(latest).then(4.0).otherwise("oh_l")))
    prediction_times = child.everyone_at(child.bcm["measured_at"].max() + timedelta(minutes=1))
    [answer] = hydration.estimate(trained.model, surprise, prediction_times)
    assert answer.values["oh_now"].value == pytest.approx(4, abs=0.1)


def test_between_sessions_oh_follows_weight_litre_for_litre(child, trained):
    end = child.sessions["ended_at"][-3]
    early, late = (
        hydration.estimate(trained.model, child, child.everyone_at(end + timedelta(hours=hours)))[0]
        for hours in (14, 30)
    )
    rise = late.values["oh_now"].value - early.values["oh_now"].value
    assert rise > 0.1
    assert rise == pytest.approx(late.baseline - early.baseline, abs=0.03)


def test_a_guessed_weight_widens_the_interval(child, trained):
    start = child.sessions["started_at"][-2]
    weighed, guessed = (
        hydration.estimate(trained.model, child, child.everyone_at(at))[0].values["oh_now"]
        for at in (start, start - timedelta(hours=5))
    )
    assert guessed.high - guessed.low > 1.1 * (weighed.high - weighed.low)


def test_a_child_is_not_scored_by_a_model_of_adults():
    adults = unit().only(unit().patients["patient_id"][:34])
    model = train(hydration, adults, Options(method="en-svr")).model
    answers = {
        a.patient_id: a for a in hydration.estimate(model, unit(), hydration.when_to_predict(unit(), NOW))
    }
    assert answers[CHILD].details["tier"] == "baseline"
    assert answers[CHILD].values["oh_now"].value == answers[CHILD].baseline
    assert "not trained on patients of this age" in answers[CHILD].reasons[-1]
    assert sum(answer.details.get("tier") == "pooled" for answer in answers.values()) > 25


def test_the_least_data_trains_with_nothing_but_oh():
    random = np.random.default_rng(0)
    rows = [
        (48 * day + hour, {"oh_l": random.normal(2 - hour / 2, 0.1)}) for day in range(8) for hour in range(5)
    ]
    trained = train(hydration, ward(rows), Options(personal=True))
    assert trained.report.held_out["rmse"] < trained.report.baseline["rmse"] / 3
    assert not trained.report.beats_baseline  # one held-out day cannot show it
    assert at_hour(ward(rows), 48 * 8, trained.model).values["oh_now"].value == pytest.approx(2, abs=0.3)
    with pytest.raises(CannotTrain, match="40 BCM measurements on at least 8 days; there are 39 on 8"):
        train(hydration, ward(rows[1:]), Options(personal=True))


def personal_report(oh, days, seed=0):
    """Five measurements a day as the weight falls, with OH from the day and the weight above 30 kg."""
    random, rows = np.random.default_rng(seed), []
    for day in range(days):
        for hour, excess in enumerate(np.linspace(random.normal(1.5, 0.5), 0, 5)):
            rows.append((48 * day + hour, {"oh_l": oh(day, excess, random), "weight_kg": 30 + excess}))
    return train(hydration, ward(rows), PERSONAL).report


def test_a_curved_relation_is_learned_and_claimed_only_on_enough_days():
    def curved(day, excess, random):
        return random.normal(0.6 * excess + 0.8 * np.sin(2 * excess), 0.08)

    month, fortnight = personal_report(curved, 30), personal_report(curved, 11)
    assert month.held_out["rmse"] < month.baseline["rmse"] / 2
    assert month.beats_baseline
    assert not fortnight.beats_baseline
    assert "so few days" in fortnight.summary


def test_no_gain_is_claimed_where_the_baseline_cannot_be_bettered():
    drift = np.random.default_rng(1).normal(0, 0.2, 30).cumsum()
    assert not personal_report(lambda day, excess, _: excess + drift[day], 30).beats_baseline


@pytest.mark.parametrize("seed", range(3))
def test_averaging_out_pure_noise_is_no_gain_and_cannot_be_approved(seed):
    report = personal_report(lambda day, excess, random: random.normal(1, 0.5), 30, seed)
    assert not report.beats_baseline
    assert approval(report.verdicts) == "refused"
    assert "better than the baseline" not in report.summary


def test_the_published_protocol_recovers_the_devices_own_formula(child):
    narrow = changed(child, bcm=child.bcm.drop("^(z|phi)_.*$"))
    options = Options(personal=True, protocol="published", method="en-gbr")
    assert train(hydration, narrow, options).report.held_out["r2"] > 0.99


def test_compare_scores_every_method_in_the_paper(child, monkeypatch):
    monkeypatch.setattr(hydration.models, "FOLDS", 1)
    brief = changed(child, bcm=child.bcm.head(50))
    report = train(hydration, brief, Options(personal=True, compare=True, method="en-svr")).report
    table = next(
        b for section in report.sections for b in section.blocks if getattr(b, "key", "") == "errors"
    )
    assert len(table.rows) == 11
    assert all(float(row[1]) < 1 for row in table.rows)
