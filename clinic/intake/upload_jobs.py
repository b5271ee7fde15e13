"""The jobs that check, store and undo an upload. Each can be killed at any point and run again."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import transaction
from django.utils import timezone

from clinic import records
from clinic.accounts.actors import job_actor
from clinic.care import summaries
from clinic.intake.files import downloads, saved_mappings
from clinic.intake.files.answers import Answers, Decision
from clinic.intake.files.examining import examine
from clinic.intake.files.layout import choose_sheet
from clinic.intake.files.report import Examination, Report, remark
from clinic.jobs import queue
from clinic.models import BcmMeasurement, Patient, Upload
from clinic.models.uploads import storage_name
from clinic.refusal import Refusal

State = Upload.State
# The share of a storing job's progress bar that goes to reading and checking.
CHECKING_SHARE = 0.3


def handle(attempt: queue.Attempt) -> queue.Commit:
    # An upload that was discarded, or has a newer job, needs nothing from this one.
    upload = Upload.objects.select_related("unit").filter(job=attempt.job).first()
    steps = {State.CHECKING: _check, State.STORING: _store, State.UNDOING: _undo}
    return steps[State(upload.state)](upload, attempt) if upload and upload.state in steps else dict


def _check(upload: Upload, attempt: queue.Attempt) -> queue.Commit:
    return _as_draft(upload, _examine(upload, attempt, None, 1))


def _store(upload: Upload, attempt: queue.Attempt) -> queue.Commit:
    decision = Decision(**upload.decision)
    shown = Report(**upload.report) if upload.report else None
    found = _examine(upload, attempt, Answers(**shown.recalled) if shown else None, CHECKING_SHARE)
    resumed = upload.began_at is not None
    if not resumed:
        if found.report.obstacles(decision) or (shown and found.report.goes_beyond(shown)):
            return _as_draft(upload, found)
        with_rejected = _keep_rejected_rows(upload, found)
        with transaction.atomic():
            attempt.report(CHECKING_SHARE, "Storing")
            _save(upload, found.report, with_rejected, began_at=timezone.now())
    elif found.report.refusal or found.report.questions:
        raise Refusal(
            "The file can no longer be read as it was when the import began. Undo it, and upload it again."
        )
    # A later attempt would count what an earlier one stored as unchanged.
    report = shown if resumed and shown else found.report

    if found.sessions and decision.create_sessions:
        records.store(found.sessions, upload)
    if found.checked:
        progress = _between(attempt, CHECKING_SHARE, "Storing")
        counts = records.store(
            found.checked, upload, replace=decision.replace, reason=decision.reason, progress=progress
        )
        if not resumed:
            report = replace(report, new=counts.new, conflicting=counts.conflicting)
    return partial(_finish, upload, report)


def _finish(upload: Upload, report: Report) -> dict[str, Any]:
    if flagged := BcmMeasurement.objects.filter(upload=upload, review=BcmMeasurement.Review.FLAGGED).count():
        message = f"Measurements that look failed: {flagged:,}. No model or trend uses them until they are accepted."
        report = replace(report, warnings=[remark(message), *report.warnings])
    if added := dict(Patient.objects.filter(upload=upload).values_list("pk", "unit")):
        report = replace(
            report,
            patients=sorted({*report.patients, *added}),
            units=sorted({*report.units, *added.values()}),
        )
    _save(upload, report, state=State.STORED)
    answers = replace(Answers(**upload.answers), kind=report.kind)
    saved_mappings.remember(
        upload.unit, report.signature, answers, report.conventions, watched=bool(upload.author)
    )
    return {"upload": upload.pk}


def _undo(upload: Upload, attempt: queue.Attempt) -> queue.Commit:
    records.undo(upload, job_actor(attempt.job.author), _between(attempt, 0, "Undoing"))

    def commit() -> dict[str, Any]:
        Upload.objects.filter(pk=upload.pk).update(state=State.UNDONE)
        summaries.total_months()
        # A wrong answer is the likeliest reason to undo.
        saved_mappings.forget(upload.unit, upload.report.get("signature", ""))
        return {"upload": upload.pk}

    return commit


def _source(upload: Upload) -> bytes:
    with default_storage.open(upload.source.name) as file:
        return file.read()


def _examine(upload: Upload, attempt: queue.Attempt, recalled: Answers | None, share: float) -> Examination:
    return examine(
        partial(_source, upload),
        Answers(**upload.answers),
        job_actor(attempt.job.author),
        upload.unit,
        recalled=recalled,
        progress=lambda done, step: attempt.report(done * share, step),
    )


def _between(attempt: queue.Attempt, start: float, step: str) -> Callable[[float], None]:
    return lambda done: attempt.report(start + (1 - start) * done, step)


def _as_draft(upload: Upload, found: Examination) -> queue.Commit:
    report = found.report
    state = State.REFUSED if report.refusal else State.ASKING if report.questions else State.READY
    return partial(_save, upload, report, _keep_rejected_rows(upload, found), state=state)


def _keep_rejected_rows(upload: Upload, found: Examination) -> str:
    """Returns the file's name in storage, or nothing if every row is good."""
    if found.reasons is None or found.reasons.is_empty():
        return ""
    sheet, _ = choose_sheet(_source(upload), found.report.in_force(Answers(**upload.answers)))
    return default_storage.save(
        storage_name(upload, ""), ContentFile(downloads.rejected_rows(sheet, found.reasons))
    )


def _save(upload: Upload, report: Report, rejected_rows: str | None = None, **changes: Any) -> dict[str, Any]:
    if rejected_rows is not None:
        changes["rejected_rows"] = rejected_rows
    current = Upload.objects.filter(pk=upload.pk, job=upload.job_id)
    saved = current.update(report=asdict(report), kind=report.kind, **changes)
    if saved:
        upload.units.set(report.units)
    if rejected_rows is not None and (unwanted := upload.rejected_rows.name if saved else rejected_rows):
        transaction.on_commit(partial(default_storage.delete, unwanted))
    return {"upload": upload.pk}
