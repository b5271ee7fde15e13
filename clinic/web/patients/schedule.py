"""A patient's dialysis days: set by hand, or else inferred from recent sessions."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from clinic.accounts import access
from clinic.models import Patient, Shift
from clinic.models.schedules import NO_SESSION
from clinic.web.common.guard import patient_view
from clinic.web.common.requests import SignedInRequest
from clinic.web.patients.forms import WEEKDAYS, WeekForm

SHIFT_NAMES = {shift.value: shift.label.lower() for shift in Shift}


def in_words(week: str) -> str:
    """The week "m-m-e--" reads "Mon, Wed morning; Fri evening"."""
    days: dict[str, list[str]] = {}
    for name, shift in zip(WEEKDAYS, week, strict=False):
        if shift != NO_SESSION:
            days.setdefault(shift, []).append(name[:3])
    return "; ".join(f"{', '.join(names)} {SHIFT_NAMES[shift]}" for shift, names in days.items())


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
