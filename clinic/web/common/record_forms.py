"""Forms for clinical records. The fields come from the variable list, and the rules from the writer."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any, cast

from django import forms
from django.contrib import messages
from django.utils import timezone
from django.utils.dateparse import parse_datetime

from clinic import records
from clinic.models import Patient
from clinic.refusal import Refusal
from clinic.web.common.requests import SignedInRequest
from predictors.clock import instants_at
from predictors.dialysis.ultrafiltration import MIN_MILLILITRES
from predictors.schema.kinds import KINDS
from predictors.schema.variables import VARIABLES, Variable


def typed_number(text: str) -> float:
    """A number with either decimal mark."""
    text = text.strip().replace("−", "-")
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        whole, decimal = text.replace(",", ""), text.replace(",", ".")
        raise forms.ValidationError(f"Type {whole} or {decimal}, since the comma could mean either.")
    if not re.fullmatch(r"[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)", text):
        raise forms.ValidationError("Enter a number.")
    return float(text.replace(",", "."))


def as_typed(number: float) -> str:
    return f"{number:z.4f}".rstrip("0").removesuffix(".")


class NumberField(forms.Field):
    """A text box, because a number box drops a comma in some browsers and changes under the mouse wheel."""

    def __init__(self, variable: Variable, **options: Any) -> None:
        self.variable = variable
        # A tablet's decimal keypad has no minus sign.
        keypad = "text" if variable.possible and variable.possible[0] < 0 else "decimal"
        super().__init__(widget=forms.TextInput({"inputmode": keypad, "autocomplete": "off"}), **options)

    def prepare_value(self, value: Any) -> Any:
        return as_typed(value) if isinstance(value, float) else value

    def to_python(self, value: str | None) -> float | None:
        return typed_number(value) if value and value.strip() else None

    def validate(self, value: float | None) -> None:
        super().validate(value)
        if value and self.variable.unit == "mL" and 0 < value < MIN_MILLILITRES:
            raise forms.ValidationError(f"This is in mL. For {value:g} L, type {1000 * value:g}.")

    def has_changed(self, initial: float | None, data: str | None) -> bool:
        return (data or "").strip() != (self.prepare_value(initial) or "")


class WallClockField(forms.Field):
    """A date and time on the ward's clock, to the minute."""

    widget = forms.DateTimeInput({"type": "datetime-local"})

    def prepare_value(self, value: Any) -> Any:
        return f"{timezone.localtime(value):%Y-%m-%dT%H:%M}" if isinstance(value, datetime) else value

    def to_python(self, value: str | None) -> datetime | None:
        if not value:
            return None
        try:
            typed = parse_datetime(value)
            instants = (
                instants_at(typed.replace(tzinfo=None), timezone.get_current_timezone_name())
                if typed
                else None
            )
        except (ValueError, OverflowError):
            instants = None
        if instants is None:
            raise forms.ValidationError("Enter a date and time.")
        if not instants:
            raise forms.ValidationError("The clocks went forward over this time.")
        # Staff chart what has just happened.
        return max((at for at in instants if at <= timezone.now()), default=instants[0])

    def has_changed(self, initial: datetime | None, data: str | None) -> bool:
        return (data or "") != (self.prepare_value(initial) or "")


def this_minute() -> datetime:
    return timezone.now().replace(second=0, microsecond=0)


def field_for(variable: Variable, *, required: bool = False) -> forms.Field:
    options: dict[str, Any] = {"label": variable.heading, "required": required}
    match variable.type:
        case "number":
            return NumberField(variable, **options)
        case "time":
            return WallClockField(**options)
        case "date":
            widget = forms.DateInput({"type": "date"}, "%Y-%m-%d")
            return forms.DateField(widget=widget, input_formats=["%Y-%m-%d"], **options)
        case "choice":
            blank = ("", "Choose" if required else "Not recorded")
            return forms.ChoiceField(choices=[blank, *variable.choices.items()], **options)
        case "flag":
            choices = [("unknown", "Not recorded"), ("true", "Yes"), ("false", "No")]
            widget = forms.NullBooleanSelect()
            widget.choices = choices
            return forms.NullBooleanField(widget=widget, **options)
        case _:
            widget = forms.TextInput({"autocomplete": "off"})
            return forms.CharField(max_length=variable.max_length, widget=widget, **options)


