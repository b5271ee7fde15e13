import csv
import io
import json
from datetime import UTC, date, datetime

import polars as pl
import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from clinic import records
from clinic.accounts.actors import SYSTEM
from clinic.models import AuditEntry, FollowUp
from clinic.worker import runner
from tests.mortality_unit import COHORT, store_cohort, store_model, trained

EXPLORER = reverse("explorer")


def sheet(client, table, **filters):
    response = client.get(reverse("explorer-download", args=[table]), filters)
    return list(csv.DictReader(io.StringIO(response.getvalue().decode("utf-8-sig"))))


def patients_in(client, **filters):
    return sum(int(row["Patients"]) for row in sheet(client, "summary", **filters))


def test_only_nephrologists_may_explore_or_download(client_of, nurse, admin, unit):
    store_model(unit)
    for url in (EXPLORER, reverse("explorer-download", args=["curves"])):
        assert [client_of(user).get(url).status_code for user in (nurse, admin)] == [403, 403]


def test_with_no_records_it_says_what_to_do(client_of, nephrologist):
    assert "No survival curves yet" in client_of(nephrologist).get(EXPLORER).text


def store(unit, kind, rows):
    records.store(records.check(kind, pl.DataFrame(rows), SYSTEM, unit))
    runner.drain(arguments__topic="mortality")


def test_curves_follow_the_records_with_no_model(client_of, nephrologist, unit):
    def deaths(**filters):
        return {row["Group"]: int(row["Deaths"]) for row in sheet(client, "summary", **filters)}

    client, ids = client_of(nephrologist), ["A", "B", "C"]
    dates = {"birth_date": date(1950, 1, 1), "admitted_date": date(2020, 1, 1)}
    store(unit, "patients", {"patient_id": ids, "diabetes": [True, False, None], **dates})
    store(unit, "outcomes", {"patient_id": ids, "date": date(2021, 1, 1), "outcome": "last_contact"})
    assert deaths() == {"All patients": 0}

    store(unit, "outcomes", {"patient_id": ["A"], "date": date(2022, 1, 1), "outcome": "death"})
    assert deaths(by="diabetes") == {"No diabetes": 0, "Diabetes": 1}
    assert "Left out: 1 patient with this factor" in client.get(EXPLORER, {"by": "diabetes"}).text
    assert client.get(EXPLORER, {"by": "risk_group"}).context["filters"].errors.keys() == {"by"}


def test_transplants_are_not_counted_as_patients_who_might_still_die(client_of, nephrologist, unit):
    client, ids = client_of(nephrologist), ["A", "B", "C", "D"]
    dates = {"birth_date": date(1950, 1, 1), "admitted_date": date(2020, 1, 1)}
    store(unit, "patients", {"patient_id": ids, **dates})
    endings = {
        "date": [date(2020, 3, 1), date(2020, 4, 1), date(2020, 9, 1), date(2023, 1, 1)],
        "outcome": ["transplant", "transplant", "death", "last_contact"],
    }
    store(unit, "outcomes", {"patient_id": ids, **endings})

    [survival], [risk] = sheet(client, "summary"), sheet(client, "risk")
    assert survival["1-year survival"].startswith("50%")
    assert (risk["1-year risk"][:3], risk["Transplants"]) == ("25%", "2")

    page = client.get(EXPLORER)
    assert "curves=incidence" in page.text
    assert "Risk of death" in [block.title for block in page.context["blocks"]]

    [series] = client.get(EXPLORER, {"curves": "incidence"}).context["blocks"][0].series
    assert series.y[-1] == pytest.approx(0.25)


def test_a_model_that_ranks_nobody_draws_no_risk_groups(client_of, nephrologist, unit):
    store_model(unit, approve=False).risk_groups.all().delete()
    page = client_of(nephrologist).get(EXPLORER)
    assert list(page.context["found"].groups.curves) == ["All patients"]


