"""How each kind of record is written in JSON: the columns of its file, built from the variable list."""

from functools import cache
from typing import ClassVar, Generic

from django.db.models import Model
from django.utils import timezone
from rest_framework import serializers

from clinic import records
from clinic.api.serializers.fields import SpectrumField, StrictSerializer, field_for, fields_for
from clinic.intake.files.headings import find_unit, original_unit, scale, units_of
from clinic.models import Absence, BcmMeasurement, LabResult, Patient
from clinic.models.clinical import Record
from clinic.records.columns import IMPRECISE_DATES
from clinic.records.kind import R, RecordKind
from clinic.records.kinds import (
    absences,
    bcm,
    dry_weights,
    labs,
    outcomes,
    patients,
    prescriptions,
    readings,
    sessions,
)
from clinic.records.single import MAX_REASON_LENGTH
from predictors.schema.variables import LAB_TESTS, REPORTED_TESTS, VARIABLES

LAB_RESULT = {"test", "value", "unit", "qualifier", "original_text"}
SAVED_STATUSES = ["new", "filled", "corrected", "unchanged"]


def patient_of(record: Model) -> Patient:
    if isinstance(record, Record):
        return record.patient
    assert isinstance(record, Patient)
    return record


class RecordSerializer(StrictSerializer, Generic[R]):
    kind: ClassVar[RecordKind]

    id = serializers.IntegerField(read_only=True)

    def get_fields(self) -> dict[str, serializers.Field]:
        declared = super().get_fields()
        fingerprint = serializers.CharField(read_only=True, help_text="Changes whenever the record does.")
        return {"id": declared["id"], **fields_for(self.kind.schema), "fingerprint": fingerprint, **declared}

    def to_representation(self, record: R) -> dict[str, object]:
        patient = patient_of(record)
        values = {
            **records.values_of(record),
            **self.extra_values(record),
            "id": record.pk,
            "patient_id": patient.identifier,
            "fingerprint": records.fingerprint(record),
        }
        with timezone.override(patient.unit.zone):
            return super().to_representation(values)

    def extra_values(self, record: R) -> dict[str, object]:
        """What is shown beside the columns of the kind's file."""
        return {}


class PatientRecordSerializer(RecordSerializer[Patient]):
    kind = patients.KIND

    left_on = serializers.DateField(read_only=True, allow_null=True, help_text="Null while under care.")

    def extra_values(self, record: Patient) -> dict[str, object]:
        return {"left_on": record.left_on}

    def validate(self, values: dict) -> dict:
        for name in IMPRECISE_DATES:
            if values.get(name):
                values[name], values[f"{name}_precision"] = values[name]
        return values


class SessionRecordSerializer(RecordSerializer):
    kind = sessions.KIND

    cap_reason = field_for(VARIABLES["cap_reason"], required=False)


class ReadingRecordSerializer(RecordSerializer):
    kind = readings.KIND


