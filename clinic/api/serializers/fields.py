"""The API's field for each clinical variable. Ranges are the writer's to judge, so here they are only described."""

import re
from datetime import date, datetime
from typing import TypedDict

from django.utils import timezone
from django.utils.dateparse import parse_date
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from clinic.records.columns import IMPRECISE_DATES
from clinic.records.kind import Value
from clinic.records.kinds.patients import DATE_LENGTHS
from predictors.schema.kinds import SPECTRUM_COLUMN, Kind
from predictors.schema.variables import Variable

MAX_SPECTRUM_VALUES = 200


class StrictSerializer(serializers.Serializer):
    """Refuses a field that it does not know, since a misspelt name would lose its value without a word."""

    def to_internal_value(self, data: dict[str, object]) -> dict[str, object]:
        values = super().to_internal_value(data)
        if unknown := data.keys() - self.fields.keys():
            raise serializers.ValidationError({printable(min(unknown)): ["There is no such field."]})
        return values


def validated(serializer: serializers.BaseSerializer) -> dict:
    """The serializer's validated data. Invalid data is answered with a 400."""
    serializer.is_valid(raise_exception=True)
    return serializer.validated_data


def printable(name: str) -> str:
    """A name that a caller sent, made short and safe to send back."""
    return ascii(name)[1:-1][:40]


class WallClockField(serializers.DateTimeField):
    """With no offset, a time on the unit's clock. The framework would guess at one in a change of the clocks."""

    def to_internal_value(self, value: datetime | str) -> datetime:
        if isinstance(value, str) and len(value) <= len("YYYY-MM-DD"):
            raise serializers.ValidationError("Give a date and a time, as in 2026-03-02T07:30.")
        return super().to_internal_value(value)

    def enforce_timezone(self, value: datetime) -> datetime:
        # At the ends of the calendar, arithmetic on times overflows before the writer can refuse them.
        if not 1000 < value.year < 9000:
            raise serializers.ValidationError("Check the year.")

        zone = timezone.get_current_timezone()
        if timezone.is_naive(value) and zone.utcoffset(value) != zone.utcoffset(value.replace(fold=1)):
            raise serializers.ValidationError(f"The clocks in {zone} change at this time. Give its offset.")
        return super().enforce_timezone(value)


@extend_schema_field({"type": "string", "pattern": r"^[0-9]{4}(-[0-9]{2}){0,2}$"})
class ImpreciseDateField(serializers.Field):
    """1946, 1946-07 or 1946-07-01, as the date and its precision."""

    def get_attribute(self, instance: dict[str, Value]) -> str | None:
        day, precision = instance[str(self.field_name)], instance[f"{self.field_name}_precision"]
        return day.isoformat()[: DATE_LENGTHS[str(precision)]] if isinstance(day, date) else None

    def to_representation(self, text: str) -> str:
        return text

    def to_internal_value(self, data: object) -> tuple[date, str]:
        text = str(data)
        precision = next((name for name, length in DATE_LENGTHS.items() if length == len(text)), None)
        try:
            day = parse_date(f"{text}-01-01"[:10])
        except ValueError:
            day = None
        if not (day and precision):
            raise serializers.ValidationError("Write a date as YYYY-MM-DD, YYYY-MM or YYYY.")
        return day, precision


class SpectrumField(serializers.DictField):
    child = serializers.FloatField(allow_null=True)

    def to_internal_value(self, data: dict[str, object]) -> dict[str, float | None]:
        named = isinstance(data, dict) and all(
            len(key) < 30 and re.fullmatch(SPECTRUM_COLUMN, key, re.ASCII) for key in data
        )
        if not named or len(data) > MAX_SPECTRUM_VALUES:
            raise serializers.ValidationError(
                f"Give at most {MAX_SPECTRUM_VALUES} values, named like z_50_khz or phi_50_khz."
            )
        return super().to_internal_value(data)


class FieldOptions(TypedDict):
    required: bool
    allow_null: bool
    help_text: str


def fields_for(kind: Kind) -> dict[str, serializers.Field]:
    return {each.code: field_for(each, required=each.code in kind.required) for each in kind.variables}


def field_for(variable: Variable, *, required: bool) -> serializers.Field:
    limits = ", {:g} to {:g}".format(*variable.possible) if variable.possible else ""
    options = FieldOptions(
        required=required, allow_null=not required, help_text=f"{variable.heading}{limits}."
    )

    match variable.type:
        case "number":
            return serializers.FloatField(**options)
        case "time":
            return WallClockField(**options)
        case "date" if variable.code in IMPRECISE_DATES:
            return ImpreciseDateField(**options)
        case "date":
            return serializers.DateField(**options)
        case "choice":
            return serializers.ChoiceField(list(variable.choices.items()), **options)
        case "flag":
            return serializers.BooleanField(**options)
        case _:
            return serializers.CharField(max_length=variable.max_length, allow_blank=not required, **options)