def test_those_who_left_before_the_labs_begin_count_until_others_enter_by_them(client_of, nephrologist, unit):
    client, past, present = client_of(nephrologist), [f"P{n}" for n in range(10)], ["A", "B"]
    dates = {"birth_date": date(1950, 1, 1), "admitted_date": date(2018, 1, 1)}
    store(unit, "patients", {"patient_id": past + present, **dates})
    store(unit, "outcomes", {"patient_id": past, "date": date(2020, 1, 1), "outcome": "death"})
    store(unit, "outcomes", {"patient_id": present, "date": date(2025, 1, 1), "outcome": "last_contact"})
    assert patients_in(client) == 12

    albumin = {"sampled_at": datetime(2024, 1, 1, tzinfo=UTC), "test": "albumin", "value": 4.0}
    store(unit, "labs", {"patient_id": present, **albumin})
    assert patients_in(client) == 2
    assert "Left out: 10 who left before" in client.get(EXPLORER).text


def test_a_risk_group_is_not_applied_to_the_time_before_it_was_set(client_of, nephrologist, unit):
    store_model(unit)
    FollowUp.objects.filter(patient__identifier="C0").update(entered=date(2008, 1, 1))
    client = client_of(nephrologist)
    assert (patients_in(client), patients_in(client, by="everyone")) == (COHORT - 1, COHORT)


def test_a_report_holds_no_patients_rows(unit):
    report = store_model(unit).report
    assert "C399" not in json.dumps([report.sections, report.details])


def test_a_candidate_is_marked_as_not_approved(client_of, nephrologist, unit):
    store_model(unit, approve=False)
    assert "(not yet approved)" in client_of(nephrologist).get(EXPLORER).text


def test_it_counts_only_the_users_units(client_of, nephrologist, unit, other_unit):
    store_model(unit, other_unit)
    client = client_of(nephrologist)
    assert patients_in(client) == COHORT / 2
    assert client.get(EXPLORER, {"unit": other_unit.pk}).context["filters"].errors.keys() == {"unit"}
    assert (
        client.get(reverse("explorer-download", args=["summary"]), {"unit": other_unit.pk}).status_code == 404
    )
    nephrologist.units.add(other_unit)
    assert (patients_in(client), patients_in(client, unit=other_unit.pk)) == (COHORT, COHORT / 2)


def test_risk_groups_are_the_reports_out_of_fold_ones(client_of, nephrologist, unit):
    version = store_model(unit)
    found = client_of(nephrologist).get(EXPLORER).context["found"]
    assert found.groups.verdict == version.report.block("risk_groups")["note"]
    assert found.groups.p > found.groups.test.p


def test_a_factors_curves_download_step_by_step(client_of, nephrologist, unit):
    store_model(unit)
    steps = [
        row for row in sheet(client_of(nephrologist), "curves", by="diabetes") if row["group"] == "Diabetes"
    ]
    died = trained().examples.filter(diabetes=1)["died"]
    assert int(steps[0]["at_risk"]) == len(died)
    assert float(steps[-1]["survival"]) == pytest.approx(1 - died.mean())
    assert AuditEntry.objects.filter(action="export", user=nephrologist).count() == 1


@pytest.mark.parametrize(
    ("filters", "shown"),
    [
        ({"start": "2009-01-01", "end": "2009-01-01", "by": "age"}, "Log-rank"),
        ({"start": "2009-01-02"}, "No patients match"),
        ({"end": "2008-12-31"}, "No patients match"),
        ({"start": "2010-01-01", "end": "2009-01-01"}, "The period ends before it begins."),
        ({"start": "soon"}, "Enter a valid date."),
        ({"by": "<b>x</b>"}, "&lt;b&gt;x&lt;/b&gt; is not one of the available choices"),
    ],
)
def test_filters(client_of, nephrologist, unit, filters, shown):
    store_cohort(unit)
    assert shown in client_of(nephrologist).get(EXPLORER, filters).text


def test_it_never_reads_sessions_or_labs(client_of, nephrologist, unit):
    store_model(unit)
    client = client_of(nephrologist)
    with CaptureQueriesContext(connection) as queries:
        assert "Log-rank" in client.get(EXPLORER, {"by": "albumin"}).text
    assert not [q for q in queries if "clinic_session" in q["sql"] or "clinic_labresult" in q["sql"]]
