"""Flags by age, schedule and the unit's own limits."""

from datetime import date

import pytest
from django.urls import reverse

from clinic.care.concerns.critical_labs import critical_labs
from clinic.care.lab_results import LabTest, Result
from clinic.models import AuditEntry, Unit
from tests.clinic.care.pages import Pages
from tests.clinic.ward_records import at, finished, lab, opened, person, summarise, text
from tests.clinic.ward_records import set_clock as set_clock
from tests.clinic.web.filling import form_on


@pytest.fixture
def pages(client_of, nephrologist):
    return Pages(client_of(nephrologist))


@pytest.mark.parametrize(
    ("test", "value", "age", "said"),
    [
        ("phosphate", 5.8, 40, "High"),
        ("phosphate", 5.8, 13, "High"),
        ("phosphate", 5.8, 12, ""),
        ("phosphate", 3.8, 1, "Low"),
        ("phosphate", 7, 0, "no range for this age"),
        ("hemoglobin", 9.7, 1, ""),
        ("hemoglobin", 9.7, 2, "Low"),
        ("calcium", 8.6, 17, "Low"),
        ("calcium", 8.6, 18, ""),
        ("pth", 900, 8, "no range for this age"),
        ("creatinine", 9, 8, ""),
        ("potassium", 2.9, 8, "Critically low"),
        ("potassium", 3, 40, "Low"),
        ("hemoglobin", 6.9, 40, "Critically low"),
        ("ktv", 1.1, 8, "Low"),
    ],
)
def test_a_result_is_judged_by_the_range_for_its_age(test, value, age, said):
    result = Result(LabTest(test, Unit()), date(2026, 1, 1), age, value)
    assert (result.flag_in_words or result.why_unjudged) == said


def test_an_old_result_keeps_the_range_of_its_own_day(unit, pages):
    teenager = person(unit, "Fir", born=date(2013, 1, 1))
    lab(teenager, "phosphate", 5.8, at(30))
    lab(teenager, "phosphate", 5.9, at(2))
    lab(teenager, "pth", 900, at(2))

    sheet = text(pages.client.get(f"/patients/{teenager.pk}/labs/"))
    assert "High 5.9" in sheet
    assert "High 5.8" not in sheet
    assert "no range for this age 900" in sheet


@pytest.mark.parametrize(
    ("weeks", "minutes", "test", "is_judged"),
    [
        ([3, 3, 3, 3], 240, "ktv", True),
        ([2, 2, 3, 3], 240, "ktv", True),
        ([2, 0, 0, 1], 240, "ktv", True),
        ([2, 2, 2, 2], 240, "ktv", False),
        ([5, 5, 5, 3], 150, "ktv", False),
        ([5, 5, 5, 5], 150, "urr", False),
        ([3, 3, 3, 3], 299, "urr", True),
        ([3, 3, 3, 3], 300, "urr", False),
        ([3, 3, 3, 3], 480, "ktv", True),
    ],
)
def test_a_dose_is_judged_only_on_a_schedule_that_its_limit_holds_for(
    unit, pages, weeks, minutes, test, is_judged
):
    ash = person(unit, "Ash")
    for week, sessions in enumerate(weeks):
        for day in range(sessions):
            finished(ash, at(2 + 7 * week + day), planned_minutes=minutes)
    lab(ash, test, {"ktv": 0.9, "urr": 55}[test], at(2))
    summarise(ash)

    assert ("Dose below the minimum" in pages.attention(ash)) == is_judged
    assert ("Low" in pages.unit_list()["Ash"]["dose"]) == is_judged
    assert pages.trends().get("Dose below the minimum") == ((1, 1) if is_judged else None)
    assert ("no limit for" in text(pages.client.get(f"/patients/{ash.pk}/labs/"))) != is_judged


def test_a_critical_result_shows_at_once_and_until_it_is_repeated(unit, pages):
    ash = person(unit, "Ash")
    session = opened(ash, at(0))
    lab(ash, "sodium", 121, at(3))
    lab(ash, "sodium", None, at(2), original_text="haemolysed")
    lab(ash, "sodium", 136, at(1), timing="post")
    lab(ash, "potassium", 2.8, at(1), timing="post")

    said = {"Sodium critically low 121 mmol/L on 11 Jan 2026"}
    assert pages.critical_today()["Ash"] == pages.critical_on_chart(session) == said

    lab(ash, "sodium", 131, at(0))
    assert critical_labs([ash], unit) == {}


def test_a_child_has_an_overload_limit_of_their_own(unit, pages):
    Unit.objects.update(overload_percent=20, child_overload_percent=10)
    unit.refresh_from_db()
    child, adult = person(unit, "Fir", born=date(2018, 1, 1)), person(unit, "Ash")
    for patient in (child, adult):
        patient.bcm.create(measured_at=at(2), oh_l=1.2, ecw_l=10)
    summarise(child)

    assert ("Overload" in pages.attention(child), "Overload" in pages.attention(adult)) == (True, False)
    assert pages.trends()["Overloaded"] == (1, 2)


class TestTheUnitsOwnLimits:
    @pytest.fixture
    def form(self, unit, pages):
        Unit.objects.update(lab_units="si")
        return lambda: form_on(pages.client.get(reverse("unit-settings", args=[unit.pk])))

    def test_they_are_typed_in_its_lab_units(self, unit, pages, form):
        child = person(unit, "Fir", born=date(2018, 1, 1))
        lab(child, "albumin", 3.3)
        lab(child, "hemoglobin", 12.8)
        assert set(pages.attention(child)) == {"Haemoglobin high"}

        # Going back to the other units in the same breath must not change what the figures meant.
        form().send(child_albumin_low="34", child_hemoglobin_high="", lab_units="conventional")

        unit.refresh_from_db()
        assert unit.lab_limits == {"child_albumin_low": 3.4, "child_hemoglobin_high": None}
        assert set(pages.attention(child)) == {"Albumin low"}
        assert AuditEntry.objects.filter(subject__contains="child_albumin_low None to 34").exists()

        other = Unit.objects.create(name="Other", time_zone="UTC")
        assert Result(LabTest("albumin", other), unit.today(), 8, 3.3).flag == ""

    @pytest.mark.parametrize(
        "typed", [{"critical_hemoglobin_low": "7"}, {"adult_phosphate_low": "3"}, {"adult_sodium_low": "low"}]
    )
    def test_a_slip_is_refused_in_plain_sight(self, form, typed):
        page = form().send(**typed)
        assert "<details open>" in page.text.replace(" >", ">")
        assert Unit.objects.get().lab_limits == {}
