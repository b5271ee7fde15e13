"""From the records to a candidate version."""

import time

from django.utils import timezone

from clinic.jobs import queue, upload_turns
from clinic.modelling import files, readiness
from clinic.modelling.families import HOOKS
from clinic.modelling.requests import TrainingRequest
from clinic.modelling.starters import contest
from clinic.models import ModelReport, ModelVersion, Patient
from clinic.refusal import Refusal
from predictors import evaluation, storage
from predictors.catalogue import FAMILIES
from predictors.evaluation import Progress, Trained
from predictors.family import CannotTrain, Options
from predictors.history import History
from predictors.reporting.json_values import as_json
from predictors.reporting.readiness import Readiness


def handle(attempt: queue.Attempt) -> queue.Commit:
    request = TrainingRequest.of(attempt.job)
    trained = train(request, attempt.report)
    data = model_file(request, trained)
    return lambda: {"version": save(request, trained, data).pk}


def handle_count(attempt: queue.Attempt) -> queue.Commit:
    """Find out whether a family's pooled model could be trained, for the Models page."""
    request = TrainingRequest(attempt.job.arguments["family"])
    began = timezone.now()
    found = evaluation.readiness(FAMILIES[request.family].load(), _whole_history(request, attempt.report))

    def commit() -> queue.Result:
        readiness.store(request.family, found, began)
        return {}

    return commit


def train(request: TrainingRequest, progress: Progress) -> Trained:
    options = Options(
        method=request.method,
        compare=request.compare,
        protocol="published" if request.protocol == "published" else "default",
        personal=request.patient is not None,
    )
    began = timezone.now()
    history = _whole_history(request, progress)

    try:
        trained = evaluation.train(FAMILIES[request.family].load(), history, options, progress)
    except CannotTrain as why:
        if options == Options():
            readiness.store(request.family, Readiness(str(why), why.counts), began)
        raise Refusal(str(why)) from None

    if options.protocol == "published":
        return trained
    return contest.beside_the_starter(request.family, trained, history)


def model_file(request: TrainingRequest, trained: Trained) -> bytes | None:
    """The bytes to store. There are none for the published protocol, whose model never serves."""
    if request.protocol == "published":
        return None
    return storage.dumps(trained.model, trained.examples.drop(FAMILIES[request.family].load().OUTCOME))


def save(request: TrainingRequest, trained: Trained, data: bytes | None) -> ModelVersion:
    """Keep the version and its report. With a model file, it is a candidate, unless the starter did better."""
    report = trained.report
    version = ModelVersion(
        family=request.family,
        patient=request.patient,
        status=ModelVersion.Status.CANDIDATE if data else ModelVersion.Status.COMPARISON,
        method=trained.method,
        method_label=trained.label,
        summary=report.summary,
        beats_baseline=bool(report.beats_baseline),
        verdicts=as_json(report.verdicts),
        rule_serves=report.rule_serves,
        held_out=as_json(report.held_out),
        baseline=as_json(report.baseline),
        seconds=trained.seconds,
        trained_by=request.author,
    )

    if data:
        files.write(version, data)
        version.barred_because = version.why_never_approvable
    if contest.falls_short(report):
        version.status = ModelVersion.Status.DECLINED
    version.save()
    ModelReport.objects.create(
        version=version,
        first_screen=as_json(report.first_screen),
        sections=as_json(report.sections),
        details=as_json(report.details),
    )

    if data and not request.patient:
        readiness.store(request.family, Readiness(), version.trained_at)
    if data:
        HOOKS[request.family].after_training(version, trained)
    return version


def _whole_history(request: TrainingRequest, progress: Progress) -> History:
    """Read the records, and again if an upload was being stored meanwhile: no model learns from half a file."""
    patients = Patient.objects.filter(pk=request.patient.pk) if request.patient else Patient.objects.all()

    while True:
        progress(0, "Reading the records")
        try:
            with upload_turns.whole_uploads(patients):
                return HOOKS[request.family].history_for_training(patients, request.time_zone)
        except queue.Postponed as reason:
            progress(0, reason.step)
            time.sleep(1)
