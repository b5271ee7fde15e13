"""Files, by the same steps as the upload pages: check, answer, accept, undo."""

from dataclasses import fields
from typing import Any

import django_filters
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.parsers import JSONParser, MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from clinic.accounts import access, audit
from clinic.api.endpoint import Readable
from clinic.api.fields import Strict
from clinic.api.filters import filter_set, period
from clinic.api.jobs import JobSerializer
from clinic.intake import uploads
from clinic.intake.files.answers import DATE_ORDERS, DECIMAL_MARKS, ENCODINGS, Answers, Decision
from clinic.intake.files.report import Report
from clinic.models import Upload
from predictors.schema.kinds import KINDS
from predictors.schema.variables import VARIABLES


def _flag(help_text: str) -> serializers.Field:
    return serializers.BooleanField(default=False, help_text=help_text)


def _rows() -> serializers.Field:
    return serializers.ListField(child=serializers.DictField())


def _part(shape: type, values: dict[str, Any]) -> Any:
    return shape(**{field.name: values[field.name] for field in fields(shape) if field.name in values})


class AnswersSerializer(Strict):
    kind = serializers.ChoiceField(list(KINDS), required=False)
    patient_id = serializers.CharField(
        source="patient", required=False, max_length=64, help_text="For a file that names no patient."
    )
    sheet = serializers.CharField(required=False, max_length=200)
    encoding = serializers.ChoiceField([*ENCODINGS.items()], required=False)
    date_order = serializers.ChoiceField([*DATE_ORDERS.items()], required=False)
    decimal_mark = serializers.ChoiceField([*DECIMAL_MARKS.items()], required=False)


class DecisionSerializer(Strict):
    skip_rejected = _flag("Store the good rows although others are rejected.")
    keep_stored = _flag("Leave out rows that conflict with stored values.")
    replace = _flag("Let conflicting rows replace stored values. Needs a `reason`.")
    reason = serializers.CharField(default="", max_length=VARIABLES["reason"].max_length)
    create_sessions = _flag("Make sessions from a machine log where there are none.")
    confirm_matches = _flag("Accept patients matched by name and date of birth.")

    def validate(self, values: dict[str, Any]) -> dict[str, Any]:
        if values["replace"] and (values["keep_stored"] or not values["reason"]):
            raise serializers.ValidationError({"replace": "Give a reason, and leave out keep_stored."})
        return values


class NewUploadSerializer(AnswersSerializer, DecisionSerializer):
    file = serializers.FileField(help_text="CSV or Excel.")
    unit = serializers.CharField(required=False, help_text="Its name. Needed if you work in several.")
    store = _flag("Store it once it is checked, if nothing stands in the way. Otherwise it waits.")


class AcceptanceSerializer(DecisionSerializer):
    job = serializers.IntegerField(help_text="The id of the job whose report you read.")


class UploadSerializer(serializers.ModelSerializer):
    unit = serializers.CharField()
    author = serializers.CharField(allow_null=True)
    job = JobSerializer(allow_null=True)

    class Meta:
        model = Upload
        fields = ["id", "kind", "state", "unit", "author", "created_at", "job"]


class ReportSerializer(serializers.Serializer):
    refusal = serializers.CharField(help_text="Why the file could not be read at all.")
    questions, assumptions = _rows(), serializers.ListField(child=serializers.CharField())
    new, unchanged, conflicting, rejected, sessions_offered = (serializers.IntegerField() for _ in range(5))
    problems, conflicts, warnings, matches = (_rows() for _ in range(4))


class ReportedUploadSerializer(UploadSerializer):
    report = serializers.SerializerMethodField()

    class Meta(UploadSerializer.Meta):
        fields = [*UploadSerializer.Meta.fields, "name", "report"]

    @extend_schema_field(ReportSerializer)
    def get_report(self, upload: Upload) -> dict[str, Any]:
        return ReportSerializer(Report(**upload.report)).data


class Uploads(Readable):
    """Each step is a job. Read the upload again until its job is done or failed."""

    roles = access.CLINICIANS
    queryset = Upload.objects.none()
    serializer_class = UploadSerializer
    parser_classes = [MultiPartParser]
    filterset_class = filter_set(
        kind=django_filters.ChoiceFilter(choices=[(name, kind.label) for name, kind in KINDS.items()]),
        state=django_filters.ChoiceFilter(choices=Upload.State.choices),
        **period("created_at"),
    )

    def get_queryset(self) -> QuerySet[Upload]:
        found = uploads.visible(self.request.user).select_related("unit", "author", "job")
        return found.defer("report") if self.action == "list" else found

    def patient_key(self, row: Upload) -> None:
        """A list holds neither reports nor file names."""

    @extend_schema(responses=ReportedUploadSerializer)
    def retrieve(self, request: Request, id: int) -> Response:
        """The upload, with what checking it found."""
        upload = self.get_object()
        if upload.report:
            self.audit(audit.Action.VIEW, f"Upload {upload.pk}", uploads.patients_in(upload))
        return Response(ReportedUploadSerializer(upload).data)

    @extend_schema(request=NewUploadSerializer, responses={202: UploadSerializer})
    def create(self, request: Request) -> Response:
        """Send a file to be checked. Nothing is stored until it is accepted, unless `store` is true."""
        sent = self.valid(NewUploadSerializer(data=request.data))
        unit, decision = self.unit(sent.get("unit")), _part(Decision, sent) if sent["store"] else None
        return self.queued(uploads.receive(sent["file"], request.user, unit, _part(Answers, sent), decision))

    def destroy(self, request: Request, id: int) -> Response:
        """Discard a file that has not been stored."""
        uploads.discard(self.get_object())
        return Response(status=204)

    @extend_schema(request=AnswersSerializer, responses={202: UploadSerializer})
    @action(detail=True, methods=["post"], parser_classes=[JSONParser])
    def answer(self, request: Request, id: int) -> Response:
        """Answer the report's questions, and check the file again."""
        upload = self.get_object()
        answers = Answers(**self.valid(AnswersSerializer(data=request.data)))
        uploads.answer(upload, answers.over(Answers(**upload.answers)), request.user)
        return self.queued(upload)

    @extend_schema(request=AcceptanceSerializer, responses={202: UploadSerializer})
    @action(detail=True, methods=["post"], parser_classes=[JSONParser])
    def accept(self, request: Request, id: int) -> Response:
        """Store a file that is ready. If its report has doubts that this leaves open, it goes back to ready."""
        upload = self.get_object()
        sent = self.valid(AcceptanceSerializer(data=request.data))
        uploads.accept(upload, _part(Decision, sent), request.user, seen=sent["job"])
        return self.queued(upload)

    @extend_schema(request=None, responses={202: UploadSerializer})
    @action(detail=True, methods=["post"])
    def undo(self, request: Request, id: int) -> Response:
        """Take out what the file stored, and restore what it replaced."""
        upload = self.get_object()
        uploads.undo(upload, request.user)
        return self.queued(upload)

    def queued(self, upload: Upload) -> Response:
        upload.refresh_from_db()
        return Response(UploadSerializer(upload).data, status=202)
