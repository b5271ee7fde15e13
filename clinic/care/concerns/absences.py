"""Has the patient come back from hospital or from elsewhere, with a dry weight that nobody has looked at since?"""

from collections.abc import Collection
from datetime import date, timedelta

from django.db.models import Exists, OuterRef, Subquery

from clinic.care.concerns.concern import Concern, Evidence
from clinic.models import Absence, FluidReview, Unit
from predictors.reporting import wording

# By then the sessions themselves show whether the dry weight holds.
ASKS_FOR = timedelta(days=35)
LABELS = {"hospital": "Back from hospital", "away": "Back from time away"}


def unreviewed_returns(patient_ids: Collection[int], unit: Unit, today: date) -> dict[int, Concern]:
    """A concern for each of these patients who is back, and has had no fluid review since. It takes one query."""
    reviews = FluidReview.objects.filter(patient=OuterRef("patient")).order_by("-at")
    returns = (
        Absence.objects.filter(patient__in=patient_ids, ends_on__range=(today - ASKS_FOR, today))
        .exclude(Exists(Absence.objects.covering(today).filter(patient=OuterRef("patient"))))
        .annotate(reviewed_at=Subquery(reviews.values("at")[:1]))
        .order_by("ends_on")
    )

    concerns = {}
    for absence in returns:
        assert absence.ends_on
        if absence.reviewed_at is None or absence.reviewed_at.astimezone(unit.zone).date() < absence.ends_on:
            period = f"{wording.day(absence.away_from)} to {wording.day(absence.ends_on)}"
            detail = f"{period}; the dry weight has not been reviewed since"
            concerns[absence.patient_id] = Concern(LABELS[absence.whereabouts], detail, Evidence.FLUID)
    return concerns
