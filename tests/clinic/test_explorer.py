import csv
import io

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from clinic.models import AuditEntry
from tests.mortality_unit import COHORT, store_model, trained

EXPLORER = reverse("explorer")


def sheet(client, table, **filters):
    response = client.get(reverse("explorer-download", args=[table]), filters)
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))


def patients_in(client, **filters):
    return sum(int(row["Patients"]) for row in sheet(client, "summary", **filters))


def test_only_nephrologists_may_explore_or_download(client_of, nurse, admin, unit):
    store_model(unit)
    for url in (EXPLORER, reverse("explorer-download", args=["curves"])):
        assert [client_of(user).get(url).status_code for user in (nurse, admin)] == [403, 403]


def test_with_no_model_it_says_what_to_do(client_of, nephrologist):
    assert "needs 30 recorded deaths" in client_of(nephrologist).get(EXPLORER).text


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
        ({"start": "2009-01-01", "end": "2009-01-01"}, "Log-rank"),
        ({"start": "2009-01-02"}, "No patients match"),
        ({"end": "2008-12-31"}, "No patients match"),
        ({"start": "2010-01-01", "end": "2009-01-01"}, "The period ends before it begins."),
        ({"start": "soon"}, "Enter a valid date."),
        ({"by": "<b>x</b>"}, "&lt;b&gt;x&lt;/b&gt; is not one of the available choices"),
    ],
)
def test_filters(client_of, nephrologist, unit, filters, shown):
    store_model(unit)
    assert shown in client_of(nephrologist).get(EXPLORER, filters).text


def test_it_never_reads_sessions_or_labs(client_of, nephrologist, unit):
    store_model(unit)
    client = client_of(nephrologist)
    with CaptureQueriesContext(connection) as queries:
        assert "Log-rank" in client.get(EXPLORER, {"by": "albumin"}).text
    assert not [q for q in queries if "clinic_session" in q["sql"] or "clinic_labresult" in q["sql"]]
