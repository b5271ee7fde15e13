"""A past session's risk at every minute, by the approved model. Pages ask for it, and a worker computes it."""

import hashlib
from datetime import datetime, timedelta
from typing import Any

import polars as pl
from django.utils import timezone

from clinic import jobs
from clinic.modelling import live, predicting
from clinic.modelling.alerts import FAMILY
from clinic.models import Job, Lane, ModelVersion, Patient, Reading, RiskCurve, Session, User
from clinic.refusal import Refusal
from predictors.catalogue import FAMILIES
from predictors.hypotension.labels import LONGEST_OPEN_SESSION
from predictors.kinds import KINDS
from predictors.plain import plain

RISK_CURVE = "risk-curve"
# A page that reloads after a failure shows it for this long before it asks again.
RETRY_AFTER = timedelta(minutes=5)


def closed_at(session: Session) -> datetime:
    """The last moment at which a reading can belong to the session."""
    later = Session.objects.filter(patient=session.patient_id, started_at__gt=session.started_at)
    following = later.order_by("started_at").values_list("started_at", flat=True).first()
    ended = session.ended_at or session.started_at + LONGEST_OPEN_SESSION
    return min(ended, following - timedelta(microseconds=1)) if following else ended


def find_or_request(session: Session, version: ModelVersion, author: User) -> RiskCurve | Job:
    """The session's curve if it is up to date, or else the job that is making it."""
    fingerprint = _fingerprint(session)
    curves = RiskCurve.objects.filter(patient=session.patient_id, started_at=session.started_at)
    if curve := curves.filter(version=version, fingerprint=fingerprint).first():
        return curve
    arguments = {"session": session.pk, "version": version.pk}
    lately = Job.objects.filter(
        kind=RISK_CURVE,
        patient=session.patient,
        arguments=arguments,
        created_at__gt=timezone.now() - RETRY_AFTER,
    )
    return lately.exclude(state=Job.State.DONE).last() or jobs.enqueue(
        RISK_CURVE, Lane.PREDICTION, "Replay a session", arguments, author=author, patient=session.patient
    )


def handle(attempt: jobs.Attempt) -> jobs.Commit:
    arguments = attempt.job.arguments
    session = Session.objects.select_related("patient__unit").filter(pk=arguments["session"]).first()
    if session is None:
        raise Refusal("The session has been removed.")
    version, fingerprint = ModelVersion.objects.get(pk=arguments["version"]), _fingerprint(session)
    end, zone = closed_at(session), session.patient.unit.time_zone
    history = live.recent_history(Patient.objects.filter(pk=session.patient_id), zone, end)
    minutes = pl.datetime_range(history.moment(session.started_at), history.moment(end), "1m")
    moments = pl.select(at=minutes, patient_id=pl.lit(session.patient.identifier))
    estimates = (
        FAMILIES[FAMILY].load().estimate(predicting.load_model(version, version.sha256), history, moments)
    )
    points = [
        {
            "at": estimate.at,
            "risks": {name: quantity.value for name, quantity in estimate.values.items()},
            "reasons": estimate.details.get("reasons", {}),
            "refusal": estimate.refusal,
        }
        for estimate in estimates
    ]

    def commit() -> dict[str, Any]:
        RiskCurve.objects.update_or_create(
            patient=session.patient,
            started_at=session.started_at,
            defaults={"version": version, "fingerprint": fingerprint, "points": plain(points)},
        )
        return {}

    return commit


def _fingerprint(session: Session) -> str:
    span = (session.started_at, closed_at(session))
    readings = Reading.objects.filter(patient=session.patient_id, measured_at__range=span).order_by(
        "measured_at"
    )
    values = [
        span,
        session.pre_sbp,
        session.pre_dbp,
        session.pre_pulse,
        *readings.values_list(*KINDS["readings"].columns),
    ]
    return hashlib.sha256(repr(values).encode()).hexdigest()