class LabRecordSerializer(RecordSerializer[LabResult]):
    kind = labs.KIND

    test = serializers.ChoiceField(
        [(name, test.label) for name, test in REPORTED_TESTS.items()],
        help_text="A `urea` is stored as `bun`.",
    )
    value = serializers.FloatField(allow_null=True, help_text="Null where the laboratory gave only words.")
    unit = serializers.CharField(
        required=False,
        allow_null=True,
        allow_blank=True,
        max_length=40,
        help_text="Required with a value, where the test has a unit. Answers are in the stored unit.",
    )
    qualifier = serializers.ChoiceField(
        labs.QUALIFIERS, required=False, allow_null=True, help_text="Where the value is a limit."
    )
    original_text = serializers.CharField(
        required=False, allow_null=True, max_length=200, help_text="As reported, such as “haemolysed”."
    )
    original_unit = serializers.CharField(read_only=True, allow_null=True)

    def extra_values(self, record: LabResult) -> dict[str, object]:
        return {"unit": LAB_TESTS[record.test].unit or None}

    def validate(self, values: dict) -> dict:
        """Convert to the stored unit. Scales overlap, so the unit is never guessed."""
        if self.instance:
            values = self._without_echoes(values, self.instance)
        name = values.get("test", self.instance.test) if self.instance else values["test"]
        test = REPORTED_TESTS[name]
        if "test" in values:
            values["test"] = test.code

        if "value" not in values:
            if values.keys() & {"test", "unit", "qualifier", "original_text"}:
                raise serializers.ValidationError({"value": "Send the value and its unit with this change."})
            return values

        written = values.pop("unit", None) or ""
        if values["value"] is None:
            if values.get("qualifier"):
                raise serializers.ValidationError({"qualifier": "A limit needs a value."})
            return values

        unit = find_unit(test, written)
        if unit is None:
            known = ", ".join(filter(None, units_of(test))) or "none"
            raise serializers.ValidationError({"unit": f"The unit of {test.label} must be one of: {known}."})

        text = values.get("original_text") or f"{values.get('qualifier') or ''}{values['value']:.10g}"
        factor, _ = scale(test, unit)
        kept_unit = written if name == test.code else original_unit(name, unit)
        return values | {"value": values["value"] / factor, "original_text": text, "original_unit": kept_unit}

    def _without_echoes(self, values: dict, result: LabResult) -> dict:
        """A record that is read and sent back keeps the laboratory's text only if its result is untouched."""
        stored = self.to_representation(result)
        echoes = {name for name in LAB_RESULT if values.get(name) == stored[name]}
        untouched = values.keys() & LAB_RESULT <= echoes and {"value", "unit"} <= echoes
        dropped = LAB_RESULT if untouched else echoes & {"original_text"}
        return {name: value for name, value in values.items() if name not in dropped}


class BcmRecordSerializer(RecordSerializer[BcmMeasurement]):
    kind = bcm.KIND

    spectrum = SpectrumField(required=False, help_text="Impedance (Ω) as z_50_khz, phase (°) as phi_50_khz.")
    review = serializers.ChoiceField(
        BcmMeasurement.Review.choices, read_only=True, help_text="Models use only sound and accepted ones."
    )

    def extra_values(self, record: BcmMeasurement) -> dict[str, object]:
        return {"spectrum": record.spectrum or {}, "review": record.review}

    def validate(self, values: dict) -> dict:
        spectrum = values.pop("spectrum", {})
        return values | spectrum


class DryWeightRecordSerializer(RecordSerializer):
    kind = dry_weights.KIND


class PrescriptionRecordSerializer(RecordSerializer):
    kind = prescriptions.KIND


class AbsenceRecordSerializer(RecordSerializer[Absence]):
    kind = absences.KIND

    ends_on = serializers.DateField(
        read_only=True, allow_null=True, help_text="`back_on`, or the day of a session that came sooner."
    )

    def extra_values(self, record: Absence) -> dict[str, object]:
        return {"ends_on": record.ends_on}


class OutcomeRecordSerializer(RecordSerializer):
    kind = outcomes.KIND


class PatientIdSerializer(serializers.Serializer):
    patient_id = field_for(VARIABLES["patient_id"], required=True)


# What a correction or a removal must carry.
class EditSerializer(serializers.Serializer):
    fingerprint = serializers.CharField(
        max_length=64, help_text="Required. That of the record as you last read it."
    )
    why = serializers.CharField(
        max_length=MAX_REASON_LENGTH, default="", help_text="Needed to overwrite or remove a value."
    )


class SavedSerializer(serializers.Serializer):
    status = serializers.ChoiceField(SAVED_STATUSES)
    warnings = serializers.ListField(child=serializers.CharField(), source="warnings_and_questions")


@cache
def correction_serializer(record: type[RecordSerializer]) -> type[serializers.Serializer]:
    """The body of a PATCH: any of the record's fields, with those of an edit."""
    name = record.__name__.removesuffix("Serializer")
    return type(f"{name}CorrectionSerializer", (EditSerializer, record), {})


@cache
def saved_serializer(record: type[RecordSerializer]) -> type[SavedSerializer]:
    """The answer to a write, which holds the record as it now is."""
    return type(f"Saved{record.__name__}", (SavedSerializer,), {"record": record()})
