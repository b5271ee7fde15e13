"""A patient's chair and dialysis days: set by hand, or else inferred from recent sessions."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from clinic.accounts import access
from clinic.models import Patient
from clinic.records.weeks import in_words
from clinic.web.common.guard import patient_view
from clinic.web.common.requests import SignedInRequest
from clinic.web.patients.forms import WeekForm


@patient_view(access.CLINICIANS, "Schedule")
def edit(request: SignedInRequest, patient: Patient) -> HttpResponse:
    form = WeekForm(request, patient)
    if form.save():
        outcome = "The schedule now follows recent sessions." if form.follows_sessions else "Schedule saved."
        messages.success(request, outcome)
        return redirect(patient)

    context = {
        "patient": patient,
        "form": form,
        "is_set": bool(form.schedule.set_week),
        "usual": in_words(form.schedule.usual_week),
    }
    return render(request, "patients/schedule.html", context)
