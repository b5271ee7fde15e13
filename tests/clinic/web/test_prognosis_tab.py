import re
from datetime import timedelta

from django.urls import reverse
from django.utils import timezone
from django.utils.html import strip_tags

from clinic.models import AuditEntry, LabResult, Outcome
from tests.mortality_unit import add_panel, score, store_model


def tab(client, patient):
    return client.get(reverse("patient-prognosis", args=[patient.pk]))


def words(response):
    return " ".join(strip_tags(response.text).split())


def test_only_the_units_nephrologists_see_it(client_of, patient, nurse, admin, outsider, nephrologist):
    statuses = [tab(client_of(user), patient).status_code for user in (nurse, admin, outsider, nephrologist)]
    assert statuses == [403, 403, 404, 200]
    assert AuditEntry.objects.get(subject="Prognosis").user == nephrologist


def test_day_one_shows_the_published_count_and_no_risk(client_of, nephrologist, patient):
    add_panel(patient, days_ago=10)
    score(patient)
    page = words(tab(client_of(nephrologist), patient))
    assert "No prediction. No mortality model is approved." in page
    assert "Published risk factors: 6 of 8, with 2 missing" in page
    assert "not validated locally" in page
    assert "Cardiothoracic ratio 0.5 or over not recorded missing" in page
    assert "may or may not be in that group" in page


def test_a_risk_comes_with_its_group_drivers_and_the_age_of_each_input(client_of, nephrologist, patient):
    store_model(patient.unit)
    add_panel(patient, days_ago=10)
    score(patient)
    page = words(tab(client_of(nephrologist), patient))
    risk = patient.predictions.get().values["risk_2y"]
    assert f"2-year risk of death {risk['value']:.0%} {risk['low']:.0%} to {risk['high']:.0%}" in page
    assert "Higher risk" in page
    assert "10 days before" in page
    assert "Cardiothoracic ratio not recorded" in page
    assert "last estimate" not in page
    assert "Albumin 3.2 g/dL" in words(client_of(nephrologist).get(reverse("high-risk")))


def test_a_dangerous_result_is_flagged_and_never_reads_as_lower_risk(client_of, nephrologist, patient):
    store_model(patient.unit)
    add_panel(patient, days_ago=10)

    def page_with(test, value):
        LabResult.objects.filter(test=test).update(value=value)
        score(patient)
        return words(tab(client_of(nephrologist), patient))

    no_credit = r"Haemoglobin 12.3 g/dL [^×]* g/dL outside the usual range: no extra credit"
    assert re.search(no_credit, page_with("hemoglobin", 12.3))
    assert "Potassium 7.5 mmol/L is far above the usual range" in page_with("potassium", 7.5)


def test_earlier_estimates_are_plotted_one_a_day(client_of, nephrologist, patient):
    store_model(patient.unit)
    add_panel(patient, days_ago=10)
    score(patient)
    patient.predictions.update(at=timezone.now() - timedelta(days=5))
    score(patient)
    score(patient)
    (series,) = tab(client_of(nephrologist), patient).context["trend"].series
    assert series.x == [patient.unit.today() - timedelta(days=5), patient.unit.today()]


def test_labs_and_cuts_read_in_the_units_own_lab_units(client_of, nephrologist, patient):
    patient.unit.lab_units = "si"
    patient.unit.save()
    add_panel(patient, days_ago=10)
    score(patient)
    assert "Albumin under 38.7 g/L 32 g/L" in words(tab(client_of(nephrologist), patient))


def test_stale_labs_give_a_reason_and_no_number(client_of, nephrologist, patient):
    store_model(patient.unit)
    add_panel(patient, days_ago=150)
    score(patient)
    page = words(tab(client_of(nephrologist), patient))
    assert "No prediction. These results are too old to use: Haemoglobin" in page
    assert "1-year risk" not in page


def test_a_former_patient_shows_the_last_estimate_under_care(client_of, nephrologist, patient):
    store_model(patient.unit)
    add_panel(patient, days_ago=700)
    Outcome.objects.create(patient=patient, date=timezone.localdate() - timedelta(days=500), outcome="death")
    score(patient)
    page = words(tab(client_of(nephrologist), patient))
    panel_day = patient.unit.today() - timedelta(days=700)
    assert f"last estimate made while under care. It is for {panel_day.day} {panel_day:%b %Y}" in page
    assert "1-year risk of death" in page
