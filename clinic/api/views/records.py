"""An endpoint for each kind of record. Every change goes through `clinic.records`, as the pages' do."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

from django.db.models import Exists, Model, OuterRef, Prefetch, QuerySet
from django.utils import timezone
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import status
from rest_framework.request import Request
from rest_framework.response import Response

from clinic import records
from clinic.accounts import access
from clinic.api.filters import PatientFilterSet, record_filter_set
from clinic.api.serializers import records as serializers
from clinic.api.serializers.fields import validated
from clinic.api.views.base import AuditedReadViewSet
from clinic.intake import on_record
from clinic.models import Patient, Unit
from clinic.models.merges import known_as, survivor_of
from clinic.records.kind import RecordKind
from clinic.refusal import Refusal


class RecordViewSet(AuditedReadViewSet[Model]):
    roles = access.CLINICIANS
    # A subclass names this, and `record_endpoint` derives the rest.
    serializer_class: type[serializers.RecordSerializer]
    filterset_class: type | None = None

    @property
    def kind(self) -> RecordKind:
        return self.serializer_class.kind

    def get_queryset(self) -> QuerySet:
        # With a join, SQLite sorts all the patients' rows for each page. This way it reads them in order.
        in_scope = Exists(self.patients().filter(pk=OuterRef("patient")))
        owners = Prefetch("patient", Patient.objects.select_related("unit"))
        return self.kind.records.filter(in_scope).prefetch_related(owners)

    def patient_shown_by(self, row: Model) -> int:
        return self.kind.patient_pk(row)

    def create(self, request: Request) -> Response:
        """Add a record, or fill its empty cells. A repeat does no harm; other values for it are a conflict."""
        unit = self.unit_of(request.data if isinstance(request.data, dict) else {})
        with timezone.override(unit.zone):
            values = validated(self.serializer_class(data=request.data))
        values, notes = on_record.placed(self.kind, values, self.user, unit)

        try:
            saved = records.add(self.kind.name, values, self.user, unit)
        except records.Conflict as conflict:
            self.audit_view([conflict.record])
            raise
        return self.saved_response(replace(saved, warnings=notes + saved.warnings))

    def partial_update(self, request: Request, id: int) -> Response:
        """Change the values that are sent; null empties one. The old ones stay in the patient's history."""
        record = self.get_object()
        patient = serializers.patient_of(record)
        edit = validated(serializers.EditSerializer(data=request.data))
        with timezone.override(patient.unit.zone):
            correction = serializers.correction_serializer(self.serializer_class)
            sent = validated(correction(record, data=request.data, partial=True))

        changes = {name: value for name, value in sent.items() if name not in edit}
        if record != patient:
            named = known_as([changes.pop("patient_id", patient.identifier)])
            if not self.patients().filter(named, pk=patient.pk).exists():
                raise Refusal("A record cannot move to another patient. Remove it, and add it again.")
        return self.saved_response(
            records.correct(record, changes, self.user, edit["why"], edit["fingerprint"])
        )

    def destroy(self, request: Request, id: int) -> Response:
        """Remove a record that was entered in error. Its values stay in the patient's history."""
        record = self.get_object()
        edit = validated(serializers.EditSerializer(data=request.query_params))
        records.remove(record, self.user, edit["why"], edit["fingerprint"])
        return Response(status=status.HTTP_204_NO_CONTENT)

    def unit_of(self, sent: Mapping[str, object]) -> Unit:
        """The patient's unit, whose clock a time with no offset is read by."""
        identifier = validated(serializers.PatientIdSerializer(data=sent))["patient_id"]
        patient = self.patients().select_related("unit").filter(known_as([identifier])).first()
        return patient.unit if patient else self.unit_of_unknown_patient(sent)

    def unit_of_unknown_patient(self, sent: Mapping[str, object]) -> Unit:
        raise records.Invalid(("patient_id", "No patient has this ID. Add the patient first."))

    def saved_response(self, saved: records.Saved) -> Response:
        if saved.status == "unchanged":
            self.audit_view([saved.record])

        code = status.HTTP_201_CREATED if saved.status == "new" else status.HTTP_200_OK
        return Response(serializers.saved_serializer(self.serializer_class)(saved).data, status=code)


V = TypeVar("V", bound=RecordViewSet)


def record_endpoint(view: type[V]) -> type[V]:
    """Give a viewset the writers, filters and OpenAPI schema that follow from its serializer's kind."""
    serializer = view.serializer_class
    kind = serializer.kind
    view.writers, view.audit_subject, view.queryset = kind.writers, kind.label, kind.records.none()
    view.filterset_class = view.filterset_class or record_filter_set(kind.schema)

    saved = serializers.saved_serializer(serializer)
    schemas = {
        "create": extend_schema(responses={200: saved, 201: saved}),
        "partial_update": extend_schema(
            request=serializers.correction_serializer(serializer), responses=saved
        ),
        "destroy": extend_schema(parameters=[serializers.EditSerializer]),
    }
    inherited = {action: schema for action, schema in schemas.items() if action not in vars(view)}
    return extend_schema_view(**inherited)(view)


@record_endpoint
class PatientViewSet(RecordViewSet):
    serializer_class = serializers.PatientRecordSerializer
    filterset_class = PatientFilterSet
    # A patient who leaves is given an outcome.
    http_method_names = ["get", "head", "post", "patch"]

    def get_queryset(self) -> QuerySet[Patient]:
        return self.patients().select_related("unit", "schedule")

    def get_object(self) -> Model:
        """The `id` of a patient who has been merged reads the survivor."""
        survivor = survivor_of(self.kwargs["id"], self.patients()) if self.action == "retrieve" else None
        return survivor or super().get_object()

    def unit_of_unknown_patient(self, sent: Mapping[str, object]) -> Unit:
        return self.unit_named(sent.get("unit") or None)


@record_endpoint
class SessionViewSet(RecordViewSet):
    serializer_class = serializers.SessionRecordSerializer


@record_endpoint
class LabViewSet(RecordViewSet):
    serializer_class = serializers.LabRecordSerializer


@record_endpoint
class BcmViewSet(RecordViewSet):
    serializer_class = serializers.BcmRecordSerializer


@record_endpoint
class DryWeightViewSet(RecordViewSet):
    serializer_class = serializers.DryWeightRecordSerializer


@record_endpoint
class PrescriptionViewSet(RecordViewSet):
    serializer_class = serializers.PrescriptionRecordSerializer


@record_endpoint
class AbsenceViewSet(RecordViewSet):
    serializer_class = serializers.AbsenceRecordSerializer


@record_endpoint
class OutcomeViewSet(RecordViewSet):
    serializer_class = serializers.OutcomeRecordSerializer
