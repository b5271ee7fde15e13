"""The forms of a session, in the order that staff meet them."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from django import forms
from django.db import transaction
from django.utils import timezone

from clinic import records
from clinic.care.sessions import Treatment
from clinic.models import Patient
from clinic.models.charting import ACTIONS, SYMPTOMS
from clinic.records.rules import CLOCK_ERROR
from clinic.refusal import Refusal
from clinic.web.common.record_forms import RecordForm, field_for, show_refusal, this_minute
from clinic.web.common.requests import SignedInRequest
from predictors.clock import instants_at
from predictors.schema.kinds import BEFORE, CLOSING_COLUMNS, PLAN, PRESCRIPTION
from predictors.schema.variables import VARIABLES


class ClockField(forms.TimeField):
    """A time of day in a session. After a start at 22:00, 02:00 is the next morning."""

    def __init__(self, treatment: Treatment, label: str = "Time") -> None:
        self.start, self.until = treatment.session.started_at, treatment.until
        # A time filled in when the page loaded would be wrong by the time the next cuff is read.
        hint = "Empty means now." if treatment.is_running else ""
        widget = forms.TimeInput({"type": "time"}, "%H:%M")
        super().__init__(label=label, required=not treatment.is_running, help_text=hint, widget=widget)

    def clean(self, value: str) -> datetime:
        clock = super().clean(value)
        if clock is None:
            return max(this_minute(), self.start)
        first_day = timezone.localdate(self.start)
        instants = [
            at
            for day in (first_day, first_day + timedelta(days=1))
            for at in instants_at(datetime.combine(day, clock), timezone.get_current_timezone_name())
            if self.start - timedelta(minutes=1) < at <= self.until
        ]
        if not instants:
            began = timezone.localtime(self.start)
            raise forms.ValidationError(f"This time is outside the session, which began at {began:%H:%M}.")
        # In the hour that repeats when the clocks go back, staff mean the one that has just passed.
        past = [at for at in instants if at <= timezone.now() + CLOCK_ERROR]
        return max(past[-1] if past else instants[0], self.start)

    def has_changed(self, initial: Any, data: str) -> bool:
        return True


class OpenForm(RecordForm):
    kind = "sessions"
    codes = (*BEFORE, *PLAN, *PRESCRIPTION)
    groups = {"Before dialysis": BEFORE, "Plan": PLAN, "Prescription": PRESCRIPTION}

    def write(self, values: dict[str, Any], **_: Any) -> records.Saved:
        return records.open_session(self.patient, values, self.request.user)


class PlanForm(RecordForm):
    kind = "sessions"
    codes = PLAN
    routine_reason = "Plan changed during the session"


class PressureForm(RecordForm):
    kind = "readings"
    codes = ("measured_at", "sbp", "dbp", "pulse")
    needed = ("sbp",)

    def __init__(self, request: SignedInRequest, treatment: Treatment, *, bound: bool) -> None:
        super().__init__(request, treatment.patient, bound=bound)
        self.fields["measured_at"] = ClockField(treatment)

    def write(self, values: dict[str, Any], **_: Any) -> records.Saved:
        try:
            return super().write(values)
        except records.Conflict:
            if self["measured_at"].data:
                raise
            # A doubtful pressure is often repeated within the minute.
            return super().write(values | {"measured_at": timezone.now()})


class EventForm(forms.Form):
    fields: dict[str, forms.Field]
    event = forms.ChoiceField(
        label="Symptom or action",
        choices={"": "Choose", "Symptom": SYMPTOMS, "Action": ACTIONS, "Other": {"note": "Note"}},
    )

    def __init__(self, request: SignedInRequest, treatment: Treatment, *, bound: bool) -> None:
        super().__init__(request.POST if bound else None)
        self.actor, self.session = request.user, treatment.session
        note = field_for(replace(VARIABLES["reason"], label="Note"))
        self.fields = {"at": ClockField(treatment), **self.fields, "note": note}

    def save(self) -> bool:
        if self.is_valid() and self.cleaned_data["event"] == "note" and not self.cleaned_data["note"]:
            self.add_error("note", "Write the note.")
        if self.is_valid():
            try:
                records.note_event(self.session, actor=self.actor, **self.cleaned_data)
            except Refusal as refusal:
                show_refusal(self, refusal)
        return self.is_valid()


class CloseForm(RecordForm):
    kind = "sessions"
    codes = CLOSING_COLUMNS
    groups = {"After dialysis": CLOSING_COLUMNS}
    routine_reason = "Session closed"

    early = forms.CharField(label="If it ended early, why?", required=False, max_length=1000)

    def __init__(self, request: SignedInRequest, treatment: Treatment) -> None:
        super().__init__(request, treatment.patient, treatment.session)
        self.last_cuff = max((cuff["measured_at"] for cuff in treatment.cuffs), default=None)
        self.fields["ended_at"] = ClockField(treatment, VARIABLES["ended_at"].label)

    @transaction.atomic
    def write(self, values: dict[str, Any], **_: Any) -> records.Saved:
        saved = super().write(values)
        if why := self.cleaned_data["early"]:
            records.note_event(saved.record, saved.record.ended_at, "ended_early", why, self.request.user)
        if self.last_cuff and self.last_cuff - saved.record.ended_at >= timedelta(minutes=1):
            last = timezone.localtime(self.last_cuff)
            saved.warnings.append(
                f"The pressure taken at {last:%H:%M} is after the end, so the session leaves it out."
            )
        return saved


class MissedForm(forms.Form):
    def __init__(self, request: SignedInRequest, patient: Patient) -> None:
        super().__init__(request.POST or None, initial={"date": patient.unit.today()})
        self.actor, self.patient = request.user, patient
        self.fields = {code: field_for(VARIABLES[code], required=True) for code in ("date", "reason")}

    def save(self) -> bool:
        if self.is_valid():
            try:
                day, reason = self.cleaned_data["date"], self.cleaned_data["reason"]
                records.note_missed_session(self.patient, day, reason, self.actor)
            except Refusal as refusal:
                show_refusal(self, refusal)
        return self.is_valid()
