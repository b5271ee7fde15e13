import io
from datetime import date

import pytest
from django.core.management import call_command

from clinic import records
from clinic.accounts import tokens
from clinic.accounts.actors import SYSTEM
from clinic.models import AuditEntry, Patient, PatientMerge
from tests.clinic.ward_records import rows
from tests.clinic.web.filling import confirm, form_on, opened, questions_on
from tests.clinic.writing import add, at


@pytest.fixture
def double(patient):
    double = Patient.objects.create(identifier="OLD-7", unit=patient.unit, birth_date=patient.birth_date)
    add("labs", patient_id="OLD-7", sampled_at=at(), test="potassium", value=5.5)
    return double


@pytest.fixture
def merged(patient, double):
    return records.merge(double, patient, SYSTEM, "Registered twice").record


def test_the_preview_shows_collisions_and_a_different_birth_date_is_asked_about(
    patient, double, nephrologist, client_of
):
    client, page = client_of(nephrologist), f"/patients/{patient.pk}/merge/"
    assert f"?other={double.pk}" in client.get(page).text

    add("labs", sampled_at=at(), test="potassium", value=4.1)
    add("labs", patient_id="OLD-7", sampled_at=at(), test="sodium", value=140)
    records.correct(double, {"birth_date": date(1965, 3, 14)}, SYSTEM, "From the card")
    preview = client.get(f"{page}?other={double.pk}")
    assert preview.context["tallies"] == [("Lab results", 1, 0, 0, 1)]
    assert rows(preview)["Lab"].endswith("Potassium (mmol/L) 4.1 5.5")

    asked = form_on(preview).send(why="Registered twice")
    assert "dates of birth differ" in questions_on(asked)
    assert Patient.objects.count() == 2
    assert confirm(asked).status_code == 302
    assert confirm(asked).status_code == 302
    assert (Patient.objects.get(), patient.labs.count()) == (patient, 2)

    history = client.get(f"/patients/{patient.pk}/history/").text
    assert all(kept in history for kept in ("OLD-7", "5.5 mmol/L", "14 Mar 1965"))

    assert opened(client, f"{page}undo/").send().url == f"/patients/{double.pk}/"
    assert (PatientMerge.objects.count(), double.labs.count()) == (0, 2)


def test_another_units_patient_cannot_be_previewed(patient, double, nephrologist, other_unit, client_of):
    Patient.objects.filter(pk=double.pk).update(unit=other_unit)
    client, page = client_of(nephrologist), f"/patients/{patient.pk}/merge/"
    assert "?other=" not in client.get(page, {"q": "OLD-7"}).text
    for other in (double.pk, patient.pk, "x", "9" * 30):
        assert client.get(page, {"other": other}).status_code == 404


def test_old_addresses_lead_to_the_survivor_and_an_open_form_saves_nothing(
    patient, double, nurse, outsider, client_of
):
    client = client_of(nurse)
    form = opened(client, f"/patients/{double.pk}/fluid/bcm/new/")
    records.merge(double, patient, SYSTEM, "Registered twice")

    assert client.get(f"/patients/{double.pk}/labs/?page=1").url == f"/patients/{patient.pk}/labs/?page=1"
    assert b"P1," in client.get(f"/patients/{double.pk}/exports/labs.csv", follow=True).getvalue()
    assert client_of(outsider).get(f"/patients/{double.pk}/labs/").status_code == 404
    assert "2.75" in form.send(oh_l="2.75").text
    assert not patient.bcm.exists()


def test_search_and_commands_know_a_retired_id(merged, nurse, outsider, client_of):
    assert "Test-Alder" in client_of(nurse).get("/patients/", {"q": "old-7"}).text
    assert "Test-Alder" not in client_of(outsider).get("/patients/", {"q": "old-7"}).text

    output = io.StringIO()
    call_command("export_data", "labs", "--patient", "OLD-7", stdout=output)
    assert output.getvalue().splitlines()[1].startswith("P1,")


def test_the_api_and_the_feed_know_a_retired_id(merged, patient, nurse, client):
    def call(method, path, secret, **body):
        headers = {"Authorization": f"Bearer {secret}"}
        return getattr(client, method)(
            f"/api/v1/{path}", body, content_type="application/json", headers=headers
        )

    personal, device = (
        tokens.issue_personal(SYSTEM, nurse, "S", "write"),
        tokens.issue_for_device(SYSTEM, patient.unit, "B"),
    )
    for listed in ("labs/", "patients/"):
        assert [
            row["patient_id"] for row in call("get", listed, personal, patient_id="OLD-7").json()["results"]
        ] == ["P1"]
    assert call("get", f"patients/{merged.retired_pk}/", personal).json()["patient_id"] == "P1"

    when = {"patient_id": "OLD-7", "measured_at": at().isoformat()}
    assert call("post", "bcm/", personal, **when, oh_l=2).json()["record"]["patient_id"] == "P1"
    call("post", "readings/", device, **when, sbp=120)
    assert patient.readings.get().sbp == 120


def test_who_viewed_either_id_is_found_under_both(patient, double, nurse, nephrologist, admin, client_of):
    def viewers(identifier):
        page = client_of(admin).get("/audit/", {"patient": identifier, "action": "view"})
        return {name for name in ("nurse", "nephrologist") if name in rows(page)}

    client_of(nurse).get(f"/patients/{double.pk}/labs/")
    made = records.merge(double, patient, SYSTEM, "Registered twice").record
    client_of(nephrologist).get(f"/patients/{patient.pk}/labs/")
    assert viewers("P1") == viewers("OLD-7") == {"nurse", "nephrologist"}

    records.undo_merge(made, SYSTEM)
    assert (viewers("P1"), viewers("OLD-7")) == ({"nephrologist"}, {"nurse", "nephrologist"})
    assert AuditEntry.objects.filter(subject="Patients: merge undone").count() == 1
