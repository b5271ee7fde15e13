"""Model versions and stored predictions. Only nephrologists are shown the mortality family."""

from collections.abc import Callable

import django_filters
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from clinic.accounts import access
from clinic.api.endpoint import Readable
from clinic.api.fields import Strict
from clinic.api.filters import KeyFilter, filter_set, flag_filter, patient_filter, period
from clinic.api.jobs import JobSerializer
from clinic.modelling import approval
from clinic.modelling.requests import TrainingRequest
from clinic.models import ModelVersion, Prediction, User
from predictors.catalogue import FAMILIES

FAMILY_CHOICES = [(name, entry.title) for name, entry in FAMILIES.items()]


def _metrics(help_text: str) -> serializers.Field:
    return serializers.DictField(child=serializers.FloatField(allow_null=True), help_text=help_text)


class ModelSerializer(serializers.ModelSerializer):
    patient_id = serializers.CharField(
        source="patient.identifier", allow_null=True, help_text="Null for a model of all patients."
    )
    held_out = _metrics("On data that the model never saw.")
    baseline = _metrics("The simple baseline, on the same data.")
    decided_by = serializers.CharField(allow_null=True)

    class Meta:
        model = ModelVersion
        fields = [
            "id", "family", "patient_id", "status", "method", "method_label", "summary", "beats_baseline",
            "held_out", "baseline", "trained_at", "decided_at", "decided_by",
        ]  # fmt: skip


class TrainingSerializer(Strict):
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


class Models(Readable):
    roles, writers = access.CLINICIANS, access.NEPHROLOGISTS
    subject = "Personal models"
    queryset = ModelVersion.objects.none()
    serializer_class = ModelSerializer
    filterset_class = filter_set(
        family=django_filters.ChoiceFilter(choices=FAMILY_CHOICES),
        status=django_filters.ChoiceFilter(choices=ModelVersion.Status.choices),
        patient_id=patient_filter(),
    )

    def get_queryset(self) -> QuerySet[ModelVersion]:
        return access.model_versions(self.request.user).select_related("patient", "decided_by")

    @extend_schema(request=TrainingSerializer, responses={202: JobSerializer})
    def create(self, request: Request) -> Response:
        """Queue training. The job ends with a candidate, which serves nobody until it is approved."""
        asked = self.valid(TrainingSerializer(data=request.data))
        if "patient_id" in asked:
            asked["patient"] = self.patients().filter(identifier=asked.pop("patient_id")).first()
            if asked["patient"] is None:
                raise serializers.ValidationError({"patient_id": ["No patient has this ID."]})
        job = TrainingRequest(**asked, author=request.user).queue()
        return Response(JobSerializer(job).data, status=202)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def approve(self, request: Request, id: int) -> Response:
        """Put this version in use, in place of the one that is."""
        return self.decide(approval.approve)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def withdraw(self, request: Request, id: int) -> Response:
        """Take this version out of use."""
        return self.decide(approval.withdraw)

    def decide(self, decision: Callable[[ModelVersion, User], None]) -> Response:
        version = self.get_object()
        decision(version, self.request.user)
        return Response(ModelSerializer(version).data)


class QuantitySerializer(serializers.Serializer):
    name = serializers.CharField()
    label = serializers.CharField()
    value = serializers.FloatField()
    unit = serializers.CharField(help_text="“%” marks a probability, which is given from 0 to 1.")
    low = serializers.FloatField(allow_null=True)
    high = serializers.FloatField(allow_null=True)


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


class Predictions(Readable):
    roles = access.CLINICIANS
    subject = "Predictions"
    queryset = Prediction.objects.none()
    serializer_class = PredictionSerializer
    filterset_class = filter_set(
        patient_id=patient_filter(),
        family=django_filters.ChoiceFilter(choices=FAMILY_CHOICES),
        model=KeyFilter("version"),
        current=flag_filter(
            "is_current", help_text="True by default. False lists those replaced or withdrawn."
        ),
        **period("at"),
    )

    def get_queryset(self) -> QuerySet[Prediction]:
        families = access.families(self.request.user)
        found = Prediction.objects.filter(patient__in=self.patients(), family__in=families)
        if self.action == "list" and "current" not in self.request.query_params:
            found = found.filter(is_current=True)
        return found.select_related("patient")
