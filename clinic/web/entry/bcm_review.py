"""BCM measurements that look as if they failed, and the decision on each."""

from django.contrib import messages
from django.db.models import OuterRef, QuerySet, Subquery
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from clinic.accounts import access, audit
from clinic.models import BcmMeasurement, Patient
from clinic.web.common.guard import allow, patient_view
from clinic.web.common.paging import page_of
from clinic.web.common.requests import SignedInRequest
from clinic.web.entry.forms import BcmDecisionForm
from clinic.web.templatetags.ward import day

FLAGGED = BcmMeasurement.Review.FLAGGED
MAX_FLAGGED = 20


@patient_view(access.CLINICIANS, "BCM measurements")
def measurements(request: SignedInRequest, patient: Patient) -> HttpResponse:
    rows = patient.bcm.defer("spectrum").order_by("-measured_at")
    page = page_of(request, rows)
    to_review = _beside_neighbours(rows.filter(review=FLAGGED))[:MAX_FLAGGED]
    context = {
        "patient": patient,
        "page": page,
        "measurements": [BcmDecisionForm(request, patient, row) for row in page],
        "flagged": [BcmDecisionForm(request, patient, row) for row in to_review],
    }
    return render(request, "entry/bcm.html", context)


@allow(access.CLINICIANS)
def flagged(request: SignedInRequest) -> HttpResponse:
    patients = access.patients(request.user).filter(unit=request.unit)
    rows = BcmMeasurement.objects.filter(patient__in=patients, review=FLAGGED).select_related("patient__unit")
    page = page_of(request, _beside_neighbours(rows.defer("spectrum").order_by("-measured_at", "pk")))
    audit.record(request.user, audit.Action.VIEW, "BCM review", [row.patient_id for row in page])

    decisions = [BcmDecisionForm(request, row.patient, row) for row in page]
    return render(request, "entry/bcm_review.html", {"page": page, "flagged": decisions})


@patient_view(access.CLINICIANS, "BCM review")
@require_POST
def decide(request: SignedInRequest, patient: Patient, measurement: int) -> HttpResponse:
    form = BcmDecisionForm(request, patient, get_object_or_404(patient.bcm, pk=measurement))
    back = reverse("bcm-review") if "from_unit" in request.GET else reverse("patient-bcm", args=[patient.pk])
    if form.save():
        outcome = (
            "accepted, and models and trends will use it" if form.accepts else "rejected, and is left out"
        )
        messages.success(request, f"The measurement is {outcome}.")
        return redirect(back)

    title = f"Review the BCM measurement of {day(form.measurement.measured_at)}"
    return render(
        request, "entry/form.html", {"patient": patient, "form": form, "title": title, "back": back}
    )


def _beside_neighbours(rows: QuerySet) -> QuerySet:
    """Add the usable measurements before and after each, which a reviewer judges it by."""
    usable, at = BcmMeasurement.objects.usable().filter(patient=OuterRef("patient")), OuterRef("measured_at")
    sides = {
        "before": usable.filter(measured_at__lt=at).order_by("-measured_at"),
        "after": usable.filter(measured_at__gt=at).order_by("measured_at"),
    }
    return rows.annotate(
        **{
            f"{side}_{name}": Subquery(neighbours.values(name)[:1])
            for side, neighbours in sides.items()
            for name in ("measured_at", "oh_l", "icw_l")
        }
    )
