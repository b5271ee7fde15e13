from datetime import timedelta

import pytest

from clinic.jobs import staleness
from clinic.models import AuditEntry, Patient, Summary, Unit
from clinic.worker import runner
from tests.clinic.ward_records import NOW, lab, person, rows, summarise, thrice_weekly
from tests.clinic.ward_records import set_clock as set_clock
from tests.clinic.web.filling import opened


@pytest.fixture
def reviewed(unit, other_unit):
    for name, lows, albumin in (("Ash", 1, 3.9), ("Birch", 5, None), ("Cedar", 0, 2.8), ("Elm", 2, 10 / 3)):
        patient = thrice_weekly(person(unit, name), [85] * lows)
        if albumin:
            lab(patient, "albumin", albumin)
    summarise(patient)
    summarise(thrice_weekly(person(other_unit, "Harbour"), [60] * 12))
    person(unit, "Dogwood")


@pytest.fixture
def save(unit, client_of, nephrologist):
    def saved(user=nephrologist, **changes):
        address = f"/unit/{unit.pk}/settings/"
        return client_of(user).post(address, opened(client_of(nephrologist), address).values | changes)

    return saved


def test_the_review_sorts_either_way_with_the_unrecorded_last(reviewed, client_of, nurse):
    orders = {"": "ABCDE", "-name": "EDCBA", "albumin": "CEABD", "-albumin": "AECBD", "-nadir_share": "BEACD"}
    for sort, initials in (orders | {"birth_date": "ABCDE"}).items():
        assert "".join(name[0] for name in rows(client_of(nurse).get("/unit/", {"sort": sort}))) == initials


def test_the_review_dates_and_flags_its_figures(reviewed, client_of, nurse):
    listed = rows(client_of(nurse).get("/unit/"))
    assert "Frequent 5 of 12 to 12 Jan" in listed["Birch"]
    assert "Low 2.8 9 Jan" in listed["Cedar"]
    assert listed["Dogwood"] == "Dogwood ID-Dogwood not recorded"


def test_trends_count_this_unit_and_draw_only_whole_months(reviewed, client_of, nurse):
    response = client_of(nurse).get("/unit/trends/")
    assert rows(response)["Jan"] == "Jan 2026 40% (8 of 20) 40% (8 of 20) 0% (0 of 20)"
    assert [chart and chart.series[0].x for _, chart in response.context["trends"]] == [
        ["Dec 2025"],
        None,
    ] * 2


def test_a_new_threshold_is_audited_and_the_past_is_counted_again(reviewed, save):
    assert save(nadir_limit="84,5").status_code == 302
    runner.drain(arguments__topic="summaries")
    assert Summary.objects.get(patient__family_name="Birch").nadir_sessions == 0
    assert AuditEntry.objects.latest("pk").subject.endswith(": nadir_limit 90.0 to 84.5")


@pytest.mark.parametrize(
    "change",
    [
        {"uf_rate_warning": "9"},
        {"overload_percent": "150"},
        {"ktv_minimum": "nan"},
        {"evening_from": "09:00"},
    ],
)
def test_senseless_settings_are_refused_whole(save, change):
    assert list(save(lab_units="si", **change).context["form"].errors) == list(change)
    assert Unit.objects.get().lab_units == "conventional"


def test_only_the_units_nephrologists_change_its_settings(save, nurse, outsider):
    assert [save(user, lab_units="si").status_code for user in (nurse, outsider)] == [403, 404]
    assert not Unit.objects.filter(lab_units="si").exists()


def test_the_reviews_totals_are_its_flags_and_filter_it(reviewed, unit, client_of, nurse, set_clock):
    lab(thrice_weekly(person(unit, "Fir"), hour=16), "albumin", 2.9)

    def listed(**filters):
        response = client_of(nurse).get("/unit/", filters)
        totals = {figure: total for figure, _, total in response.context["totals"] if total}
        return [row.patient.name for row in response.context["rows"]], totals

    def refresh():
        staleness.mark([staleness.SUMMARIES], Patient.objects.values_list("pk", flat=True))
        runner.drain(arguments__topic=staleness.SUMMARIES)

    refresh()
    everyone = rows(client_of(nurse).get("/unit/"))
    low = [name for name, row in everyone.items() if " Low " in row]
    assert listed(flagged="albumin") == (low, {"hypotension": 1, "albumin": 3})
    assert listed(flagged="hypotension")[0] == ["Birch"]
    assert listed(shift="e") == (["Fir"], {"albumin": 1})
    assert listed(shift="m", flagged="albumin", sort="-albumin")[0] == ["Elm", "Cedar"]
    assert listed(shift="x", flagged="x")[0] == list(everyone)

    set_clock(NOW + timedelta(days=40))
    refresh()
    assert listed()[1] == {"albumin": 3}
