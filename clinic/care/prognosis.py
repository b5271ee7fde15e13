"""A stored risk of death as it would be said to a patient, and who is in the high-risk group."""

from dataclasses import dataclass
from datetime import timedelta

from django.db.models import Q, QuerySet

from clinic.models import Patient, Prediction
from predictors.prognosis.factors import RISK_GROUPS

PEOPLE = 100
HORIZONS = {"risk_1y": "a year", "risk_2y": "2 years", "risk_5y": "5 years"}
# A change is told against the latest estimate that is at least this much older.
COMPARED_AFTER = timedelta(days=90)

_HAS_GROUP = Q(details__has_key="risk_group")
# The unit's own model decides. The published count stands in only where that gives no group.
_IS_HIGH = Q(details__risk_group=RISK_GROUPS[-1]) | (~_HAS_GROUP & Q(details__published__high_risk=True))
_IS_PLACED = _HAS_GROUP | Q(details__published__high_risk=True) | Q(details__published__high_risk=False)


@dataclass(frozen=True)
class Outlook:
    """How many of 100 people like the patient are alive after some time."""

    within: str
    alive: int
    # The ends of the 95% interval.
    fewest: int | None
    most: int | None

    @property
    def died(self) -> int:
        return PEOPLE - self.alive

    @property
    def sentence(self) -> str:
        verb = "is" if self.alive == 1 else "are"
        return f"About {self.alive} of {PEOPLE} people like this {verb} alive in {self.within}"


def alive_of_100(risk: float) -> int:
    """The complement of the percentage that pages show, but never 0 or 100: nothing here is certain."""
    return min(max(PEOPLE - round(PEOPLE * risk), 1), PEOPLE - 1)


def outlooks(prediction: Prediction | None) -> list[Outlook]:
    """One for each time that the prediction gives a risk for, the nearest first."""
    risks = prediction.values if prediction else {}
    return [
        Outlook(
            within,
            alive_of_100(risk["value"]),
            fewest=None if risk["high"] is None else alive_of_100(risk["high"]),
            most=None if risk["low"] is None else alive_of_100(risk["low"]),
        )
        for name, within in HORIZONS.items()
        if (risk := risks.get(name))
    ]


def earlier_estimate(current: Prediction) -> Prediction | None:
    """The estimate to tell a change against: of about three months ago, or else the first of an earlier day.

    It is by the same version, so that a change of model never looks like a change in the patient.
    """
    same_model = current.patient.predictions.filter(family=current.family, version=current.version)
    estimates = same_model.exclude(value=None).order_by("at", "pk")

    earlier = estimates.filter(at__lte=current.at - COMPARED_AFTER).last() or estimates.first()
    zone = current.patient.unit.zone
    if earlier is None or earlier.at.astimezone(zone).date() == current.at.astimezone(zone).date():
        return None
    return earlier


def high_risk(patients: QuerySet[Patient]) -> QuerySet[Prediction]:
    """The current predictions that put one of these patients in the high-risk group."""
    return Prediction.objects.current("mortality").filter(_IS_HIGH, patient__in=patients)


def unplaced(patients: QuerySet[Patient]) -> QuerySet[Patient]:
    """Those of whom nothing says whether they are in it, and who must not pass for low risk."""
    placed = Prediction.objects.current("mortality").filter(_IS_PLACED, patient__in=patients)
    return patients.exclude(pk__in=placed.values("patient"))
