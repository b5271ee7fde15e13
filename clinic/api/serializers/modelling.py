"""Model versions and stored predictions."""

from typing import get_args

from rest_framework import serializers

from clinic.api.serializers.fields import StrictSerializer
from clinic.models import ModelVersion, Prediction
from predictors.catalogue import FAMILIES
from predictors.reporting.verdicts import Finding

FAMILY_CHOICES = [(name, entry.title) for name, entry in FAMILIES.items()]


def _metrics(help_text: str) -> serializers.Field:
    return serializers.DictField(child=serializers.FloatField(allow_null=True), help_text=help_text)


class VerdictSerializer(serializers.Serializer):
    outcome = serializers.CharField()
    finding = serializers.ChoiceField(get_args(Finding))
    acted_on = serializers.BooleanField(help_text="True for the one outcome that decides approval.")


class ModelSerializer(serializers.ModelSerializer):
    patient_id = serializers.CharField(
        source="patient.identifier", allow_null=True, help_text="Null for a model of all patients."
    )
    held_out = _metrics("On data that the model never saw.")
    baseline = _metrics("The simple baseline, on the same data.")
    decided_by = serializers.CharField(allow_null=True)
    verdicts = VerdictSerializer(many=True, source="outcome_verdicts")
    recommendation = serializers.CharField()
    needs_reason = serializers.BooleanField(help_text="Whether approving it takes a `reason`.")

    class Meta:
        model = ModelVersion
        fields = [
            "id", "family", "patient_id", "status", "method", "method_label", "summary", "beats_baseline",
            "held_out", "baseline", "trained_at", "decided_at", "decided_by", "verdicts", "rule_serves",
            "recommendation", "needs_reason", "approval_reason", "barred_because",
        ]  # fmt: skip


class ApprovalSerializer(StrictSerializer):
    reason = serializers.CharField(default="", allow_blank=True, help_text="Where the model `needs_reason`.")


class TrainingSerializer(StrictSerializer):
    family = serializers.ChoiceField(FAMILY_CHOICES)
    patient_id = serializers.CharField(required=False, help_text="For a personal model.")
    method = serializers.CharField(default=None, help_text="By default, the best on validation.")
    compare = serializers.BooleanField(default=False, help_text="Score the paper's comparators too.")
    protocol = serializers.ChoiceField(["default", "published"], default="default")

    def validate(self, values: dict) -> dict:
        methods = FAMILIES[values["family"]].methods
        if values["method"] not in (None, *methods):
            raise serializers.ValidationError({"method": f"The methods are: {', '.join(methods)}."})
        return values


class QuantitySerializer(serializers.Serializer):
    name = serializers.CharField()
    value = serializers.FloatField()
    unit = serializers.CharField(help_text="“%” marks a probability, which is given from 0 to 1.")
    low = serializers.FloatField(allow_null=True)
    high = serializers.FloatField(allow_null=True)

    def get_fields(self) -> dict[str, serializers.Field]:
        # A serializer has a `label` of its own, so this field cannot be declared as the others are.
        declared = super().get_fields()
        return {"name": declared["name"], "label": serializers.CharField(), **declared}


class PredictionSerializer(serializers.ModelSerializer):
    patient_id = serializers.CharField(source="patient.identifier")
    model = serializers.IntegerField(source="version_id", allow_null=True)
    quantities = QuantitySerializer(many=True, help_text="Empty where there is a `refusal`.")
    reasons = serializers.ListField(child=serializers.CharField())

    class Meta:
        model = Prediction
        fields = [
            "id", "patient_id", "family", "model", "at", "made_at", "is_current", "value", "baseline",
            "refusal", "quantities", "reasons", "inputs", "details",
        ]  # fmt: skip
