"""The seven kinds of record. Every change goes through `clinic.records`, as the pages' do."""

from typing import Any

import django_filters
from django.db.models import Exists, OuterRef, Prefetch, QuerySet
from django.utils import timezone
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework.request import Request
from rest_framework.response import Response

from clinic import records
from clinic.accounts import access
from clinic.api.endpoint import Readable
from clinic.api.feed import Feed
from clinic.api.filters import filter_set, flag_filter, patient_filter, period
from clinic.api.serializers import records as serializers
from clinic.models import Patient, Unit
from clinic.models.clinical import TABLES
from clinic.refusal import Refusal
from predictors.schema.kinds import KINDS
from predictors.schema.variables import VARIABLES


class Records(Readable):
    """A subclass names its `serializer_class`, and takes its table, filters and schema from that."""

    roles = access.CLINICIANS

    def __init_subclass__(cls) -> None:
        shape = cls.serializer_class
        kind = KINDS[shape.kind]
        cls.kind, cls.subject, cls.queryset = kind.name, kind.label, TABLES[kind.name].objects.none()
        cls.correction, cls.receipt = serializers.correction_of(shape), serializers.receipt_of(shape)
        if kind.dated_by:
            choices = [variable for variable in kind.variables if variable.type == "choice"]
            cls.filterset_class = filter_set(
                patient_id=patient_filter(),
                **period(kind.dated_by, timed=VARIABLES[kind.dated_by].type == "time"),
                **{
                    each.code: django_filters.ChoiceFilter(choices=[*each.choices.items()])
                    for each in choices
                },
            )
        schemas = {
            "create": extend_schema(responses={200: cls.receipt, 201: cls.receipt}),
            "partial_update": extend_schema(request=cls.correction, responses=cls.receipt),
            "destroy": extend_schema(parameters=[serializers.Why]),
        }
        own = {
            name: schema for name, schema in schemas.items() if getattr(cls, name) is getattr(Records, name)
        }
        extend_schema_view(**own)(cls)

    def get_queryset(self) -> QuerySet:
        # With a join, SQLite sorts all the patients' rows for each page. This way it reads them in order.
        in_scope = Exists(self.patients().filter(pk=OuterRef("patient")))
        owners = Prefetch("patient", Patient.objects.select_related("unit"))
        return TABLES[self.kind].objects.filter(in_scope).prefetch_related(owners)

    def create(self, request: Request) -> Response:
        """Add a record, or fill its empty cells. A repeat does no harm; other values for it are a conflict."""
        unit = self.unit_of(request.data if isinstance(request.data, dict) else {})
        with timezone.override(unit.zone):
            values = self.valid(self.serializer_class(data=request.data))
        try:
            saved = records.add(self.kind, values, request.user, unit)
        except records.Conflict as conflict:
            self.audit_view([conflict.record])
            raise
        return self.answer(saved)

    def partial_update(self, request: Request, id: int) -> Response:
        """Change the values that are sent; null empties one. The old ones stay in the patient's history."""
        record = self.get_object()
        patient = serializers.patient_of(record)
        why = self.valid(serializers.Why(data=request.data))
        with timezone.override(patient.unit.zone):
            changes = self.valid(self.correction(record, data=request.data, partial=True))
        changes = {name: value for name, value in changes.items() if name not in why}
        if record != patient and changes.pop("patient_id", patient.identifier) != patient.identifier:
            raise Refusal("A record cannot move to another patient. Remove it, and add it again.")
        return self.answer(records.correct(record, changes, request.user, why["why"], why["fingerprint"]))

    def destroy(self, request: Request, id: int) -> Response:
        """Remove a record that was entered in error. Its values stay in the patient's history."""
        record = self.get_object()
        why = self.valid(serializers.Why(data=request.query_params))
        records.remove(record, request.user, why["why"], why["fingerprint"])
        return Response(status=204)

    def unit_of(self, sent: dict[str, Any]) -> Unit:
        """The patient's unit, whose clock a time with no offset is read by."""
        identifier = self.valid(serializers.Whose(data=sent))["patient_id"]
        patient = self.patients().select_related("unit").filter(identifier=identifier).first()
        return patient.unit if patient else self.unit_of_stranger(sent)

    def unit_of_stranger(self, sent: dict[str, Any]) -> Unit:
        raise records.Invalid(("patient_id", "No patient has this ID. Add the patient first."))

    def answer(self, saved: records.Saved) -> Response:
        if saved.status == "unchanged":
            self.audit_view([saved.record])
        return Response(self.receipt(saved).data, status=201 if saved.status == "new" else 200)


class Patients(Records):
    serializer_class = serializers.PatientRecord
    filterset_class = filter_set(
        patient_id=patient_filter("identifier"),
        unit=django_filters.CharFilter("unit__name", help_text="The unit's name."),
        under_care=flag_filter("left_on", "isnull"),
    )
    # A patient who leaves is given an outcome.
    http_method_names = ["get", "head", "post", "patch"]

    def get_queryset(self) -> QuerySet[Patient]:
        return self.patients().select_related("unit")

    def patient_key(self, row: Patient) -> int:
        return row.pk

    def unit_of_stranger(self, sent: dict[str, Any]) -> Unit:
        return self.unit(sent.get("unit") or None)


class Sessions(Records):
    serializer_class = serializers.SessionRecord


class Readings(Feed, Records):
    serializer_class = serializers.ReadingRecord


class Labs(Records):
    serializer_class = serializers.LabRecord


class Bcm(Records):
    serializer_class = serializers.BcmRecord


class DryWeights(Records):
    serializer_class = serializers.DryWeightRecord
    writers = access.NEPHROLOGISTS


class Outcomes(Records):
    serializer_class = serializers.OutcomeRecord
