"""The fluid round's list, and one patient's Fluid tab."""

from dataclasses import replace
from datetime import datetime, time, timedelta
from typing import NamedTuple

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db.models import Count, Max, Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_GET, require_http_methods

from clinic.accounts import access, audit
from clinic.care import fluid_records, summaries
from clinic.care.concerns import overload
from clinic.care.concerns.fluid import FluidStatus
from clinic.care.fluid_round import CHANGED, due, in_order
from clinic.care.fluid_triage import triage
from clinic.modelling.personal import personal_model
from clinic.models import BcmMeasurement, ModelReport, ModelVersion, Patient, Prediction, Shift, Unit
from clinic.web.common.guard import allow, patient_view
from clinic.web.common.paging import page_of
from clinic.web.common.requests import SignedInRequest
from clinic.web.fluid import charts
from clinic.web.fluid.forms import DRY_WEIGHT, DecisionForm
from predictors.reporting.stored import StoredChart, StoredTable

WEEKS = {"6": "6 weeks", "13": "3 months", "26": "6 months", "52": "1 year"}
USUAL_WEEKS = "13"
# Lean and fat change slowly, and most patients are measured monthly.
BCM_SPAN = timedelta(weeks=52)
HISTORY_ROWS = 8
DOUBTFUL_LISTED = 3
TIERS = {
    "personal": "Personal model",
    "pooled": "Pooled model",
    "baseline": "Simple rule: weight minus the last normohydration weight",
}


class Agreement(NamedTuple):
    """The held-out plots of a hydration model."""

    version: ModelVersion
    blocks: list[StoredChart | StoredTable]


def _shift(request: SignedInRequest) -> Shift | None:
    asked = request.GET.get("shift")
    return Shift(asked) if asked in Shift.values else None


def _round(request: SignedInRequest, unit: Unit) -> QuerySet[Patient]:
    return in_order(access.patients(request.user).filter(unit=unit, left_on=None), _shift(request))


def _shift_query(request: SignedInRequest) -> str:
    """What keeps a round within its shift, from one address to the next."""
    shift = _shift(request)
    return f"?shift={shift}" if shift else ""


@allow(access.NEPHROLOGISTS)
@require_GET
def fluid_round(request: SignedInRequest) -> HttpResponse:
    everyone, today = _round(request, request.unit), request.unit.today()
    groups = {
        "due": ("To review", due(today)),
        "reviewed": ("Reviewed this week", Q(reviewed=True)),
        "accepted": ("Accepted", Q(ask_again_on__gt=today) & ~CHANGED),
        "all": ("All patients", Q()),
    }
    asked = request.GET.get("show", "")
    group = asked if asked in groups else "due"

    page = page_of(request, everyone.filter(groups[group][1]).values_list("pk", flat=True))
    ids = list(page)
    patients = Patient.objects.in_bulk(ids)
    rows = triage([patients[pk] for pk in ids if pk in patients], request.unit)
    audit.record(request.user, audit.Action.VIEW, "Fluid round", ids)

    counts = everyone.aggregate(
        unranked=Count("pk", filter=Q(fluid_rank=None)),
        changed_count=Count("pk", filter=CHANGED),
        **{f"{name}_count": Count("pk", filter=members) for name, (_, members) in groups.items()},
    )
    context = {
        "groups": [(name, label, counts[f"{name}_count"]) for name, (label, _) in groups.items()],
        "group": group,
        "shifts": Shift.choices,
        "shift": _shift(request),
        "shift_query": _shift_query(request),
        "page": page,
        "rows": rows,
        "changed": [row for row in rows if row.change_count],
        "unchanged": [row for row in rows if not row.change_count],
        "counts": counts,
        "first": everyone.filter(due(today)).values_list("pk", flat=True).first(),
    }
    return render(request, "fluid/round.html", context)


