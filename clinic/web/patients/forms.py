"""The form of a patient's weekly schedule."""

from collections.abc import Sequence

from django import forms

from clinic.accounts import audit
from clinic.models import Patient, Schedule, Shift
from clinic.models.schedules import NO_SESSION
from clinic.web.common.guarded_forms import PatientDataForm
from clinic.web.common.requests import SignedInRequest

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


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
