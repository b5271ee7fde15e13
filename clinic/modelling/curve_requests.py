"""Asking for a past session's risk curve. The work itself is in `risk_curves`, which only workers load."""

import hashlib
from datetime import datetime, timedelta

from django.utils import timezone

from clinic.jobs import queue
from clinic.models import Job, Lane, ModelVersion, Reading, RiskCurve, Session, User
from predictors.hypotension.labels import LONGEST_OPEN_SESSION
from predictors.schema.kinds import KINDS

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
    fingerprint = fingerprint_of(session)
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
    return lately.exclude(state=Job.State.DONE).last() or queue.enqueue(
        RISK_CURVE, Lane.PREDICTION, "Replay a session", arguments, author=author, patient=session.patient
    )


def fingerprint_of(session: Session) -> str:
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
