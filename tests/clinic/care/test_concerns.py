"""Cases at the edge of each rule, read from every page that states it."""

from datetime import date

import pytest

from clinic import records
from clinic.care import fluid_round
from clinic.care.chairs import chairs
from clinic.care.concerns.sessions import is_often_hypotensive
from clinic.models import DryWeight, Patient, Summary
from clinic.worker import runner
from tests.clinic.care.pages import Pages
from tests.clinic.ward_records import (
    NOW,
    at,
    finished,
    lab,
    opened,
    person,
    predict,
    summarise,
    thrice_weekly,
)
from tests.clinic.ward_records import set_clock as set_clock


@pytest.fixture
def pages(client_of, nephrologist):
    return Pages(client_of(nephrologist))


def catch_up(patient):
    summarise(patient)
    fluid_round.rank(Patient.objects.all())


@pytest.mark.parametrize(
    ("oh_l", "ecw_l", "dry", "cell", "is_overload"),
    [
        (4.5, None, 70, "High 4.5 L no ECW 12 Jan", True),
        (4.5, None, None, "High 4.5 L no ECW 12 Jan", True),
        (2.74, None, 70, "2.7 L no ECW 12 Jan", False),
        (3.008, 20, 70, "15.0 12 Jan", False),
        (3.02, 20, 70, "High 15.1 12 Jan", True),
    ],
)
def test_every_page_agrees_on_overload(unit, pages, oh_l, ecw_l, dry, cell, is_overload):
    ash = person(unit, "Ash", dry=dry)
    ash.bcm.create(measured_at=at(2), oh_l=oh_l, ecw_l=ecw_l)
    catch_up(ash)

    for concerns in (pages.attention(ash), pages.attention(ash, "summary/"), pages.round()["Ash"]):
        assert ("Overload" in concerns) == is_overload
    assert pages.unit_list()["Ash"]["oh"] == cell
    assert pages.trends()["Overloaded"] == (is_overload, 1)


def test_a_child_of_unknown_size_is_not_judged_by_an_adults(unit, pages):
    child = person(unit, "Fir", born=date(2020, 6, 1))
    child.bcm.create(measured_at=at(3), oh_l=1.5)
    catch_up(child)
    assert "Overloaded" not in pages.trends()

    child.bcm.create(measured_at=at(2), oh_l=1.5, weight_kg=21.5)
    catch_up(child)
    assert pages.attention(child)["Overload"] == "OH 1.5 L, limit about 0.8 L, measured 12 Jan 2026"


@pytest.mark.parametrize(
    ("results", "cell", "is_low"),
    [
        ([("urr", 55, 5)], "Low 55% URR 9 Jan", True),
        ([("ktv", 1.197, 5)], "1.20 9 Jan", False),
        ([("ktv", 1.194, 5)], "Low 1.19 9 Jan", True),
        ([("ktv", 1.3, 9), ("urr", 55, 5)], "1.30 5 Jan", False),
        ([("ktv", 1.3, 40), ("urr", 55, 5)], "Low 55% URR 9 Jan", True),
    ],
)
def test_every_page_agrees_on_the_dose(unit, pages, results, cell, is_low):
    ash = person(unit, "Ash")
    for test, value, days_ago in results:
        lab(ash, test, value, at(days_ago))
    catch_up(ash)

    assert pages.unit_list()["Ash"]["dose"] == cell
    assert pages.trends()["Dose below the minimum"] == (is_low, 1)
    assert list(pages.attention(ash)) == ["Dose below the minimum"] * is_low


