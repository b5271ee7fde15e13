from django.db.models import QuerySet

from clinic.accounts import access
from clinic.api.filters import JobFilterSet
from clinic.api.serializers.jobs import JobSerializer
from clinic.api.views.base import AuditedReadViewSet
from clinic.models import Job


class JobViewSet(AuditedReadViewSet[Job]):
    """Work for the workers. Ask again until `state` is done or failed."""

    roles = access.EVERY_ROLE
    queryset = Job.objects.none()
    serializer_class = JobSerializer
    filterset_class = JobFilterSet

    def get_queryset(self) -> QuerySet[Job]:
        return access.jobs(self.user)

    def patient_shown_by(self, row: Job) -> None:
        return None
