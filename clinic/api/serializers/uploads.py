"""An upload, its report, and the answers and decisions that move it on."""

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from clinic.api.serializers.fields import StrictSerializer
from clinic.api.serializers.jobs import JobSerializer
from clinic.intake import upload_access
from clinic.intake.files.answers import CHOICES
from clinic.intake.files.words import check_meanings
from clinic.models import Upload
from clinic.refusal import Refusal
from predictors.schema.kinds import FILE_KINDS
from predictors.schema.variables import VARIABLES


def _flag(help_text: str) -> serializers.Field:
    return serializers.BooleanField(default=False, help_text=help_text)


def _rows() -> serializers.Field:
    return serializers.ListField(child=serializers.DictField())


def _texts() -> serializers.Field:
    return serializers.ListField(child=serializers.CharField(allow_blank=True, max_length=200))


def _by_name(help_text: str, child: serializers.Field | None = None) -> serializers.Field:
    text = serializers.CharField(allow_blank=True, max_length=200)
    return serializers.DictField(child=child or text, required=False, help_text=help_text)


class AnswersSerializer(StrictSerializer):
    kind = serializers.ChoiceField(list(FILE_KINDS), required=False)
    patient_id = serializers.CharField(
        source="patient", required=False, max_length=64, help_text="For a file that names no patient."
    )
    sheet = serializers.CharField(required=False, max_length=200)
    heading_row = serializers.IntegerField(required=False, min_value=1, max_value=1000)

    targets = _by_name("By heading, the column that it holds, or `-` to leave it out.")
    units = _by_name("By heading, the unit of its values.")
    test_units = _by_name("By test, as `Hb` or `Hb [gpd]`: the unit of results with none, or an unknown one.")
    people = _by_name("By a name that the file gives with no ID, that patient's ID.")
    keep = _by_name("By heading, the only values whose rows are read.", _texts())
    drop = _by_name("By heading, the values whose rows are left out.", _texts())
    words = _by_name("By column, such as `test`: what each of the file's own words means.", _by_name(""))

    def get_fields(self) -> dict[str, serializers.Field]:
        choices = {
            topic: serializers.ChoiceField([*options.items()], required=False, help_text=f"{label}.")
            for topic, (label, options) in CHOICES.items()
        }
        return super().get_fields() | choices

    def validate_words(self, words: dict[str, dict[str, str]]) -> dict[str, dict[str, str]]:
        try:
            check_meanings(words)
        except Refusal as refusal:
            raise serializers.ValidationError(str(refusal)) from None
        return words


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
    has_stalled = serializers.BooleanField(help_text="Its job has given up. Retry it, or undo it.")
    is_half_done = serializers.BooleanField(
        help_text="Only part of it is in the records, so its patients are on hold."
    )

    class Meta:
        model = Upload
        fields = ["id", "kind", "state", "unit", "author", "created_at", "job", "has_stalled", "is_half_done"]


class ReportSerializer(serializers.Serializer):
    refusal = serializers.CharField(help_text="Why the file could not be read at all.")
    questions = _rows()
    columns = _rows()
    tests = _rows()
    strange_words = serializers.DictField(child=_texts())
    unknown_units = _rows()
    unmatched_names = _rows()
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
    name = serializers.SerializerMethodField(help_text="Empty where the file may hold other units' patients.")
    report = serializers.SerializerMethodField()

    class Meta(UploadSerializer.Meta):
        fields = [*UploadSerializer.Meta.fields, "name", "report"]

    def get_name(self, upload: Upload) -> str:
        return upload_access.name_for(self.context["reader"], upload)

    @extend_schema_field(ReportSerializer)
    def get_report(self, upload: Upload) -> dict:
        return ReportSerializer(upload_access.report_for(self.context["reader"], upload)).data
