"""A batch of readings from a machine, and its receipt."""

from collections.abc import Sequence

from django.utils import timezone
from rest_framework import serializers

from clinic.accounts.actors import Actor
from clinic.api.serializers.fields import StrictSerializer, fields_for
from clinic.intake import feed
from clinic.records.kinds import readings


class FeedReadingSerializer(StrictSerializer):
    """Ranges are the writer's to judge, so that a cuff's 0/0 does not cost the row its machine values."""

    def get_fields(self) -> dict[str, serializers.Field]:
        return fields_for(readings.KIND.schema)


class FeedProblemSerializer(serializers.Serializer):
    row = serializers.IntegerField(help_text="Counted from 1.")
    column = serializers.CharField(allow_blank=True)
    message = serializers.CharField()


class FeedReceiptSerializer(serializers.Serializer):
    new = serializers.IntegerField()
    unchanged = serializers.IntegerField()
    conflicting = serializers.IntegerField(help_text="A stored value differs, and has been kept.")
    rejected = serializers.IntegerField()
    skipped = serializers.IntegerField(help_text="Rows with no measurement.")
    problems = FeedProblemSerializer(many=True)
    warnings = FeedProblemSerializer(many=True)


def read_batch(sent: Sequence[object], actor: Actor) -> tuple[list[feed.SentReading], list[feed.Remark]]:
    """The rows that can be read, each by the clock of its patient's unit, and what is wrong with the others."""
    serializer = FeedReadingSerializer()
    identifiers = [_identifier(serializer, item) for item in sent]
    units = feed.units_of(set(identifiers), actor)

    readable, problems = [], []
    for row, (item, identifier) in enumerate(zip(sent, identifiers, strict=True), start=1):
        unit = units.get(identifier)
        try:
            with timezone.override(unit.zone if unit else "UTC"):
                values = serializer.run_validation(item)
        except serializers.ValidationError as error:
            for column, messages in serializers.as_serializer_error(error).items():
                problems.append(feed.Remark(row, column.replace("non_field_errors", ""), messages[0]))
            continue

        if unit:
            readable.append(feed.SentReading(row, unit, values))
        else:
            problems.append(feed.Remark(row, "patient_id", "This unit has no such patient."))
    return readable, problems


def _identifier(serializer: FeedReadingSerializer, item: object) -> str:
    if not isinstance(item, dict):
        return ""
    try:
        return serializer.fields["patient_id"].run_validation(item.get("patient_id"))
    except serializers.ValidationError:
        return ""
