"""A past session's risk at every minute, by the approved model."""

from typing import Any

import msgspec
import polars as pl

from clinic.jobs import queue
from clinic.modelling import predicting
from clinic.modelling.alerts import FAMILY
from clinic.modelling.curve_requests import fingerprint_of
from clinic.modelling.families import HOOKS
from clinic.models import ModelVersion, Patient, RiskCurve, Session
from clinic.refusal import Refusal
from predictors.catalogue import FAMILIES
from predictors.reporting.details import IdhLiveDetails
from predictors.reporting.estimate import Estimate
from predictors.reporting.json_values import as_json


def handle(attempt: queue.Attempt) -> queue.Commit:
    arguments = attempt.job.arguments
    session = Session.objects.select_related("patient__unit").filter(pk=arguments["session"]).first()
    if session is None:
        raise Refusal("The session has been removed.")
    version, fingerprint = ModelVersion.objects.get(pk=arguments["version"]), fingerprint_of(session)
    end, zone = session.span.covered_until, session.patient.unit.time_zone
    history = HOOKS[FAMILY].history_for_predicting(Patient.objects.filter(pk=session.patient_id), zone, end)
    minutes = pl.datetime_range(history.instant(session.started_at), history.instant(end), "1m")
    prediction_times = pl.select(at=minutes, patient_id=pl.lit(session.patient.identifier))
    estimates = (
        FAMILIES[FAMILY]
        .load()
        .estimate(predicting.load_model(version, version.sha256), history, prediction_times)
    )
    points = [
        {
            "at": estimate.at,
            "risks": {name: quantity.value for name, quantity in estimate.values.items()},
            "reasons": _reasons(estimate),
            "refusal": estimate.refusal,
        }
        for estimate in estimates
    ]

    def commit() -> dict[str, Any]:
        RiskCurve.objects.update_or_create(
            patient=session.patient,
            started_at=session.started_at,
            defaults={"version": version, "fingerprint": fingerprint, "points": as_json(points)},
        )
        return {}

    return commit


def _reasons(estimate: Estimate) -> dict[str, list[str]]:
    return {} if estimate.refusal else msgspec.convert(estimate.details, IdhLiveDetails)["reasons"]
