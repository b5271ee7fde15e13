import pytest
from django.core.cache import cache
from django.test import Client

from clinic.accounts import tokens
from clinic.accounts.actors import SYSTEM
from clinic.api.permissions import RateLimit
from clinic.jobs import staleness
from clinic.modelling.requests import TrainingRequest
from clinic.models import Job
from tests.clinic.api.client import add_model, add_prediction, api_of, holding


def listed(api, endpoint, field, **filters):
    return [row[field] for row in api.get(f"/api/v1/{endpoint}/", filters).json()["results"]]


def test_staff_see_nothing_of_mortality(nurse, nephrologist, patient):
    made = {
        "models": [add_model(family) for family in ("idh-pre", "mortality")],
        "predictions": [add_prediction(patient, family) for family in ("idh-pre", "mortality")],
        "jobs": [TrainingRequest(family).queue() for family in ("idh-pre", "mortality")],
    }
    staff, doctor = api_of(nurse), api_of(nephrologist)
    for endpoint, (hypotension, mortality) in made.items():
        assert listed(doctor, endpoint, "id") == [hypotension.pk, mortality.pk]
        assert listed(staff, endpoint, "id") == [hypotension.pk]
        assert staff.get(f"/api/v1/{endpoint}/{mortality.pk}/").status_code == 404
    assert listed(staff, "predictions", "id", family="mortality") == []


def test_staff_see_the_refreshes_of_other_families(nurse):
    for topic in ("hydration", "mortality"):
        staleness.queue_refresh(topic)
    assert listed(api_of(nurse), "jobs", "title") == ["Refresh hydration"]


def test_only_current_predictions_are_listed_unless_asked(nurse, patient):
    old, new = add_prediction(patient, "idh-pre", is_current=False), add_prediction(patient, "idh-pre")
    assert listed(api_of(nurse), "predictions", "id") == [new.pk]
    assert listed(api_of(nurse), "predictions", "id", current="false") == [old.pk]


def test_a_nephrologist_queues_training(nephrologist, patient):
    api = api_of(nephrologist)
    response = api.post("/api/v1/models/", {"family": "hydration", "patient_id": "P1"})
    job = Job.objects.get(pk=response.json()["id"])
    assert (response.status_code, job.patient, job.author) == (202, patient, nephrologist)
    assert "all patients" in api.post("/api/v1/models/", {"family": "mortality", "patient_id": "P1"}).text
    assert "The methods are" in api.post("/api/v1/models/", {"family": "mortality", "method": "magic"}).text


def test_a_nephrologist_approves_and_withdraws(nephrologist):
    api, version = api_of(nephrologist), add_model("idh-pre")
    url = f"/api/v1/models/{version.pk}"
    assert "cannot be withdrawn" in api.post(f"{url}/withdraw/").json()["detail"]
    approved = api.post(f"{url}/approve/").json()
    assert (approved["status"], approved["decided_by"]) == ("approved", "nephrologist")
    assert api.post(f"{url}/withdraw/").json()["status"] == "withdrawn"


def test_a_runaway_token_is_slowed_and_the_others_are_not(nurse, unit, monkeypatch):
    monkeypatch.setattr(RateLimit, "THROTTLE_RATES", {"person": "3/min", "device": "5/min"})
    cache.clear()
    runaway, device = api_of(nurse), holding(tokens.issue_for_device(SYSTEM, unit, "Machines"))
    responses = [runaway.get("/api/v1/jobs/") for _ in range(4)]

    assert [response.status_code for response in responses] == [200, 200, 200, 429]
    assert 0 < int(responses[-1]["Retry-After"]) <= 60
    assert api_of(nurse).get("/api/v1/jobs/").status_code == 200
    assert [device.post("/api/v1/readings/", []).status_code for _ in range(6)] == [200] * 5 + [429]


@pytest.mark.parametrize("header", ["Bearer euv_unknown", "Bearer", "Bearer two words", "Basic bnVyc2U6eA=="])
def test_a_bad_token_is_refused(db, client, header):
    assert client.get("/api/v1/jobs/", headers={"Authorization": header}).status_code == 401


def test_a_browser_cannot_write_without_its_csrf_token(nephrologist):
    browser = Client(enforce_csrf_checks=True)
    browser.force_login(nephrologist)
    response = browser.post("/api/v1/models/", {"family": "mortality"}, content_type="application/json")
    assert "CSRF" in response.json()["detail"]