def reason_field(*, required: bool = True) -> forms.Field:
    field = field_for(VARIABLES["reason"], required=required)
    field.label = "Reason for the change"
    return field


class RecordForm(forms.Form):
    """Adds a record for the patient or, given a `record`, corrects it. A subclass sets `kind`.

    The patient comes from the page's address, so a form saved in one tab cannot land on another tab's patient.
    """

    fields: dict[str, forms.Field]
    kind: str
    # The columns to ask for. By default, all of the kind's.
    codes: tuple[str, ...] = ()
    # Those needed here, beyond the kind's own.
    needed: tuple[str, ...] = ()
    # Set where the form is a step of the work, and so asks for no reason.
    routine_reason = ""
    # Headings, each with the fields under it. The rest follow them.
    groups: Mapping[str, tuple[str, ...]] = {}
    is_stale = False

    def __init__(
        self,
        request: SignedInRequest,
        patient: Patient | None,
        record: Any = None,
        *,
        initial: Mapping[str, Any] | None = None,
        bound: bool = True,
        **options: Any,
    ) -> None:
        self.request, self.record = request, record
        # Only the form that adds a patient has none.
        self.patient = cast(Patient, patient)
        self.stored = records.values_of(record) if record else {}
        known = {name: value for name, value in self.stored.items() if value is not None}
        data = request.POST if bound and request.method == "POST" else None
        super().__init__(data, initial={**(initial or {}), **known}, **options)
        kind = KINDS[self.kind]
        self.codes = self.codes or tuple(code for code in kind.columns if code != "patient_id")
        required = (*kind.required, *self.needed)
        own = {code: field_for(VARIABLES[code], required=code in required) for code in self.codes}
        self.fields = own | self.fields
        if record:
            if not self.routine_reason:
                self.fields["why"] = reason_field(required=False)
                self.fields["why"].help_text = "Needed to change a recorded value."
            self.fields["seen"] = forms.CharField(
                widget=forms.HiddenInput, initial=records.fingerprint(record)
            )

    def grouped(self) -> list[tuple[str, list[forms.BoundField]]]:
        placed = {code for codes in self.groups.values() for code in codes}
        rest = [field for field in self.visible_fields() if field.name not in placed]
        return [
            *((title, [self[code] for code in codes]) for title, codes in self.groups.items()),
            ("", rest),
        ]

    def values(self) -> dict[str, Any]:
        """What to store. A correction leaves out what was not touched, so that rounding changes nothing."""
        return {code: self.cleaned_data[code] for code in self.codes if not self.record or self.touched(code)}

    def touched(self, code: str) -> bool:
        return self.fields[code].has_changed(self.stored.get(code), self[code].data)

    def save(self, **extra: Any) -> records.Saved | None:
        """None if the form was not sent, or was refused; it then holds the errors."""
        if not self.is_valid():
            return None
        try:
            saved = self.write(self.values(), **extra)
        except Refusal as refusal:
            self.is_stale = isinstance(refusal, records.StaleEdit)
            show_refusal(self, refusal)
            return None
        for warning in saved.warnings:
            messages.warning(self.request, warning)
        return saved

    def write(self, values: dict[str, Any], **extra: Any) -> records.Saved:
        actor, patient = self.request.user, self.patient
        if self.record is None:
            whose = {"patient_id": patient.identifier} if patient else {}
            return records.add(
                self.kind, whose | values, actor, patient.unit if patient else self.request.unit, **extra
            )
        if not values:
            # A second click on the button finds its own change already made.
            return records.Saved(self.record, [], "unchanged")
        reason = self.routine_reason or self.cleaned_data["why"]
        return records.correct(self.record, values, actor, reason, self.cleaned_data["seen"])


def show_refusal(form: forms.Form, refusal: Refusal) -> None:
    """Put each of the writer's problems beside its field."""
    for column, message in getattr(refusal, "problems", [("", str(refusal))]):
        form.add_error(column if column in form.fields else None, message)
