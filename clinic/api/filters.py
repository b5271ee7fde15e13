"""Filters that refuse what they do not understand. A misspelt one would otherwise return every patient's rows."""

from datetime import UTC, datetime

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db.models import QuerySet
from django_filters import rest_framework as filters
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.viewsets import GenericViewSet

from clinic.api.serializers.fields import printable
from clinic.api.serializers.modelling import FAMILY_CHOICES
from clinic.models import Alert, Job, ModelVersion, Patient, Upload
from clinic.models.merges import known_as
from predictors.schema.kinds import FILE_KINDS, Kind

MAX_ID = 2**63 - 1
# Nearer the ends of the calendar, a time cannot be turned into UTC.
TIME_LIMITS = [
    MinValueValidator(datetime(1800, 1, 1, tzinfo=UTC)),
    MaxValueValidator(datetime(9000, 1, 1, tzinfo=UTC)),
]


class StrictFilterBackend(filters.DjangoFilterBackend):
    def filter_queryset(self, request: Request, queryset: QuerySet, view: GenericViewSet) -> QuerySet:
        if view.action != "list":
            return queryset

        known = [*self.get_filterset_class(view, queryset).base_filters, "cursor", "page_size"]
        for name, values in request.query_params.lists():
            if name not in known:
                raise ValidationError({printable(name): [f"The filters here are: {', '.join(known)}."]})
            if len(values) > 1 or not values[0].strip():
                raise ValidationError({name: ["Give one value, or leave the filter out."]})
        return super().filter_queryset(request, queryset, view)


class IntegerFilter(filters.NumberFilter):
    field_class = forms.IntegerField


def patient_filter(field_name: str = "patient") -> filters.Filter:
    def of_patient(rows: QuerySet, name: str, identifier: str) -> QuerySet:
        return rows.filter(**{name: Patient.objects.filter(known_as([identifier])).values("pk")[:1]})

    return filters.CharFilter(
        field_name, method=of_patient, help_text="The patient's ID, or one that they retired."
    )


def flag_filter(field_name: str, lookup: str = "exact", help_text: str = "") -> filters.Filter:
    """Takes true or false alone. django-filter's own reads anything else as no filter."""
    choices = [("true", "true"), ("false", "false")]
    return filters.TypedChoiceFilter(
        field_name, lookup, choices=choices, coerce="true".__eq__, help_text=help_text
    )


def period_filters(field_name: str, *, timed: bool = True) -> tuple[filters.Filter, filters.Filter]:
    """The filters `since` and `before`."""
    filter_class, limits = (filters.IsoDateTimeFilter, TIME_LIMITS) if timed else (filters.DateFilter, [])
    return (
        filter_class(field_name, "gte", validators=limits, help_text=f"`{field_name}` is this or later."),
        filter_class(field_name, "lt", validators=limits, help_text=f"`{field_name}` is before this."),
    )


def record_filter_set(kind: Kind) -> type[filters.FilterSet]:
    """Filters by patient, by period, and by each of the kind's choices."""
    declared = {"patient_id": patient_filter()}
    for variable in kind.variables:
        if variable.code == kind.dated_by:
            declared["since"], declared["before"] = period_filters(
                variable.code, timed=variable.type == "time"
            )
        elif variable.type == "choice":
            declared[variable.code] = filters.ChoiceFilter(choices=list(variable.choices.items()))
    return type("RecordFilterSet", (filters.FilterSet,), declared)


class PatientFilterSet(filters.FilterSet):
    patient_id = patient_filter("pk")
    unit = filters.CharFilter("unit__name", help_text="The unit's name.")
    under_care = flag_filter("left_on", "isnull")


class UploadFilterSet(filters.FilterSet):
    kind = filters.ChoiceFilter(choices=[(name, kind.label) for name, kind in FILE_KINDS.items()])
    state = filters.ChoiceFilter(choices=Upload.State.choices)
    since, before = period_filters("created_at")


class JobFilterSet(filters.FilterSet):
    kind = filters.CharFilter()
    state = filters.ChoiceFilter(choices=Job.State.choices)
    since, before = period_filters("created_at")


class ModelFilterSet(filters.FilterSet):
    family = filters.ChoiceFilter(choices=FAMILY_CHOICES)
    status = filters.ChoiceFilter(choices=ModelVersion.Status.choices)
    patient_id = patient_filter()


class PredictionFilterSet(filters.FilterSet):
    patient_id = patient_filter()
    family = filters.ChoiceFilter(choices=FAMILY_CHOICES)
    model = IntegerFilter("version", min_value=1, max_value=MAX_ID)
    current = flag_filter("is_current", help_text="True by default. False lists those replaced or withdrawn.")
    since, before = period_filters("at")


class AlertFilterSet(filters.FilterSet):
    patient_id = patient_filter()
    cause = filters.ChoiceFilter(choices=Alert.Cause.choices)
    unacknowledged = flag_filter("acknowledged_at", "isnull")
    since, before = period_filters("at")
