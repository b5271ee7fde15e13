from rest_framework import serializers

from clinic.models import Job


class JobSerializer(serializers.ModelSerializer):
    """Admins read jobs too, so nothing here says whose a job is."""

    model = serializers.IntegerField(
        source="result.version", read_only=True, allow_null=True, help_text="The model that it trained."
    )

    class Meta:
        model = Job
        fields = read_only_fields = [
            "id", "kind", "title", "state", "progress", "step", "error", "model",
            "created_at", "started_at", "finished_at",
        ]  # fmt: skip
