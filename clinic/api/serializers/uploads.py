"""An upload, its report, and the answers and decisions that move it on."""

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from clinic.api.serializers.fields import StrictSerializer
from clinic.api.serializers.jobs import JobSerializer
from clinic.intake.files.answers import DATE_ORDERS, DECIMAL_MARKS, ENCODINGS
from clinic.intake.files.report import Report
from clinic.models import Upload
from predictors.schema.kinds import KINDS
from predictors.schema.variables import VARIABLES


def _flag(help_text: str) -> serializers.Field:
    return serializers.BooleanField(default=False, help_text=help_text)


def _rows() -> serializers.Field:
    return serializers.ListField(child=serializers.DictField())


class AnswersSerializer(StrictSerializer):
    kind = serializers.ChoiceField(list(KINDS), required=False)
    patient_id = serializers.CharField(
        source="patient", required=False, max_length=64, help_text="For a file that names no patient."
    )
    sheet = serializers.CharField(required=False, max_length=200)
    encoding = serializers.ChoiceField([*ENCODINGS.items()], required=False)
    date_order = serializers.ChoiceField([*DATE_ORDERS.items()], required=False)
    decimal_mark = serializers.ChoiceField([*DECIMAL_MARKS.items()], required=False)


class DecisionSerializer(StrictSerializer):
    skip_rejected = _flag("Store the good rows although others are rejected.")
    keep_stored = _flag("Leave out rows that conflict with stored values.")
    replace = _flag("Let conflicting rows replace stored values. Needs a `reason`.")
    reason = serializers.CharField(default="", max_length=VARIABLES["reason"].max_length)
    create_sessions = _flag("Make sessions from a machine log where there are none.")
    confirm_matches = _flag("Accept patients matched by name and date of birth.")

    def validate(self, values: dict) -> dict:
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
    questions = _rows()
    assumptions = serializers.ListField(child=serializers.CharField())

    new = serializers.IntegerField()
    unchanged = serializers.IntegerField()
    conflicting = serializers.IntegerField()
    rejected = serializers.IntegerField()
    sessions_offered = serializers.IntegerField()

    problems = _rows()
    conflicts = _rows()
    warnings = _rows()
    matches = _rows()


class ReportedUploadSerializer(UploadSerializer):
    report = serializers.SerializerMethodField()

    class Meta(UploadSerializer.Meta):
        fields = [*UploadSerializer.Meta.fields, "name", "report"]

    @extend_schema_field(ReportSerializer)
    def get_report(self, upload: Upload) -> dict:
        return ReportSerializer(Report(**upload.report)).data
