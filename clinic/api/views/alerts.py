"""Alerts, with what was done about each."""

from django.db.models import QuerySet

from clinic.accounts import access
from clinic.api.filters import AlertFilterSet
from clinic.api.serializers.alerts import AlertSerializer
from clinic.api.views.base import AuditedReadViewSet
from clinic.models import Alert


class AlertViewSet(AuditedReadViewSet[Alert]):
    roles = access.CLINICIANS
    audit_subject = "Alerts"
    queryset = Alert.objects.none()
    serializer_class = AlertSerializer
    filterset_class = AlertFilterSet

    def get_queryset(self) -> QuerySet[Alert]:
        theirs = Alert.objects.filter(patient__in=self.patients())
        return theirs.select_related("patient", "threshold", "acknowledged_by")
