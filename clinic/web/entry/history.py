"""The patient's History tab: their details, outcomes, dry weights and every change to their records."""

from django.http import HttpResponse
from django.shortcuts import render

from clinic.accounts import access
from clinic.models import Correction, Patient
from clinic.web.common.corrections import described
from clinic.web.common.guard import patient_view
from clinic.web.common.paging import page_of
from clinic.web.common.requests import SignedInRequest
from predictors.schema.kinds import KINDS

DRY_WEIGHTS_A_PAGE = 8
MAX_OUTCOMES = 20


@patient_view(access.CLINICIANS, "History")
def history(request: SignedInRequest, patient: Patient) -> HttpResponse:
    corrections = patient.corrections.select_related("author").order_by("-at", "-pk")
    # Every closed session fills some empty values, which would bury the real corrections.
    shows_all = "all" in request.GET
    page = page_of(
        request, corrections if shows_all else corrections.exclude(action=Correction.Action.COMPLETED)
    )
    dry_weights = patient.dry_weights.select_related("author").order_by("-set_on")
    context = {
        "patient": patient,
        "outcomes": patient.outcomes.order_by("-date")[:MAX_OUTCOMES],
        "dry_weights": page_of(request, dry_weights, DRY_WEIGHTS_A_PAGE, "weights"),
        "page": page,
        "changes": described(page, patient.unit),
        "shows_all": shows_all,
        "kinds": KINDS.values(),
    }
    return render(request, "entry/history.html", context)
