"""From the records to a candidate version."""

import time
from datetime import datetime, timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from clinic.care import histories
from clinic.jobs import queue
from clinic.modelling import files, survival
from clinic.modelling.requests import TrainingRequest
from clinic.models import Job, ModelReport, ModelVersion, Patient, Reading, Session
from clinic.refusal import Refusal
from predictors import evaluation, storage
from predictors.catalogue import FAMILIES
from predictors.evaluation import Progress, Trained
from predictors.family import CannotTrain, Options
from predictors.history import History
from predictors.hypotension.live_rules import EARLIER_SESSIONS, MAX_WINDOWS
from predictors.reporting.json_values import as_json

# Minute-by-minute readings are read for this many of the latest sessions.
FEED_SESSIONS = 6_000
# The live model keeps only its latest windows. Some cuff readings come too early in a session to make one.
FEED_CUFF_READINGS = MAX_WINDOWS * 5 // 4
# The first of those windows draws on earlier sessions, at two a week or more.
LEAD_IN = timedelta(weeks=EARLIER_SESSIONS / 2)


def handle(attempt: queue.Attempt) -> queue.Commit:
    request = TrainingRequest.of(attempt.job)
    trained = train(request, attempt.report)
    data = model_file(request, trained)
    return lambda: {"version": save(request, trained, data).pk}


def train(request: TrainingRequest, progress: Progress) -> Trained:
    options = Options(
        method=request.method,
        compare=request.compare,
        protocol="published" if request.protocol == "published" else "default",
        personal=request.patient is not None,
    )
    history = _whole_history(request, progress)
    try:
        return evaluation.train(FAMILIES[request.family].load(), history, options, progress)
    except CannotTrain as why:
        raise Refusal(str(why)) from None


def model_file(request: TrainingRequest, trained: Trained) -> bytes | None:
    """A model of the published protocol never serves, so only its report is kept."""
    if request.protocol == "published":
        return None
    return storage.dumps(trained.model, trained.examples.drop(FAMILIES[request.family].load().OUTCOME))


def save(request: TrainingRequest, trained: Trained, data: bytes | None) -> ModelVersion:
    report = trained.report
    version = ModelVersion(
        family=request.family,
        patient=request.patient,
        status=ModelVersion.Status.CANDIDATE if data else ModelVersion.Status.COMPARISON,
        method=trained.method,
        method_label=trained.label,
        summary=report.summary,
        beats_baseline=bool(report.beats_baseline),
        held_out=as_json(report.held_out),
        baseline=as_json(report.baseline),
        seconds=trained.seconds,
        trained_by=request.author,
    )
    if data:
        files.write(version, data)
    version.save()
    ModelReport.objects.create(
        version=version, sections=as_json(report.sections), details=as_json(report.details)
    )
    if data and trained.risk_groups is not None:
        survival.store_risk_groups(version, trained.risk_groups)
    return version


def _whole_history(request: TrainingRequest, progress: Progress) -> History:
    """Read again if an upload was being stored meanwhile, so that no model learns from half a file."""
    entry, patient = FAMILIES[request.family], request.patient
    patients = Patient.objects.filter(pk=patient.pk) if patient else Patient.objects.all()
    while True:
        progress(0, "Reading the records")
        began = timezone.now()
        only = _latest_of_feed() if entry.machine_feed else None
        history = histories.load(patients, entry.kinds, request.time_zone, only=only)
        storing = Job.objects.filter(Q(state=Job.State.RUNNING) | Q(finished_at__gte=began), kind=queue.STORE)
        if not storing.exists():
            return history
        while storing.filter(state=Job.State.RUNNING).exists():
            progress(0, "Waiting for an upload to finish")
            time.sleep(1)


def _latest_of_feed() -> dict[str, QuerySet]:
    """The sessions and readings that the live model can use, however long the record is."""
    sessions, cuffs = Session.objects.all(), Reading.objects.filter(sbp__isnull=False)
    machine = Reading.objects.filter(sbp=None)
    if first := _nth_latest(sessions, "started_at", FEED_SESSIONS):
        machine = machine.filter(measured_at__gte=first)
    if first := _nth_latest(cuffs, "measured_at", FEED_CUFF_READINGS):
        sessions = sessions.filter(started_at__gte=first - LEAD_IN)
        cuffs = cuffs.filter(measured_at__gte=first - LEAD_IN)
    return {"sessions": sessions, "readings": cuffs | machine}


def _nth_latest(rows: QuerySet, time_field: str, count: int) -> datetime | None:
    return rows.order_by(f"-{time_field}").values_list(time_field, flat=True)[count - 1 :].first()
