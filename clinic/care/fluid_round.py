"""The order of the fluid round, kept ahead of time so that a page reads only the patients that it shows."""

from datetime import date, timedelta

from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce
from django.db.models.lookups import GreaterThan
from django.utils import timezone

from clinic.care.concerns.fluid import FAMILIES
from clinic.care.fluid_triage import triage
from clinic.jobs import staleness
from clinic.models import FluidRank, FluidReview, Patient, Shift, Unit
from clinic.models.patients import BY_NAME
from clinic.models.schedules import WEEK_IN_FORCE

# What a reason for review can rest on.
TOPICS = (staleness.SUMMARIES, *FAMILIES)
# The round is weekly, so a patient returns to it on the same weekday.
REVIEW_LASTS = timedelta(days=6)

# For the patients of `in_order`.
CHANGED = Q(has_changed=True)


def rank(patients: QuerySet[Patient]) -> None:
    """Count these patients' changes and reasons. Call it once a review or one of `TOPICS` is stored for them."""
    ranks = []
    for unit in Unit.objects.filter(patients__in=patients).distinct():
        for each in triage(patients.filter(unit=unit), unit):
            concerns = each.status.concerns
            ranks.append(
                FluidRank(
                    patient=each.status.patient,
                    changes=each.change_count,
                    reasons=len(concerns),
                    urgent=sum(concern.urgent for concern in concerns),
                )
            )

    FluidRank.objects.bulk_create(
        ranks,
        update_conflicts=True,
        update_fields=["changes", "reasons", "urgent"],
        unique_fields=["patient"],
    )


def in_order(patients: QuerySet[Patient], shift: Shift | None = None) -> QuerySet[Patient]:
    """Those who changed first, then by the most urgent reasons, the most reasons, and name.

    With a `shift`, only those who come on it on some day of their week.
    """
    if shift:
        patients = patients.alias(week=WEEK_IN_FORCE).filter(week__contains=shift.value)

    reviews = FluidReview.objects.filter(patient=OuterRef("pk"))
    return patients.annotate(
        has_changed=GreaterThan(Coalesce("fluid_rank__changes", 0), 0),
        urgent=Coalesce("fluid_rank__urgent", 0),
        reasons=Coalesce("fluid_rank__reasons", 0),
        reviewed=Exists(reviews.filter(at__gt=timezone.now() - REVIEW_LASTS)),
        ask_again_on=Subquery(reviews.order_by("-at", "-pk").values("ask_again_on")[:1]),
    ).order_by("-has_changed", "-urgent", "-reasons", *BY_NAME)


def due(today: date) -> Q:
    """Picks, of `in_order`, those who changed, whose month is up, or whose reasons await this week's review."""
    awaits_review = Q(reasons__gt=0, reviewed=False, ask_again_on__isnull=True)
    return CHANGED | Q(ask_again_on__lte=today) | awaits_review
