"""Asking for a past session's risk curve. The work itself is in `risk_curves`, which only workers load."""

import hashlib
from datetime import timedelta

from django.utils import timezone

from clinic.jobs import queue
from clinic.models import Job, Lane, ModelVersion, Reading, RiskCurve, Session, User
from predictors.schema.kinds import KINDS

RISK_CURVE = "risk-curve"
# A page that reloads after a failure shows it for this long before it asks again.
RETRY_AFTER = timedelta(minutes=5)


def find_or_request(session: Session, version: ModelVersion, author: User) -> RiskCurve | Job:
    """The session's curve if it is up to date, or else the job that is making it."""
    curves = RiskCurve.objects.filter(patient=session.patient_id, started_at=session.started_at)
    if curve := curves.filter(version=version, fingerprint=fingerprint_of(session)).first():
        return curve

    arguments = {"session": session.pk, "version": version.pk}
    recent_jobs = Job.objects.filter(
        kind=RISK_CURVE,
        patient=session.patient,
        arguments=arguments,
        created_at__gt=timezone.now() - RETRY_AFTER,
    )
    if job := recent_jobs.exclude(state=Job.State.DONE).last():
        return job
    return queue.enqueue(
        RISK_CURVE, Lane.PREDICTION, "Replay a session", arguments, author=author, patient=session.patient
    )


def fingerprint_of(session: Session) -> str:
    """A hash of the session's span, pressures and readings, which changes whenever its curve should."""
    covered = session.span.covered
    readings = Reading.objects.filter(patient=session.patient_id, measured_at__range=covered)
    values = [
        covered,
        session.pre_sbp,
        session.pre_dbp,
        session.pre_pulse,
        *readings.order_by("measured_at").values_list(*KINDS["readings"].columns),
    ]
    return hashlib.sha256(repr(values).encode()).hexdigest()
