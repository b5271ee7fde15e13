"""A past session's risk at every minute, by the approved model."""

from typing import Any

import msgspec
import polars as pl
from django.utils import timezone

from clinic.jobs import queue, upload_turns
from clinic.modelling import predicting
from clinic.modelling.alerts import FAMILY
from clinic.modelling.curve_requests import fingerprint_of
from clinic.modelling.families import HOOKS
from clinic.models import ModelVersion, Patient, RiskCurve, Session
from clinic.models.alerts import RiskPoint
from clinic.refusal import Refusal
from predictors.catalogue import FAMILIES
from predictors.reporting.details import IdhLiveDetails
from predictors.reporting.estimate import Estimate
from predictors.reporting.json_values import as_json


def handle(attempt: queue.Attempt) -> queue.Commit:
    """Score the session that the job names, and return the function that stores its curve."""
    arguments = attempt.job.arguments
    session = Session.objects.select_related("patient__unit").filter(pk=arguments["session"]).first()
    if session is None:
        raise Refusal("The session has been removed.")

    version = ModelVersion.objects.get(pk=arguments["version"])
    # Taken before the records are read, so that a change in between outdates the curve.
    fingerprint = fingerprint_of(session)
    points = [_point(estimate) for estimate in _estimates(session, version)]

    def commit() -> dict[str, Any]:
        RiskCurve.objects.update_or_create(
            patient=session.patient,
            started_at=session.started_at,
            defaults={"version": version, "fingerprint": fingerprint, "points": as_json(points)},
        )
        return {}

    return commit


def _estimates(session: Session, version: ModelVersion) -> list[Estimate]:
    # A session that nobody closed may be over, by a death or a transfer, before its span is.
    end = min(session.span.covered_until, timezone.now())
    patient = Patient.objects.filter(pk=session.patient_id)
    with upload_turns.whole_uploads(patient):
        history = HOOKS[FAMILY].history_for_predicting(patient, session.patient.unit.time_zone, end)

    minutes = pl.datetime_range(history.instant(session.started_at), history.instant(end), "1m")
    prediction_times = pl.select(at=minutes, patient_id=pl.lit(session.patient.identifier))

    model = predicting.load_model(version, version.sha256)
    return FAMILIES[FAMILY].load().estimate(model, history, prediction_times)


def _point(estimate: Estimate) -> RiskPoint:
    reasons = msgspec.convert(estimate.details, IdhLiveDetails)["reasons"] if estimate.values else {}
    risks = {name: quantity.value for name, quantity in estimate.values.items() if quantity.unit == "%"}
    return RiskPoint(at=estimate.at, risks=risks, reasons=reasons, refusal=estimate.refusal)
