"""How each kind of record is written in JSON: the columns of its file, built from the variable list."""

from typing import Any

from django.db.models import Model
from django.utils import timezone
from rest_framework import serializers

from clinic import records
from clinic.api.fields import Spectrum, Strict, field_for
from clinic.intake.files.headings import find_unit, scale, units_of
from clinic.models import BcmMeasurement, Patient
from clinic.records.columns import IMPRECISE_DATES
from clinic.records.kinds.labs import QUALIFIERS
from clinic.records.single import MAX_REASON_LENGTH
from predictors.schema.kinds import KINDS
from predictors.schema.variables import LAB_TESTS, VARIABLES

LAB_RESULT = {"test", "value", "unit", "qualifier", "original_text"}
SAVED_STATUSES = ["new", "filled", "corrected", "unchanged"]


def patient_of(record: Model) -> Patient:
    return record if isinstance(record, Patient) else record.patient


class Record(Strict):
    kind: str

    id = serializers.IntegerField(read_only=True)

    def get_fields(self) -> dict[str, serializers.Field]:
        kind, own = KINDS[self.kind], super().get_fields()
        columns = {each.code: field_for(each, required=each.code in kind.required) for each in kind.variables}
        fingerprint = serializers.CharField(read_only=True, help_text="Changes whenever the record does.")
        return {"id": own["id"]} | columns | {"fingerprint": fingerprint} | own

    def to_representation(self, record: Model) -> dict[str, Any]:
        patient = patient_of(record)
        values = records.values_of(record) | self.beside_columns(record)
        values |= {
            "id": record.pk,
            "patient_id": patient.identifier,
            "fingerprint": records.fingerprint(record),
        }
        with timezone.override(patient.unit.zone):
            return super().to_representation(values)

    def beside_columns(self, record: Any) -> dict[str, Any]:
        return {}


class PatientRecord(Record):
    kind = "patients"

    left_on = serializers.DateField(read_only=True, allow_null=True, help_text="Null while under care.")

    def beside_columns(self, record: Patient) -> dict[str, Any]:
        return {"left_on": record.left_on}

    def validate(self, values: dict[str, Any]) -> dict[str, Any]:
        for name in IMPRECISE_DATES:
            if values.get(name):
                values[name], values[f"{name}_precision"] = values[name]
        return values


class SessionRecord(Record):
    kind = "sessions"


class ReadingRecord(Record):
    kind = "readings"


class LabRecord(Record):
    kind = "labs"

    value = serializers.FloatField(allow_null=True, help_text="Null where the laboratory gave only words.")
    unit = serializers.CharField(
        required=False,
        allow_null=True,
        allow_blank=True,
        max_length=40,
        help_text="Required with a value, where the test has a unit. Answers are in the stored unit.",
    )
    qualifier = serializers.ChoiceField(
        QUALIFIERS, required=False, allow_null=True, help_text="Where the value is a limit."
    )
    original_text = serializers.CharField(
        required=False, allow_null=True, max_length=200, help_text="As reported, such as “haemolysed”."
    )
    original_unit = serializers.CharField(read_only=True, allow_null=True)

    def beside_columns(self, record: Any) -> dict[str, Any]:
        return {"unit": LAB_TESTS[record.test].unit or None}

    def validate(self, values: dict[str, Any]) -> dict[str, Any]:
        """Convert to the stored unit. Scales overlap, so the unit is never guessed."""
        if self.instance:
            values = self._without_echoes(values)
        if "value" not in values:
            if values.keys() & {"test", "unit", "qualifier", "original_text"}:
                raise serializers.ValidationError({"value": "Send the value and its unit with this change."})
            return values
        written = values.pop("unit", None) or ""
        if values["value"] is None:
            if values.get("qualifier"):
                raise serializers.ValidationError({"qualifier": "A limit needs a value."})
            return values
        test = LAB_TESTS[values.get("test") or self.instance.test]
        unit = find_unit(test, written)
        if unit is None:
            known = ", ".join(filter(None, units_of(test))) or "none"
            raise serializers.ValidationError({"unit": f"The unit of {test.label} must be one of: {known}."})
        text = values.get("original_text") or f"{values.get('qualifier') or ''}{values['value']:.10g}"
        factor, _ = scale(test, unit)
        return values | {"value": values["value"] / factor, "original_text": text, "original_unit": written}

    def _without_echoes(self, values: dict[str, Any]) -> dict[str, Any]:
        """A record that is read and sent back keeps the laboratory's text only if its result is untouched."""
        stored = self.to_representation(self.instance)
        echoes = {name for name in LAB_RESULT if values.get(name) == stored[name]}
        untouched = values.keys() & LAB_RESULT <= echoes and {"value", "unit"} <= echoes
        dropped = LAB_RESULT if untouched else echoes & {"original_text"}
        return {name: value for name, value in values.items() if name not in dropped}


class BcmRecord(Record):
    kind = "bcm"

    spectrum = Spectrum(required=False, help_text="Impedance (Ω) as z_50_khz, phase (°) as phi_50_khz.")
    review = serializers.ChoiceField(
        BcmMeasurement.Review.choices, read_only=True, help_text="Models use only sound and accepted ones."
    )

    def beside_columns(self, record: BcmMeasurement) -> dict[str, Any]:
        return {"spectrum": record.spectrum or {}, "review": record.review}

    def validate(self, values: dict[str, Any]) -> dict[str, Any]:
        spectrum = values.pop("spectrum", {})
        return values | spectrum


class DryWeightRecord(Record):
    kind = "dry_weights"


class OutcomeRecord(Record):
    kind = "outcomes"


class Whose(serializers.Serializer):
    patient_id = field_for(VARIABLES["patient_id"], required=True)


class Why(serializers.Serializer):
    fingerprint = serializers.CharField(
        max_length=64, help_text="Required. That of the record as you last read it."
    )
    why = serializers.CharField(
        max_length=MAX_REASON_LENGTH, default="", help_text="Needed to overwrite or remove a value."
    )


def correction_of(shape: type[Record]) -> type[Record]:
    return type(f"{shape.__name__}Correction", (Why, shape), {})


def receipt_of(shape: type[Record]) -> type[serializers.Serializer]:
    fields = {
        "status": serializers.ChoiceField(SAVED_STATUSES),
        "warnings": serializers.ListField(child=serializers.CharField()),
        "record": shape(),
    }
    return type(f"Saved{shape.__name__}", (serializers.Serializer,), fields)
