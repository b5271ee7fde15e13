import django_filters
from django.db.models import QuerySet
from rest_framework import serializers

from clinic.accounts import access
from clinic.api.endpoint import Readable
from clinic.api.filters import filter_set, period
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


class Jobs(Readable):
    """Work for the workers. Ask again until `state` is done or failed."""

    roles = access.EVERY_ROLE
    queryset = Job.objects.none()
    serializer_class = JobSerializer
    filterset_class = filter_set(
        kind=django_filters.CharFilter(),
        state=django_filters.ChoiceFilter(choices=Job.State.choices),
        **period("created_at"),
    )

    def get_queryset(self) -> QuerySet[Job]:
        return access.jobs(self.request.user)

    def patient_key(self, row: Job) -> None:
        return None
