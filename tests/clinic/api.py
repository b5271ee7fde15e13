"""What the tests of the REST API share."""

from rest_framework.test import APIClient

from clinic import tokens
from clinic.models import ModelReport, ModelVersion, Prediction

SAMPLES = {
    "sessions": {"started_at": "2026-03-02T07:30:00Z", "pre_weight_kg": 72.4, "dialyser": "FX80"},
    "labs": {"sampled_at": "2026-03-02T07:25:00Z", "test": "albumin", "value": 3.8, "unit": "g/dL"},
    "bcm": {"measured_at": "2026-03-02T07:00:00Z", "oh_l": 1.9, "spectrum": {"z_50_khz": 512.5}},
    "dry_weights": {"set_on": "2026-03-01", "dry_weight_kg": 70.0, "reason": "Ankle swelling"},
    "outcomes": {"date": "2026-03-03", "outcome": "last_contact"},
}


def holding(secret):
    client = APIClient(headers={"Authorization": f"Bearer {secret}"})
    client.default_format = "json"
    return client


def api_of(user, scope="write"):
    return holding(tokens.issue_personal(user, user, "Test script", scope))


def add_model(family, patient=None, status="candidate"):
    """A version as the tables hold it, with no model behind it."""
    version = ModelVersion.objects.create(
        family=family, patient=patient, status=status, method="linear", method_label="Linear",
        summary="A summary.", beats_baseline=True, held_out={"rmse": 0.5}, baseline={"rmse": 0.7}, seconds=1,
    )  # fmt: skip
    ModelReport.objects.create(version=version, sections=[], details={})
    return version


def add_prediction(patient, family, **fields):
    return Prediction.objects.create(patient=patient, family=family, at="2026-03-02T08:00Z", **fields)