@pytest.mark.parametrize("outcome", ["death", "transplant", "transfer", "withdrawal"])
def test_a_departure_on_a_day_with_a_session_ends_the_watch(unit, pages, nephrologist, outcome):
    ash = thrice_weekly(person(unit, "Ash"), [80] * 6)
    predict(ash, opened(ash, at(0), pre_sbp=85).started_at, fall20=0.9, nadir90=0.8)
    opened(person(unit, "Elm"), at(0))
    catch_up(ash)
    assert {"Watch", "Running", "Low", "80%"} <= set(pages.today()["Ash"].split())

    values = {"patient_id": ash.identifier, "date": unit.today(), "outcome": outcome}
    records.add("outcomes", values, nephrologist, unit)
    if outcome != "death":
        # Still on the machine, so still watched until the session is closed.
        assert {"Watch", "Running", "Low"} <= set(pages.today()["Ash"].split())
        assert "Ash" in [chair.patient.name for chair in chairs_of(unit)]
        records.correct(ash.sessions.latest("started_at"), {"ended_at": at(0, 8, 30)}, nephrologist)

    lines = pages.today()
    said = {
        "death": "Died",
        "transplant": "Transplanted",
        "transfer": "Transferred",
        "withdrawal": "Withdrew",
    }
    assert list(lines) == ["Elm", "Ash"]
    assert f"{said[outcome]} 14 Jan 2026" in lines["Ash"]
    assert not {"Watch", "Running", "Low", "80%"} & set(lines["Ash"].split())


def chairs_of(unit):
    return chairs(unit.patients.all(), unit, NOW)


@pytest.mark.parametrize(
    ("nadirs", "is_watched"), [([80, 80, 80], True), ([80, 80], True), ([80], False), ([80, 125, 125], False)]
)
def test_a_new_patient_is_watched_once_more_sessions_could_not_clear_them(unit, pages, nadirs, is_watched):
    ash = person(unit, "Ash")
    for days_ago, nadir in zip((2, 5, 7), nadirs, strict=False):
        finished(ash, at(days_ago), nadir)
    opened(ash, at(0))
    summary = summarise(ash)

    assert ("Watch" in pages.today()["Ash"]) == is_watched
    assert is_often_hypotensive(summary, unit, unit.today()) == is_watched


@pytest.mark.parametrize(
    ("new_dry_weight", "detail"),
    [
        (72, None),
        (70.5, "leaves 1.5 kg above dry weight on average"),
        # No session has aimed at it yet.
        (74, None),
    ],
)
def test_off_target_follows_the_dry_weight_in_force(unit, pages, new_dry_weight, detail):
    ash = thrice_weekly(person(unit, "Ash", dry=70), pre_weight_kg=74, post_weight_kg=72)
    catch_up(ash)
    assert pages.round()["Ash"] == {"Off target": "leaves 2.0 kg above dry weight on average"}

    DryWeight.objects.create(patient=ash, set_on=unit.today(), dry_weight_kg=new_dry_weight)
    assert pages.round()["Ash"].get("Off target") == pages.attention(ash).get("Off target") == detail
    assert ("Off target" in pages.fluid_tab(ash)) == bool(detail)


def test_a_mistyped_dry_weight_that_is_corrected_takes_the_patient_off_the_round(unit, pages, nephrologist):
    ash = thrice_weekly(person(unit, "Ash", dry=68))
    catch_up(ash)
    assert pages.due_for_round() == {"Ash"}

    mistyped = ash.dry_weights.get()
    records.correct(mistyped, {"dry_weight_kg": 70}, nephrologist, "Mistyped", records.fingerprint(mistyped))
    runner.drain(arguments__topic="summaries")
    assert pages.due_for_round() == set()


def test_the_table_and_the_plot_take_the_same_bcm_weight(unit, pages):
    ash = person(unit, "Ash", dry=70)
    finished(ash, at(2), pre_weight_kg=73)
    ash.bcm.create(measured_at=at(2, 7, 10), oh_l=2.5)
    # The weight from before dialysis, copied into the measurement after it.
    ash.bcm.create(measured_at=at(2, 11, 30), oh_l=0, weight_kg=73)
    catch_up(ash)

    tab = pages.client.get(f"/patients/{ash.pk}/fluid/")
    plotted = next(line for line in tab.context["time_axis"].series if line.name == "BCM weight − OH")
    assert plotted.y == [Summary.objects.get().normal_weight_kg] == [70.5]
    assert "BCM weight − OH 70.5 kg 12 Jan 2026" in pages.fluid_tab(ash)
