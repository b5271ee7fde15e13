"""A ward with an approved live model, for the tests of the feed, alerts and the board."""

from datetime import timedelta

from django.test import Client
from django.utils import timezone

from clinic.accounts import tokens
from clinic.accounts.actors import SYSTEM
from clinic.modelling import approval, training
from clinic.modelling.requests import TrainingRequest
from clinic.models import Session, Stale
from clinic.worker import runner
from tests.predictors import live_unit


def approve_model(method="xgboost"):
    request, trained = TrainingRequest("idh-live"), live_unit.trained(method)
    version = training.save(request, trained, training.model_file(request, trained))
    approval.approve(version, SYSTEM, "For the tests")
    return version


def minutes_ago(minutes):
    return timezone.now().replace(microsecond=0) - timedelta(minutes=minutes)


def open_session(patient, minutes=100, **values):
    return Session.objects.create(
        patient=patient, started_at=minutes_ago(minutes), **{"pre_sbp": 150} | values
    )


def device(unit):
    """A function that posts readings under a new device token."""
    client = Client(headers={"Authorization": f"Bearer {tokens.issue_for_device(SYSTEM, unit, 'Gateway')}"})
    return lambda body: client.post("/api/v1/readings/", body, content_type="application/json")


def reading(minutes, patient_id="P1", **values):
    return {"patient_id": patient_id, "measured_at": minutes_ago(minutes).isoformat(), **values}


def score():
    runner.drain(arguments__topic="idh-live")
    assert not Stale.objects.filter(topic="idh-live").exists()
