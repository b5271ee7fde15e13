"""The forms of a patient's weekly schedule, and of merging two patients."""

from collections.abc import Sequence
from functools import cached_property

from django import forms

from clinic import records
from clinic.models import Patient, Schedule, Shift
from clinic.models.schedules import NO_SESSION
from clinic.records import merging
from clinic.records.locking import lock
from clinic.records.weeks import WEEKDAYS, as_written
from clinic.web.common.corrections import values_in_words
from clinic.web.common.guarded_forms import PatientDataForm
from clinic.web.common.record_forms import field_for, reason_field
from clinic.web.common.requests import SignedInRequest
from predictors.schema.variables import VARIABLES


class WeekForm(PatientDataForm):
    def __init__(self, request: SignedInRequest, patient: Patient) -> None:
        super().__init__(request, patient)
        self.schedule = self._schedule()
        self.follows_sessions = "follow" in self.data

        choices = [(NO_SESSION, "No session"), *Shift.choices]
        self.fields |= {day.lower(): forms.ChoiceField(label=day, choices=choices) for day in WEEKDAYS}
        self.fields["chair"] = field_for(VARIABLES["chair"], required=False)

    def _schedule(self) -> Schedule:
        return Schedule.objects.filter(patient=self.patient).first() or Schedule()

    def lock(self) -> None:
        super().lock()
        self.schedule = self._schedule()

    def stored(self) -> dict[str, object]:
        shifts = self.schedule.week.ljust(len(WEEKDAYS), NO_SESSION)
        days = {day.lower(): shift for day, shift in zip(WEEKDAYS, shifts, strict=True)}
        return days | {"chair": self.schedule.chair}

    def is_repeat(self) -> bool:
        return self.follows_sessions and self.schedule.set_week is None

    def write(self) -> Sequence[str]:
        week = None if self.follows_sessions else "".join(self.cleaned_data[day.lower()] for day in WEEKDAYS)
        chair = self.cleaned_data["chair"]

        # A new chair alone must not fix a week that follows the sessions.
        if chair != self.schedule.chair and week == self.schedule.week.ljust(len(WEEKDAYS), NO_SESSION):
            week = self.schedule.set_week

        changes = {"dialysis_days": as_written(week), "chair": chair}
        records.correct(self.patient, changes, self.request.user, "The schedule was changed")
        return []


class MergeForm(PatientDataForm):
    """Merges `retired` into the patient of the page."""

    def __init__(self, request: SignedInRequest, patient: Patient, retired: Patient) -> None:
        super().__init__(request, patient)
        self.retired = retired
        self.fields["why"] = reason_field("Reason for the merge", required=True)

    @cached_property
    def plan(self) -> merging.Plan:
        return merging.plan(self.retired, self.patient, self.request.user)

    def lock(self) -> None:
        # Both at once, so that two merges of one pair cannot each hold a patient.
        lock([self.patient.pk, self.retired.pk])
        super().lock()
        self.retired.refresh_from_db()

    def facts(self) -> dict[str, str]:
        """Records that only move are left out, or a patient on the machine could never be merged."""
        details = {
            f"{label} of {each.identifier}": value
            for each in (self.patient, self.retired)
            for label, value in values_in_words(each, self.lab).items()
        }
        set_aside = sum(
            found.differing.height + len(found.disproved) for found in self.plan.collisions.values()
        )
        return details | {"The number of records to set aside": str(set_aside)}

    def write(self) -> Sequence[str]:
        return records.merge(
            self.retired, self.patient, self.request.user, self.cleaned_data["why"]
        ).questions


class UndoMergeForm(PatientDataForm):
    """Undoes the patient's latest merge."""

    separated: merging.Separated

    def __init__(self, request: SignedInRequest, patient: Patient) -> None:
        super().__init__(request, patient)
        self.merge = patient.merges.order_by("pk").last()

    def lock(self) -> None:
        super().lock()
        self.merge = self.patient.merges.latest("pk")

    def facts(self) -> dict[str, str]:
        return {"The ID that was last merged": self.merge.retired_identifier if self.merge else ""}

    def write(self) -> Sequence[str]:
        assert self.merge
        self.separated = records.undo_merge(self.merge, self.request.user)
        return self.separated.questions
