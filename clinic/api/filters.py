"""Filters that refuse what they do not understand. A misspelt one would otherwise return every patient's rows."""

from datetime import UTC, datetime
from typing import Any

import django_filters
from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db.models import QuerySet
from django_filters.rest_framework import DjangoFilterBackend
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request

from clinic.api.fields import printable

LARGEST_KEY = 2**63 - 1


class KnownFilters(DjangoFilterBackend):
    def filter_queryset(self, request: Request, queryset: QuerySet, view: Any) -> QuerySet:
        if view.action != "list":
            return queryset
        known = [*view.filterset_class.base_filters, "cursor", "page_size"]
        for name, values in request.query_params.lists():
            if name not in known:
                raise ValidationError({printable(name): [f"The filters here are: {', '.join(known)}."]})
            if len(values) > 1 or not values[0].strip():
                raise ValidationError({name: ["Give one value, or leave the filter out."]})
        return super().filter_queryset(request, queryset, view)


class KeyFilter(django_filters.NumberFilter):
    field_class = forms.IntegerField

    def __init__(self, field_name: str, **options: Any) -> None:
        super().__init__(field_name, min_value=1, max_value=LARGEST_KEY, **options)


def patient_filter(field_name: str = "patient__identifier") -> django_filters.Filter:
    return django_filters.CharFilter(field_name, help_text="The patient's identifier.")


def flag_filter(field_name: str, lookup: str = "exact", **options: Any) -> django_filters.Filter:
    """django-filter's own reads anything but true or false as no filter."""
    choices = [("true", "true"), ("false", "false")]
    return django_filters.TypedChoiceFilter(
        field_name, lookup, choices=choices, coerce="true".__eq__, **options
    )


def period(field_name: str, *, timed: bool = True) -> dict[str, django_filters.Filter]:
    kind, limits = django_filters.DateFilter, []
    if timed:
        # Nearer the ends of the calendar, a time cannot be turned into UTC.
        first, last = datetime(1800, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)
        kind, limits = django_filters.IsoDateTimeFilter, [MinValueValidator(first), MaxValueValidator(last)]
    return {
        "since": kind(field_name, "gte", validators=limits, help_text=f"`{field_name}` is this or later."),
        "before": kind(field_name, "lt", validators=limits, help_text=f"`{field_name}` is before this."),
    }


def filter_set(**filters: django_filters.Filter) -> type[django_filters.FilterSet]:
    return type("Filters", (django_filters.FilterSet,), filters)
