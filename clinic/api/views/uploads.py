"""Files, by the same steps as the upload pages: check, answer, accept, undo."""

from dataclasses import fields
from typing import TypeVar

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import status
from rest_framework.decorators import action
from rest_framework.parsers import JSONParser, MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from clinic.accounts import access, audit
from clinic.api.filters import UploadFilterSet
from clinic.api.serializers.fields import validated
from clinic.api.serializers.uploads import (
    AcceptanceSerializer,
    AnswersSerializer,
    NewUploadSerializer,
    ReportedUploadSerializer,
    UploadSerializer,
)
from clinic.api.views.base import AuditedReadViewSet
from clinic.intake import upload_access, uploads
from clinic.intake.files.answers import Answers, Decision
from clinic.models import Upload

Choices = TypeVar("Choices", Answers, Decision)


def _from_sent(choices: type[Choices], sent: dict) -> Choices:
    """The answers, or the decision, among the fields of a request."""
    return choices(**{field.name: sent[field.name] for field in fields(choices) if field.name in sent})


class UploadViewSet(AuditedReadViewSet[Upload]):
    """Each step is a job. Read the upload again until its job is done or failed."""

    roles = access.CLINICIANS
    queryset = Upload.objects.none()
    serializer_class = UploadSerializer
    parser_classes = [MultiPartParser]
    filterset_class = UploadFilterSet

    def get_queryset(self) -> QuerySet[Upload]:
        found = upload_access.visible(self.user).select_related("unit", "author", "job")
        return found.defer("report") if self.action == "list" else found

    def patient_shown_by(self, row: Upload) -> None:
        """A list holds neither reports nor file names."""

    @extend_schema(responses=ReportedUploadSerializer)
    def retrieve(self, request: Request, id: int) -> Response:
        """The upload, with what checking it found."""
        upload = self.get_object()
        if upload.report:
            self.audit(audit.Action.VIEW, f"Upload {upload.pk}", upload_access.patients_in(upload))
        return Response(ReportedUploadSerializer(upload, context={"reader": self.user}).data)

    @extend_schema(request=NewUploadSerializer, responses={202: UploadSerializer})
    def create(self, request: Request) -> Response:
        """Send a file to be checked. Nothing is stored until it is accepted, unless `store` is true."""
        sent = validated(NewUploadSerializer(data=request.data))
        unit = self.unit_named(sent.get("unit"))
        decision = _from_sent(Decision, sent) if sent["store"] else None
        return self.queued(
            uploads.receive(sent["file"], self.user, unit, _from_sent(Answers, sent), decision)
        )

    def destroy(self, request: Request, id: int) -> Response:
        """Discard a file that has not been stored."""
        uploads.discard(self.get_object())
        return Response(status=status.HTTP_204_NO_CONTENT)

    @extend_schema(request=AnswersSerializer, responses={202: UploadSerializer})
    @action(detail=True, methods=["post"], parser_classes=[JSONParser])
    def answer(self, request: Request, id: int) -> Response:
        """Answer the report's questions, and check the file again."""
        upload = self.get_object()
        answers = Answers(**validated(AnswersSerializer(data=request.data)))
        uploads.answer(upload, answers.over(Answers(**upload.answers)), self.user)
        return self.queued(upload)

    @extend_schema(request=AcceptanceSerializer, responses={202: UploadSerializer})
    @action(detail=True, methods=["post"], parser_classes=[JSONParser])
    def accept(self, request: Request, id: int) -> Response:
        """Store a file that is ready. If its report has doubts that this leaves open, it goes back to ready."""
        upload = self.get_object()
        sent = validated(AcceptanceSerializer(data=request.data))
        uploads.accept(upload, _from_sent(Decision, sent), self.user, seen=sent["job"])
        return self.queued(upload)

    @extend_schema(request=None, responses={202: UploadSerializer})
    @action(detail=True, methods=["post"])
    def undo(self, request: Request, id: int) -> Response:
        """Take out what the file stored, and restore what it replaced."""
        upload = self.get_object()
        uploads.undo(upload, self.user)
        return self.queued(upload)

    @extend_schema(request=None, responses={202: UploadSerializer})
    @action(detail=True, methods=["post"])
    def retry(self, request: Request, id: int) -> Response:
        """Go on with a check, import or undo that has stalled."""
        upload = self.get_object()
        uploads.try_again(upload, self.user)
        return self.queued(upload)

    @extend_schema(request=None, responses={202: UploadSerializer})
    @action(detail=True, methods=["post"])
    def keep(self, request: Request, id: int) -> Response:
        """Give up an undo that has stalled, and put back what it took out."""
        upload = self.get_object()
        uploads.keep_after_all(upload, self.user)
        return self.queued(upload)

    def queued(self, upload: Upload) -> Response:
        upload.refresh_from_db()
        return Response(UploadSerializer(upload).data, status=status.HTTP_202_ACCEPTED)
