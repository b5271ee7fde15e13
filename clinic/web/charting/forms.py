"""The forms of a session, in the order that staff meet them."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from django import forms
from django.utils import timezone

from clinic import records
from clinic.care.alerts import questions_on_leaving
from clinic.care.prescriptions import orders_at
from clinic.care.sessions import ChartedSession
from clinic.care.starting_plans import PLAN_CHANGED
from clinic.models import Patient
from clinic.records.kind import Value
from clinic.records.rules import CLOCK_ERROR
from clinic.web.common.cap_reason import SessionRecordForm
from clinic.web.common.guarded_forms import PatientDataForm
from clinic.web.common.record_forms import RecordForm, field_for, this_minute
from clinic.web.common.requests import SignedInRequest
from predictors.clock import instants_at
from predictors.dialysis.session_span import LONGEST_SESSION
from predictors.schema.kinds import BEFORE, CLOSING_COLUMNS, PLAN, PRESCRIPTION
from predictors.schema.variables import ACTIONS, SYMPTOMS, VARIABLES


class ClockField(forms.TimeField):
    """A time of day in a session. After a start at 22:00, 02:00 is the next morning."""

    def __init__(self, charted: ChartedSession, label: str = "Time") -> None:
        self.start, self.until = charted.session.started_at, charted.session.span.covered_until
        # A time filled in when the page loaded would be wrong by the time the next cuff is read.
        hint = "Empty means now." if charted.is_unfinished else ""
        widget = forms.TimeInput({"type": "time"}, "%H:%M")
        super().__init__(label=label, required=not charted.is_unfinished, help_text=hint, widget=widget)

    def prepare_value(self, value: object) -> object:
        return f"{timezone.localtime(value):%H:%M}" if isinstance(value, datetime) else value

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


class OpenForm(SessionRecordForm):
    codes = (*BEFORE, *PLAN, *PRESCRIPTION)
    groups = {"Before dialysis": BEFORE, "Plan": PLAN, "Prescription": PRESCRIPTION}

    def facts(self) -> dict[str, str]:
        return {order.label: order.text for order in orders_at(self.patient, timezone.now())}

    def store(self, values: dict[str, Value]) -> records.Saved:
        return records.open_session(self.patient, values, self.request.user)


class PlanForm(SessionRecordForm):
    codes = PLAN
    routine_reason = PLAN_CHANGED

    def __init__(self, request: SignedInRequest, charted: ChartedSession, *, bound: bool) -> None:
        super().__init__(request, charted.patient, charted.session, bound=bound)
        self.session = charted.session

    def facts(self) -> dict[str, str]:
        return {"The session": "closed" if self.session.ended_at else "open"}


class PressureForm(RecordForm):
    kind = "readings"
    codes = ("measured_at", "sbp", "dbp", "pulse")
    needed = ("sbp",)

    def __init__(self, request: SignedInRequest, charted: ChartedSession, *, bound: bool) -> None:
        super().__init__(request, charted.patient, bound=bound)
        self.fields["measured_at"] = ClockField(charted)

    def store(self, values: dict[str, Value]) -> records.Saved:
        try:
            return super().store(values)
        except records.Conflict:
            if self["measured_at"].data:
                raise
            # A doubtful pressure is often repeated within the minute.
            return super().store(values | {"measured_at": timezone.now()})


class EventForm(PatientDataForm):
    event = forms.ChoiceField(
        label="Symptom or action",
        choices={"": "Choose", "Symptom": SYMPTOMS, "Action": ACTIONS, "Other": {"note": "Note"}},
    )

    def __init__(self, request: SignedInRequest, charted: ChartedSession, *, bound: bool) -> None:
        super().__init__(request, charted.patient, bound=bound)
        self.session = charted.session

        note = field_for(replace(VARIABLES["reason"], label="Note"))
        self.fields = {"at": ClockField(charted), **self.fields, "note": note}

    def clean_note(self) -> str:
        if self.cleaned_data.get("event") == "note" and not self.cleaned_data["note"]:
            raise forms.ValidationError("Write the note.")
        return self.cleaned_data["note"]

    def write(self) -> Sequence[str]:
        entry = self.cleaned_data
        records.note_event(self.session, entry["at"], entry["event"], entry["note"], self.request.user)
        return []


class CloseForm(RecordForm):
    kind = "sessions"
    codes = CLOSING_COLUMNS
    groups = {"After dialysis": CLOSING_COLUMNS}
    routine_reason = "Session closed"

    early = forms.CharField(label="If it ended early, why?", required=False, max_length=1000)

    def __init__(self, request: SignedInRequest, charted: ChartedSession) -> None:
        super().__init__(request, charted.patient, charted.session)
        self.session = charted.session

        self.fields["ended_at"] = end = ClockField(charted, VARIABLES["ended_at"].label)
        if self.session.ended_at:
            # Someone closed it after this form was opened. Their end stands, unless this gives another.
            end.required, end.help_text = False, ""
            end.until = self.session.started_at + LONGEST_SESSION

    def values(self) -> dict[str, Value]:
        values = super().values()
        if self["ended_at"].data:
            return values

        values.pop("ended_at", None)
        return values if self.session.ended_at else values | {"ended_at": self.cleaned_data["ended_at"]}

    def write(self) -> Sequence[str]:
        now = timezone.now()
        if not self.session.is_unfinished_at(now):
            return super().write()

        questions = questions_on_leaving(self.session, self.cleaned_data["post_sbp"], now)
        return [*questions, *super().write()]

    def store(self, values: dict[str, Value]) -> records.Saved:
        saved = super().store(values)
        if why := self.cleaned_data["early"]:
            records.note_event(saved.record, saved.record.ended_at, "ended_early", why, self.request.user)
        return saved


class MissedForm(PatientDataForm):
    date = field_for(VARIABLES["date"], required=True)
    reason = field_for(VARIABLES["reason"], required=True)

    def __init__(self, request: SignedInRequest, patient: Patient) -> None:
        super().__init__(request, patient, initial={"date": patient.unit.today()})

    def write(self) -> Sequence[str]:
        day, reason = self.cleaned_data["date"], self.cleaned_data["reason"]
        records.note_missed_session(self.patient, day, reason, self.request.user)
        return []
