"""A patient's dialysis days: set by hand, or else inferred from recent sessions."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from clinic.accounts import access, audit
from clinic.models import Patient, Schedule, Shift
from clinic.models.schedules import NO_SESSION
from clinic.web.common.guard import patient_view
from clinic.web.common.requests import SignedInRequest

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
SHIFT_NAMES = {shift.value: shift.label.lower() for shift in Shift}


class WeekForm(forms.Form):
    def __init__(self, *arguments: Any, week: str) -> None:
        super().__init__(*arguments)
        choices = [(NO_SESSION, "No session"), *Shift.choices]
        for name, shift in zip(WEEKDAYS, week.ljust(7, NO_SESSION), strict=True):
            self.fields[name.lower()] = forms.ChoiceField(label=name, choices=choices, initial=shift)

    def week(self) -> str:
        return "".join(self.cleaned_data[name.lower()] for name in WEEKDAYS)


def in_words(week: str) -> str:
    """The week "m-m-e--" reads "Mon, Wed morning; Fri evening"."""
    days: dict[str, list[str]] = {}
    for name, shift in zip(WEEKDAYS, week, strict=False):
        if shift != NO_SESSION:
            days.setdefault(shift, []).append(name[:3])
    return "; ".join(f"{', '.join(names)} {SHIFT_NAMES[shift]}" for shift, names in days.items())


@patient_view(access.CLINICIANS, "Schedule")
def edit(request: SignedInRequest, patient: Patient) -> HttpResponse:
    schedule = Schedule.objects.filter(patient=patient).first() or Schedule()
    form = WeekForm(request.POST or None, week=schedule.week)
    if "follow" not in request.POST and not form.is_valid():
        context = {"form": form, "is_set": bool(schedule.set_week), "usual": in_words(schedule.usual_week)}
        return render(request, "patients/schedule.html", context | {"patient": patient})
    week = None if "follow" in request.POST else form.week()
    Schedule.objects.update_or_create(patient=patient, defaults={"set_week": week})
    audit.record(request.user, audit.Action.CHANGE, "Schedule", [patient])
    messages.success(request, "Schedule saved." if week else "The schedule now follows recent sessions.")
    return redirect(patient)
