"""What the upload pages offer for download."""

import io
from pathlib import Path

from django.conf import settings
from django.db.models.fields.files import FieldFile
from django.http import FileResponse, Http404
from django.shortcuts import get_object_or_404

from clinic.accounts import access, audit
from clinic.intake import upload_access
from clinic.intake.files import downloads
from clinic.models import Upload
from clinic.web.common.guard import allow
from clinic.web.common.requests import SignedInRequest
from predictors.schema.kinds import FILE_KINDS


def samples() -> dict[str, Path]:
    found = sorted((settings.HOME / "samples").glob("*.*")) if settings.SIMULATED else []
    return {path.name: path for path in found}


@allow(access.CLINICIANS)
def sample(request: SignedInRequest, name: str) -> FileResponse:
    if name not in samples():
        raise Http404
    return FileResponse(samples()[name].open("rb"), as_attachment=True)


@allow(access.CLINICIANS)
def template(request: SignedInRequest, kind: str) -> FileResponse:
    if kind not in FILE_KINDS:
        raise Http404
    return FileResponse(io.BytesIO(downloads.template(kind)), as_attachment=True, filename=f"{kind}.csv")


@allow(access.CLINICIANS)
def source(request: SignedInRequest, upload: int) -> FileResponse:
    found = get_object_or_404(upload_access.visible(request.user), pk=upload)
    return _audited(request, found, found.source, found.name, "source file")


@allow(access.CLINICIANS)
def rejected(request: SignedInRequest, upload: int) -> FileResponse:
    found = get_object_or_404(upload_access.visible(request.user), pk=upload)
    return _audited(
        request, found, found.rejected_rows, f"{Path(found.name).stem}-rejected.csv", "rejected rows"
    )


def _audited(request: SignedInRequest, upload: Upload, file: FieldFile, name: str, what: str) -> FileResponse:
    if not (file and upload_access.may_read_rows(request.user, upload)):
        raise Http404
    audit.record(
        request.user, audit.Action.EXPORT, f"Upload {upload.pk}: {what}", upload_access.patients_in(upload)
    )
    return FileResponse(
        file.open("rb"), as_attachment=True, filename=name, content_type="application/octet-stream"
    )
