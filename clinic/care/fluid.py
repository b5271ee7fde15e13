"""Where each patient stands on fluid, and why they need review."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from django.db.models import Exists, Max, OuterRef, QuerySet, Subquery
from django.db.models.functions import Coalesce
from django.utils import timezone

from clinic.models import BcmMeasurement, DryWeight, FluidReview, Patient, Prediction, Session, Summary, Unit
from clinic.models.units import MIN_SESSIONS_FOR_A_SHARE
from predictors.dialysis.age import ADULT_AGE
from predictors.schema.variables import VARIABLES

FAMILIES = ("hydration", "dry-weight")
OH = VARIABLES["oh_l"]
# Older records give no reason for review.
SESSIONS_COUNT_FOR, BCM_COUNTS_FOR = timedelta(days=35), timedelta(days=OH.shelf_life_days or 0)
# The round is weekly, so a patient returns to it on the same weekday.
REVIEW_LASTS = timedelta(days=6)
# Measurements this close belong to one visit; and one this soon before a session can take its weight.
ONE_VISIT, BEFORE_SESSION = timedelta(hours=12), timedelta(hours=2)
# A rough normal ECW, as a share of weight and for an adult of unknown weight, where the unit records none.
ECW_PER_KG, ADULT_ECW_L = 0.22, 15.0
# Overload with a systolic under this carries the highest risk.
LOW_SYSTOLIC = 130
# How far a weight may lie from the prescription before it is a reason: a share of it, up to a most in kg.
POST_WEIGHT_GAP = (0.02, 1.0)
BCM_GAP = (0.04, 2.0)


class Reason(NamedTuple):
    label: str
    detail: str
    urgent: bool = False


@dataclass(frozen=True)
class Standing:
    patient: Patient
    today: date
    # Empty until the worker has summarised the patient.
    summary: Summary
    prescribed: DryWeight | None
    # The latest of `_weighed_measurements`.
    bcm: BcmMeasurement | None
    hydration: Prediction | None
    suggestion: Prediction | None
    reviewed_at: datetime | None

    @property
    def is_child(self) -> bool:
        return self.patient.age < ADULT_AGE

    @property
    def is_summarised(self) -> bool:
        return self.summary.patient_id is not None

    @property
    def normal_weight(self) -> float | None:
        return self.bcm.weight - self.bcm.oh_l if self.bcm else None

    @property
    def overload_l(self) -> float | None:
        """The pre-dialysis OH at which this patient would reach the unit's limit for OH/ECW."""
        if self.bcm and self.bcm.ecw_l:
            normal_ecw = self.bcm.ecw_l - self.bcm.oh_l
        elif weight := self.prescribed.dry_weight_kg if self.prescribed else self.normal_weight:
            normal_ecw = ECW_PER_KG * weight
        elif self.is_child:
            return None
        else:
            normal_ecw = ADULT_ECW_L
        limit = self.patient.unit.overload_percent
        return normal_ecw * limit / (100 - limit)

    @property
    def has_sessions(self) -> bool:
        return self._within(self.summary.last_session_on, SESSIONS_COUNT_FOR)

    @property
    def has_measurement(self) -> bool:
        return self._within(self.summary.oh_on, BCM_COUNTS_FOR)

    @cached_property
    def reasons(self) -> list[Reason]:
        if self.patient.left_on:
            return []
        found = [*self._hydration(), *self._tolerance(), *self._prescription()]
        return sorted(found, key=lambda reason: not reason.urgent)

    def _within(self, day: date | None, span: timedelta) -> bool:
        return day is not None and self.today - day <= span

    def _hydration(self) -> Iterator[Reason]:
        if not self.has_measurement:
            return
        summary = self.summary
        oh, share, day, how = summary.oh_l, summary.oh_percent, summary.oh_on, "measured"
        # Sessions since the measurement may have dealt with what it found, or let fluid build up.
        details = self.hydration.hydration_details if self.hydration else None
        trail = details["pre_dialysis"] if details else None
        if trail and trail["at"] and (last := trail["at"][-1].date()) - day > REVIEW_LASTS:
            oh, share, day, how = trail["oh_l"][-1], None, last, "estimated"
        if share is None:
            overloaded, relative = self.overload_l is not None and oh > self.overload_l, ""
        else:
            overloaded, relative = share > self.patient.unit.overload_percent, f", {share:.0f}% of ECW"
        detail = f"OH {OH.show(oh)}{relative if overloaded else ''}, {how} {day.day} {day:%b}"
        sbp = summary.pre_sbp if self.has_sessions and not self.is_child else None
        if overloaded and sbp is not None and round(sbp) < LOW_SYSTOLIC:
            yield Reason("Overload, low pressure", f"{detail}; systolic {sbp:.0f} mmHg", urgent=True)
        elif overloaded:
            yield Reason("Overload", detail)
        elif round(oh, 1) < 0:
            yield Reason("Arrives dry", detail)

    def _tolerance(self) -> Iterator[Reason]:
        if not self.has_sessions:
            return
        summary = self.summary
        low, charted = summary.nadir_sessions, summary.cuff_sessions
        if self.patient.unit.is_frequent(low, charted):
            yield Reason("Frequent hypotension", f"{low} of {charted} sessions", urgent=True)
        fast, timed = summary.fast_sessions, summary.rate_sessions
        if timed >= MIN_SESSIONS_FOR_A_SHARE and 2 * fast >= timed:
            yield Reason("Fast ultrafiltration", f"over the limit in {fast} of {timed} sessions")

    def _prescription(self) -> Iterator[Reason]:
        if self.prescribed is None:
            if self.has_sessions or self.has_measurement:
                yield Reason("No dry weight", "none is on record")
            return
        target = self.prescribed.dry_weight_kg

        def beyond(gap: float | None, limit: tuple[float, float]) -> str:
            if gap is None or round(abs(gap), 1) <= min(limit[0] * target, limit[1]):
                return ""
            return f"{abs(gap):.1f} kg {'above' if gap > 0 else 'below'}"

        if self.has_sessions and (gap := beyond(self.summary.over_dry_weight_kg, POST_WEIGHT_GAP)):
            yield Reason("Off target", f"leaves {gap} dry weight on average")
        measured_on = self.bcm and timezone.localdate(self.bcm.measured_at, self.patient.unit.zone)
        fresh = self._within(measured_on, BCM_COUNTS_FOR)
        if fresh and self.normal_weight and (gap := beyond(self.normal_weight - target, BCM_GAP)):
            yield Reason("BCM differs", f"{gap} the prescription")
        model = self.suggestion.headline if self.suggestion else None
        if model is None or model["low"] is None or model["high"] is None:
            return
        if not round(model["low"], 1) <= target <= round(model["high"], 1):
            side = "above" if target > model["value"] else "below"
            yield Reason("Model differs", f"the prescription is {side} its interval")


