"""A patient's dialysis days: set by hand, or else inferred from recent sessions."""

from collections.abc import Sequence

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from clinic.accounts import access, audit
from clinic.models import Patient, Schedule, Shift
from clinic.models.schedules import NO_SESSION
from clinic.web.common.guard import patient_view
from clinic.web.common.guarded_forms import PatientDataForm
from clinic.web.common.requests import SignedInRequest

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
SHIFT_NAMES = {shift.value: shift.label.lower() for shift in Shift}


class WeekForm(PatientDataForm):
    def __init__(self, request: SignedInRequest, patient: Patient) -> None:
        super().__init__(request, patient)
        self.schedule = self._schedule()
        self.follows_sessions = "follow" in self.data

        choices = [(NO_SESSION, "No session"), *Shift.choices]
        self.fields |= {day.lower(): forms.ChoiceField(label=day, choices=choices) for day in WEEKDAYS}

    def _schedule(self) -> Schedule:
        return Schedule.objects.filter(patient=self.patient).first() or Schedule()

    def lock(self) -> None:
        super().lock()
        self.schedule = self._schedule()

    def stored(self) -> dict[str, object]:
        shifts = self.schedule.week.ljust(len(WEEKDAYS), NO_SESSION)
        return {day.lower(): shift for day, shift in zip(WEEKDAYS, shifts, strict=True)}

    def is_repeat(self) -> bool:
        return self.follows_sessions and self.schedule.set_week is None

    def write(self) -> Sequence[str]:
        week = None if self.follows_sessions else "".join(self.cleaned_data[day.lower()] for day in WEEKDAYS)
        if week != self.schedule.set_week:
            Schedule.objects.update_or_create(patient=self.patient, defaults={"set_week": week})
            audit.record(self.request.user, audit.Action.CHANGE, "Schedule", [self.patient])
        return []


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