def _onward(request: SignedInRequest, patient: Patient) -> HttpResponse:
    """To the next patient who is due, coming round again to any that were skipped."""
    listed = _round(request, patient.unit).filter(due(patient.unit.today()) | Q(pk=patient.pk))
    waiting = list(listed.values_list("pk", flat=True))
    if patient.pk in waiting:
        place = waiting.index(patient.pk)
        waiting = waiting[place + 1 :] + waiting[:place]

    address = reverse("patient-fluid", args=[waiting[0]]) if waiting else reverse("fluid-round")
    return redirect(address + _shift_query(request))


@patient_view(access.NEPHROLOGISTS, "Fluid")
def skip(request: SignedInRequest, patient: Patient) -> HttpResponse:
    return _onward(request, patient)


@patient_view(access.CLINICIANS, "Fluid")
@require_http_methods(["GET", "HEAD", "POST"])
def patient_fluid(request: SignedInRequest, patient: Patient) -> HttpResponse:
    [found] = triage([patient], patient.unit)
    status = _with_last_predictions(found.status)

    form = DecisionForm(request, patient, status.suggestion, status.hydration)
    if form.is_bound:
        if not request.user.is_nephrologist:
            raise PermissionDenied
        # The next patient is found first, since the decision may move this one within the order.
        onward = _onward(request, patient)
        if form.save():
            weight = form.cleaned_data["dry_weight_kg"]
            outcome = "kept" if weight is None else f"set to {DRY_WEIGHT.show(weight)}"
            if form.accepts:
                outcome = "accepted for four weeks"
            messages.success(request, f"Dry weight {outcome} for {patient.name} ({patient.identifier}).")
            return onward

    asked = request.GET.get("weeks", "")
    weeks = asked if asked in WEEKS else USUAL_WEEKS
    end = _last_day(patient)
    start = end - timedelta(weeks=int(weeks))
    records = fluid_records.load(patient, start, end - BCM_SPAN)
    composition = [charts.against_pressure(records, status), charts.lean_and_fat(records)]

    context = {
        "patient": patient,
        "status": status,
        "triage": found,
        "shift_query": _shift_query(request),
        "last_oh": overload.last_measured(status.summary, patient.unit),
        "doubtful": records.doubtful.tail(DOUBTFUL_LISTED).reverse().to_dicts(),
        "is_stale": summaries.are_stale([patient.pk]),
        "form": form,
        "tier": _tier(status.hydration),
        "spans": WEEKS.items(),
        "weeks": weeks,
        "time_axis": charts.time_axis(records, status, start, end),
        "end_of_session": charts.end_of_session(status),
        "composition": [chart for chart in composition if chart],
        "agreement": _agreement(status.hydration),
        "personal_model": personal_model(patient),
        "flagged": patient.bcm.filter(review=BcmMeasurement.Review.FLAGGED).count(),
        "prescriptions": patient.dry_weights.in_force(status.today).select_related("author")[:HISTORY_ROWS],
        "planned_steps": patient.dry_weights.planned(status.today),
        "reviews": patient.fluid_reviews.select_related(
            "author", "dry_weight_prediction", "hydration_prediction"
        ).order_by("-at")[:HISTORY_ROWS],
    }
    return render(request, "fluid/patient.html", context)


def _with_last_predictions(status: FluidStatus) -> FluidStatus:
    """For a patient who has left, it holds the last predictions that were made while they were under care."""
    patient = status.patient
    if not patient.left_on:
        return status
    return replace(
        status,
        hydration=_last_under_care(patient, "hydration") or status.hydration,
        suggestion=_last_under_care(patient, "dry-weight") or status.suggestion,
    )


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


def _agreement(hydration: Prediction | None) -> Agreement | None:
    """The held-out plots of the approved model behind a prediction."""
    if hydration is None or hydration.version_id is None:
        return None
    report = ModelReport.objects.select_related("version").get(version=hydration.version_id)
    blocks = [report.block(key) for key in ("predicted-against-measured", "bland-altman")]
    return Agreement(report.version, [block for block in blocks if block])
