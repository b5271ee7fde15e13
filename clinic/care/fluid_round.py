"""The order of the fluid round, kept ahead of time so that a page reads only the patients that it shows."""

from collections.abc import Collection
from datetime import datetime, timedelta

from django.db.models import Exists, Max, OuterRef, QuerySet
from django.db.models.functions import Coalesce
from django.utils import timezone

from clinic.care.concerns.fluid import FAMILIES, fluid_statuses
from clinic.jobs import staleness
from clinic.models import FluidRank, FluidReview, Patient, Unit
from clinic.models.patients import BY_NAME

# What a reason for review can rest on.
TOPICS = (staleness.SUMMARIES, *FAMILIES)
# The round is weekly, so a patient returns to it on the same weekday.
REVIEW_LASTS = timedelta(days=6)


def rank(patients: QuerySet[Patient]) -> None:
    """Count these patients' reasons for review. Call it once one of `TOPICS` has been stored for them."""
    ranks = []
    for unit in Unit.objects.filter(patients__in=patients).distinct():
        for status in fluid_statuses(patients.filter(unit=unit), unit):
            urgent = sum(concern.urgent for concern in status.concerns)
            ranks.append(FluidRank(patient=status.patient, reasons=len(status.concerns), urgent=urgent))

    FluidRank.objects.bulk_create(
        ranks, update_conflicts=True, update_fields=["reasons", "urgent"], unique_fields=["patient"]
    )


def in_order(patients: QuerySet[Patient]) -> QuerySet[Patient]:
    """With `reasons` and `reviewed`: the most urgent reasons first, then the most reasons, then by name."""
    return patients.annotate(
        urgent=Coalesce("fluid_rank__urgent", 0),
        reasons=Coalesce("fluid_rank__reasons", 0),
        reviewed=Exists(_recent_reviews().filter(patient=OuterRef("pk"))),
    ).order_by("-urgent", "-reasons", *BY_NAME)


def reviewed_at(patient_ids: Collection[int]) -> dict[int, datetime]:
    """When each of these patients was last reviewed, for those whose review still lasts."""
    return dict(_recent_reviews().filter(patient__in=patient_ids).values_list("patient").annotate(Max("at")))


def _recent_reviews() -> QuerySet[FluidReview]:
    return FluidReview.objects.filter(at__gt=timezone.now() - REVIEW_LASTS)
