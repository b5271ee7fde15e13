"""The order of the fluid round, kept ahead of time so that a page reads only the patients that it shows."""

from django.db.models import Exists, OuterRef, QuerySet
from django.db.models.functions import Coalesce

from clinic.care.fluid import FAMILIES, recent_reviews, standings
from clinic.jobs import staleness
from clinic.models import FluidRank, Patient, Unit
from clinic.models.patients import BY_NAME

# What a reason for review can rest on.
TOPICS = (staleness.SUMMARIES, *FAMILIES)


def rank(patients: QuerySet[Patient]) -> None:
    """Call it once one of `TOPICS` has been stored for these patients."""
    ranks = [
        FluidRank(patient=one.patient, reasons=len(one.reasons), urgent=sum(r.urgent for r in one.reasons))
        for unit in Unit.objects.filter(patients__in=patients).distinct()
        for one in standings(patients.filter(unit=unit), unit).values()
    ]
    FluidRank.objects.bulk_create(
        ranks, update_conflicts=True, update_fields=["reasons", "urgent"], unique_fields=["patient"]
    )


def in_order(patients: QuerySet[Patient]) -> QuerySet[Patient]:
    """With `reasons` and `reviewed`: the most urgent reasons first, then the most reasons, then by name."""
    return patients.annotate(
        urgent=Coalesce("fluid_rank__urgent", 0),
        reasons=Coalesce("fluid_rank__reasons", 0),
        reviewed=Exists(recent_reviews().filter(patient=OuterRef("pk"))),
    ).order_by("-urgent", "-reasons", *BY_NAME)