def _weighed_measurements() -> QuerySet[BcmMeasurement]:
    """Each visit's first, with its own `weight` or its session's. Later ones often copy that weight."""
    usable, patient, at = BcmMeasurement.objects.usable(), OuterRef("patient"), OuterRef("measured_at")
    earlier = usable.filter(patient=patient, measured_at__lt=at, measured_at__gt=at - ONE_VISIT)
    session = Session.objects.filter(patient=patient, started_at__gte=at, started_at__lte=at + BEFORE_SESSION)
    return (
        usable.annotate(weight=Coalesce("weight_kg", Subquery(session.values("pre_weight_kg")[:1])))
        .filter(~Exists(earlier.exclude(weight_kg=None)), weight__isnull=False)
        .defer("spectrum")
    )


def recent_reviews() -> QuerySet[FluidReview]:
    return FluidReview.objects.filter(at__gt=timezone.now() - REVIEW_LASTS)


def standings(patients: QuerySet[Patient], unit: Unit) -> dict[int, Standing]:
    """By the patient's key."""
    today = unit.today()

    def newest(rows: QuerySet, time: str) -> dict:
        key = Subquery(rows.filter(patient=OuterRef("pk")).order_by(f"-{time}").values("pk")[:1])
        return {row.patient_id: row for row in rows.filter(pk__in=patients.annotate(key=key).values("key"))}

    prescribed = newest(DryWeight.objects.filter(set_on__lte=today), "set_on")
    weighed = newest(_weighed_measurements(), "measured_at")
    summaries = Summary.objects.filter(patient__in=patients).defer("earlier", "trail", "labs").in_bulk()
    current = Prediction.objects.filter(patient__in=patients, family__in=FAMILIES, is_current=True)
    predictions = {(prediction.patient_id, prediction.family): prediction for prediction in current}
    reviews = recent_reviews().filter(patient__in=patients)
    reviewed = dict(reviews.values_list("patient").annotate(Max("at")))
    return {
        patient.pk: Standing(
            patient,
            today,
            summaries.get(patient.pk) or Summary(),
            prescribed.get(patient.pk),
            weighed.get(patient.pk),
            predictions.get((patient.pk, "hydration")),
            predictions.get((patient.pk, "dry-weight")),
            reviewed.get(patient.pk),
        )
        for patient in patients.select_related("unit")
    }
