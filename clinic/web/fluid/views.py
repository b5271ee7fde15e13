from dataclasses import replace
from datetime import datetime, time, timedelta
from typing import Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db.models import Count, Max, Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_GET, require_http_methods

from clinic.accounts import access, audit
from clinic.care import fluid_records
from clinic.care.fluid import standings
from clinic.care.fluid_round import in_order
from clinic.models import BcmMeasurement, ModelReport, Patient, Prediction, Unit
from clinic.web.common.guard import allow, patient_view
from clinic.web.common.paging import page_of
from clinic.web.common.requests import SignedInRequest
from clinic.web.fluid import charts
from clinic.web.fluid.decision import DRY_WEIGHT, DecisionForm

DUE = Q(reasons__gt=0, reviewed=False)
GROUPS = {
    "due": ("To review", DUE),
    "reviewed": ("Reviewed this week", Q(reviewed=True)),
    "all": ("All patients", Q()),
}
WEEKS = {"6": "6 weeks", "13": "3 months", "26": "6 months", "52": "1 year"}
USUAL_WEEKS = "13"
# Lean and fat change slowly, and most patients are measured monthly.
BCM_SPAN = timedelta(weeks=52)
HISTORY_ROWS = 8
TIERS = {
    "personal": "Personal model",
    "pooled": "Pooled model",
    "baseline": "Baseline: last OH plus weight change",
}


def _round(request: SignedInRequest, unit: Unit) -> QuerySet[Patient]:
    return in_order(access.patients(request.user).filter(unit=unit, left_on=None))


@allow(access.NEPHROLOGISTS)
@require_GET
def fluid_round(request: SignedInRequest) -> HttpResponse:
    everyone = _round(request, request.unit)
    group = request.GET.get("show") if request.GET.get("show") in GROUPS else "due"
    page = page_of(request, everyone.filter(GROUPS[group][1]).values_list("pk", flat=True))
    shown = standings(access.patients(request.user).filter(pk__in=list(page)), request.unit)
    audit.record(request.user, audit.Action.VIEW, "Fluid round", list(shown))
    counts = everyone.aggregate(
        unranked=Count("pk", filter=Q(fluid_rank=None)),
        **{f"{name}_count": Count("pk", filter=members) for name, (_, members) in GROUPS.items()},
    )
    context = {
        "groups": [(name, label, counts[f"{name}_count"]) for name, (label, _) in GROUPS.items()],
        "group": group,
        "page": page,
        "standings": [shown[key] for key in page if key in shown],
        "first": everyone.filter(DUE).values_list("pk", flat=True).first(),
        "unsummarised": counts["unranked"],
        "has_patients": bool(counts["all_count"]),
    }
    return render(request, "fluid/round.html", context)


def _onward(request: SignedInRequest, patient: Patient) -> HttpResponse:
    """To the next patient who is due, coming round again to any that were skipped."""
    keys = list(_round(request, patient.unit).filter(DUE | Q(pk=patient.pk)).values_list("pk", flat=True))
    place = keys.index(patient.pk) if patient.pk in keys else -1
    waiting = keys[place + 1 :] + keys[: max(place, 0)]
    return redirect("patient-fluid", waiting[0]) if waiting else redirect("fluid-round")


@patient_view(access.NEPHROLOGISTS, "Fluid")
def skip(request: SignedInRequest, patient: Patient) -> HttpResponse:
    return _onward(request, patient)


@patient_view(access.CLINICIANS, "Fluid")
@require_http_methods(["GET", "HEAD", "POST"])
def patient_fluid(request: SignedInRequest, patient: Patient) -> HttpResponse:
    standing = standings(access.patients(request.user).filter(pk=patient.pk), patient.unit)[patient.pk]
    if patient.left_on:
        standing = replace(
            standing,
            hydration=_last_under_care(patient, "hydration") or standing.hydration,
            suggestion=_last_under_care(patient, "dry-weight") or standing.suggestion,
        )
    form = DecisionForm(request, patient, standing.suggestion, standing.hydration)
    if form.is_bound:
        if not request.user.is_nephrologist:
            raise PermissionDenied
        # The next patient is found first, since the decision may move this one within the order.
        onward = _onward(request, patient)
        if form.save():
            weight = form.cleaned_data["dry_weight_kg"]
            outcome = "kept" if weight is None else f"set to {DRY_WEIGHT.show(weight)}"
            messages.success(request, f"Dry weight {outcome} for {patient.name} ({patient.identifier}).")
            return onward

    weeks = request.GET.get("weeks") if request.GET.get("weeks") in WEEKS else USUAL_WEEKS
    end = _last_day(patient)
    start = end - timedelta(weeks=int(weeks))
    records = fluid_records.load(patient, start, end - BCM_SPAN)
    context = {
        "patient": patient,
        "standing": standing,
        "form": form,
        "tier": _tier(standing.hydration),
        "spans": WEEKS.items(),
        "weeks": weeks,
        "time_axis": charts.time_axis(records, standing, start, end),
        "end_of_session": charts.end_of_session(standing.hydration),
        "composition": [
            chart
            for chart in (charts.against_pressure(records, standing), charts.lean_and_fat(records))
            if chart
        ],
        "agreement": _agreement(standing.hydration),
        "flagged": patient.bcm.filter(review=BcmMeasurement.Review.FLAGGED).count(),
        "prescriptions": patient.dry_weights.select_related("author").order_by("-set_on")[:HISTORY_ROWS],
        "reviews": patient.fluid_reviews.select_related(
            "author", "dry_weight_prediction", "hydration_prediction"
        ).order_by("-at")[:HISTORY_ROWS],
    }
    return render(request, "fluid/patient.html", context)


def _last_under_care(patient: Patient, family: str) -> Prediction | None:
    made = patient.predictions.filter(family=family, refusal="").exclude(version__status="withdrawn")
    return made.order_by("-at", "-pk").first()


def _last_day(patient: Patient) -> datetime:
    """Where the time axis ends: tonight, or with the records of a patient who has had none for a month."""
    today = patient.unit.today()
    latest = (
        patient.sessions.aggregate(at=Max("started_at"))["at"],
        patient.bcm.aggregate(at=Max("measured_at"))["at"],
    )
    last = max((timezone.localdate(at) for at in latest if at), default=today)
    day = today if today - last < timedelta(days=30) else last
    return datetime.combine(day + timedelta(days=1), time(), patient.unit.zone)


def _tier(hydration: Prediction | None) -> str | None:
    details = hydration.hydration_details if hydration else None
    return TIERS[details["tier"]] if details else None


def _agreement(hydration: Prediction | None) -> dict[str, Any] | None:
    """The held-out plots of the approved model behind a prediction."""
    if hydration is None or hydration.version_id is None:
        return None
    report = ModelReport.objects.select_related("version").get(version=hydration.version_id)
    blocks = [report.block(key) for key in ("predicted-against-measured", "bland-altman")]
    return {"version": report.version, "blocks": filter(None, blocks)}
