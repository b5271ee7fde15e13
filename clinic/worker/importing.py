"""Imports a file in this process, through the job that a browser's upload would use."""

import time
from dataclasses import replace
from pathlib import Path

from django.core.files import File
from django.db import transaction

from clinic.accounts.actors import SYSTEM
from clinic.intake import uploads
from clinic.intake.files.answers import Answers, Decision
from clinic.intake.files.report import Report
from clinic.jobs import queue
from clinic.models import Job, Unit, Upload
from clinic.refusal import Refusal
from clinic.worker import runner


def import_file(
    kind: str,
    path: Path,
    unit: Unit | None = None,
    answers: Answers | None = None,
    decision: Decision | None = None,
) -> Report:
    """Check and store the file. Nothing is stored or kept if the report has `obstacles` to the decision."""
    runner.finish_uploads()
    with path.open("rb") as file:
        upload = uploads.keep(
            File(file, path.name), SYSTEM, unit or Unit.first(), replace(answers or Answers(), kind=kind)
        )

    # Claimed before a running site's worker can see it, so that the work stays in this process.
    with transaction.atomic():
        uploads.begin(upload, decision or Decision())
        job = Job.objects.get(kind=queue.STORE, arguments__upload=upload.pk)
        attempt = queue.claim(job.pk)
    if attempt:
        runner.carry_out(attempt)

    upload = see_through(upload)
    if upload.is_draft:
        uploads.discard(upload)
    return Report(**upload.report)


def see_through(upload: Upload) -> Upload:
    """The upload once its job has ended, here or in a site's worker. Refuses if that job fails."""
    upload.refresh_from_db()
    if job := upload.job:
        # An attempt that met an unexpected error is made again after a pause.
        while job.is_active:
            runner.drain(kind=job.kind)
            job.refresh_from_db()
            if job.is_active:
                time.sleep(0.2)
        upload.refresh_from_db()

        if job.state == Job.State.FAILED:
            way_out = (
                f" Part of it is in the records. Run “finish_upload {upload.pk}”, with --undo to take it out."
            )
            raise Refusal(f"Upload {upload.pk} stopped. {job.error}{way_out if upload.is_half_done else ''}")
    return upload
