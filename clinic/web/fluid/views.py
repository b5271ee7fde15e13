from dataclasses import replace
from datetime import datetime, time, timedelta
from typing import Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.db.models import Max
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_GET, require_http_methods

from clinic import access, audit
from clinic.models import BcmMeasurement, ModelReport, Patient, Prediction, Unit
from clinic.web.fluid import charts, course
from clinic.web.fluid.decision import DRY_WEIGHT, DecisionForm
from clinic.web.fluid.standing import Standing, standings
from clinic.web.guard import allow, patient_view
from clinic.web.paging import PAGE_ROWS

GROUPS = {"due": "To review", "reviewed": "Reviewed this week", "all": "All patients"}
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


def _round(request: HttpRequest, unit: Unit) -> list[Standing]:
    return standings(access.patients(request.user).filter(unit=unit, left_on=None), unit)


@allow(access.NEPHROLOGISTS)
@require_GET
def fluid_round(request: HttpRequest) -> HttpResponse:
    everyone = _round(request, request.unit)
    members = {
        "due": [one for one in everyone if one.is_due],
        "reviewed": [one for one in everyone if one.reviewed_at],
        "all": everyone,
    }
    group = request.GET.get("show") if request.GET.get("show") in GROUPS else "due"
    page = Paginator(members[group], PAGE_ROWS).get_page(request.GET.get("page"))
    audit.record(request.user, audit.Action.VIEW, "fluid round", [one.patient for one in page])
    context = {
        "groups": [(name, label, len(members[name])) for name, label in GROUPS.items()],
        "group": group,
        "page": page,
        "first": next(iter(members["due"]), None),
        "unsummarised": sum(not one.is_summarised for one in everyone),
        "has_patients": bool(everyone),
    }
    return render(request, "fluid/round.html", context)


def _onward(everyone: list[Standing], patient: Patient) -> HttpResponse:
    """To the next patient who is due, coming round again to any that were skipped."""
    place = next((number for number, one in enumerate(everyone) if one.patient == patient), -1)
    waiting = [one for one in everyone[place + 1 :] + everyone[: max(place, 0)] if one.is_due]
    return redirect("patient-fluid", waiting[0].patient.pk) if waiting else redirect("fluid-round")


@patient_view(access.NEPHROLOGISTS, "fluid")
def skip(request: HttpRequest, patient: Patient) -> HttpResponse:
    return _onward(_round(request, patient.unit), patient)


@patient_view(access.CLINICIANS, "fluid")
@require_http_methods(["GET", "HEAD", "POST"])
def patient_fluid(request: HttpRequest, patient: Patient) -> HttpResponse:
    [standing] = standings(access.patients(request.user).filter(pk=patient.pk), patient.unit)
    if patient.left_on:
        standing = replace(
            standing,
            hydration=_last_under_care(patient, "hydration") or standing.hydration,
            suggestion=_last_under_care(patient, "dry-weight") or standing.suggestion,
        )
    if request.method == "POST":
        if not request.user.is_nephrologist:
            raise PermissionDenied
        # The order is taken first, since the decision may move this patient within it.
        everyone, form = _round(request, patient.unit), DecisionForm(patient, request.POST)
        if form.save(request.user):
            weight = form.cleaned_data["dry_weight_kg"]
            outcome = "kept" if weight is None else f"set to {DRY_WEIGHT.show(weight)}"
            messages.success(request, f"Dry weight {outcome} for {patient.name} ({patient.identifier}).")
            return _onward(everyone, patient)
    else:
        form = DecisionForm(
            patient, initial={"suggestion": standing.suggestion, "hydration": standing.hydration}
        )

    weeks = request.GET.get("weeks") if request.GET.get("weeks") in WEEKS else USUAL_WEEKS
    end = _last_day(patient)
    start = end - timedelta(weeks=int(weeks))
    records = course.load(patient, start, end - BCM_SPAN)
    context = {
        "patient": patient,
        "standing": standing,
        "form": form,
        "tier": TIERS.get(standing.hydration.details.get("tier")) if standing.hydration else None,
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


def _agreement(hydration: Prediction | None) -> dict[str, Any] | None:
    """The held-out plots of the approved model behind a prediction."""
    if hydration is None or hydration.version_id is None:
        return None
    report = ModelReport.objects.select_related("version").get(version=hydration.version_id)
    blocks = [report.block(key) for key in ("predicted-against-measured", "bland-altman")]
    return {"version": report.version, "blocks": filter(None, blocks)}
