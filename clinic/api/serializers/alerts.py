"""Alerts, in the columns of their export."""

from rest_framework import serializers

from clinic.models import Alert


class AlertSerializer(serializers.ModelSerializer):
    patient_id = serializers.CharField(source="patient.identifier")
    definition = serializers.CharField(
        source="threshold.definition",
        allow_null=True,
        help_text="What was predicted. Null for a measured low.",
    )
    threshold = serializers.FloatField(source="threshold.risk", allow_null=True)
    acknowledged_by = serializers.CharField(allow_null=True)
    actions = serializers.ListField(
        child=serializers.ChoiceField(Alert.Action.choices),
        help_text="Empty while it waits, and where it was acknowledged together with a later alert.",
    )

    class Meta:
        model = Alert
        fields = [
            "id", "patient_id", "at", "raised_at", "cause", "sbp", "dbp", "low_limit", "withdrawn_at",
            "prediction", "definition", "risk", "threshold",
            "acknowledged_at", "acknowledged_by", "actions", "fluid_ml", "note",
        ]  # fmt: skip
