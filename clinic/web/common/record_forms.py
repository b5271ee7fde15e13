"""Forms for clinical records. The fields come from the variable list, and the rules from the writer."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime

from django import forms
from django.contrib import messages
from django.db.models import Model
from django.utils import timezone

from clinic import records
from clinic.models import Patient
from clinic.records.kind import Value
from clinic.web.common.guarded_forms import PatientDataForm
from clinic.web.common.requests import SignedInRequest
from predictors.clock import instants_at
from predictors.dialysis.ultrafiltration import MIN_MILLILITRES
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

    def __init__(self, variable: Variable, *, label: str, required: bool = True, help_text: str = "") -> None:
        self.variable = variable

        # A tablet's decimal keypad has no minus sign.
        keypad = "text" if variable.possible and variable.possible[0] < 0 else "decimal"
        widget = forms.TextInput({"inputmode": keypad, "autocomplete": "off"})
        super().__init__(label=label, required=required, help_text=help_text, widget=widget)

    def prepare_value(self, value: object) -> object:
        return as_typed(value) if isinstance(value, float) else value

    def to_python(self, value: str | None) -> float | None:
        return typed_number(value) if value and value.strip() else None

    def validate(self, value: float | None) -> None:
        super().validate(value)
        if value and self.variable.unit == "mL" and 0 < value < MIN_MILLILITRES:
            raise forms.ValidationError(f"This is in mL. For {value:g} L, type {1000 * value:g}.")


class WallClockField(forms.Field):
    """A date and time on the ward's clock, to the minute."""

    widget = forms.DateTimeInput({"type": "datetime-local"})

    def prepare_value(self, value: object) -> object:
        return f"{timezone.localtime(value):%Y-%m-%dT%H:%M}" if isinstance(value, datetime) else value

    def to_python(self, value: str | None) -> datetime | None:
        if not value:
            return None

        try:
            typed = datetime.fromisoformat(value).replace(tzinfo=None)
            instants = instants_at(typed, timezone.get_current_timezone_name())
        except (ValueError, OverflowError):
            raise forms.ValidationError("Enter a date and time.") from None
        if not instants:
            raise forms.ValidationError("The clocks went forward over this time.")

        # Staff chart what has just happened.
        return max((at for at in instants if at <= timezone.now()), default=instants[0])


def this_minute() -> datetime:
    return timezone.now().replace(second=0, microsecond=0)


def field_for(variable: Variable, *, required: bool = False) -> forms.Field:
    label = variable.heading
    match variable.type:
        case "number":
            return NumberField(variable, label=label, required=required)
        case "time":
            return WallClockField(label=label, required=required)
        case "date":
            calendar = forms.DateInput({"type": "date"}, "%Y-%m-%d")
            return forms.DateField(
                widget=calendar, input_formats=["%Y-%m-%d"], label=label, required=required
            )
        case "choice":
            blank = ("", "Choose" if required else "Not recorded")
            return forms.ChoiceField(
                choices=[blank, *variable.choices.items()], label=label, required=required
            )
        case "flag":
            choices = [("unknown", "Not recorded"), ("true", "Yes"), ("false", "No")]
            select = forms.NullBooleanSelect()
            select.choices = choices
            return forms.NullBooleanField(widget=select, label=label, required=required)
        case _:
            widget = forms.TextInput({"autocomplete": "off"})
            return forms.CharField(
                max_length=variable.max_length, widget=widget, label=label, required=required
            )


def possible_value(code: str, text: str | None) -> float | None:
    """The number in a box that is still being typed in, or None unless the variable could have that value."""
    try:
        value = field_for(VARIABLES[code]).clean(text)
    except forms.ValidationError:
        return None
    low, high = VARIABLES[code].possible or (value, value)
    return value if value is not None and low <= value <= high else None


def reason_field(label: str, *, required: bool) -> forms.Field:
    field = field_for(VARIABLES["reason"], required=required)
    field.label = label
    return field


class RecordForm(PatientDataForm):
    """Adds a record for the patient or, given a `record`, corrects it. A subclass sets `kind`."""

    kind: str
    # The columns to ask for. By default, all of the kind's.
    codes: tuple[str, ...] = ()
    # Those needed here, beyond the kind's own.
    needed: tuple[str, ...] = ()
    # Set where the form is a step of the work, and so asks for no reason.
    routine_reason = ""
    # Headings, each with the fields under it. The rest follow them.
    groups: Mapping[str, tuple[str, ...]] = {}
    # What the writer answered, once `save` has succeeded.
    saved: records.Saved

    def __init__(
        self,
        request: SignedInRequest,
        patient: Patient,
        record: Model | None = None,
        *,
        initial: Mapping[str, object] | None = None,
        bound: bool = True,
    ) -> None:
        super().__init__(request, patient, initial=initial, bound=bound)
        self.record = record

        kind = records.kind_named(self.kind).schema
        self.codes = self.codes or tuple(code for code in kind.columns if code != "patient_id")
        required = (*kind.required, *self.needed)
        own = {code: field_for(VARIABLES[code], required=code in required) for code in self.codes}
        self.fields = own | self.fields

        if record and not self.routine_reason:
            self.fields["why"] = reason_field("Reason for the change", required=False)
            self.fields["why"].help_text = "Needed to change a recorded value."

    def grouped(self) -> list[tuple[str, list[forms.BoundField]]]:
        placed = {code for codes in self.groups.values() for code in codes}
        rest = [field for field in self.visible_fields() if field.name not in placed]
        groups = [(title, [self[code] for code in codes]) for title, codes in self.groups.items()]
        return [*groups, ("", rest)]

    def lock(self) -> None:
        super().lock()
        if self.record and self.record is not self.patient:
            self.record.refresh_from_db()

    def stored(self) -> dict[str, object]:
        if self.record is None:
            return {}
        values = records.values_of(self.record)
        return {code: values[code] for code in self.codes}

    def values(self) -> dict[str, Value]:
        """What to store. A correction leaves out what was not touched, so that rounding changes nothing."""
        return {code: self.cleaned_data[code] for code in self.codes if not self.record or self.touched(code)}

    def save(self) -> bool:
        if not super().save():
            return False
        for warning in self.saved.warnings:
            messages.warning(self.request, warning)
        return True

    def write(self) -> Sequence[str]:
        self.saved = self.store(self.values())
        return self.saved.questions

    def store(self, values: dict[str, Value]) -> records.Saved:
        actor, patient = self.request.user, self.patient
        if self.record is None:
            return records.add(self.kind, {"patient_id": patient.identifier, **values}, actor, patient.unit)

        if not values:
            # A second click on the button finds its own change already made.
            return records.Saved(self.record, [], "unchanged")
        return records.correct(self.record, values, actor, self.routine_reason or self.cleaned_data["why"])


class AbsenceForm(RecordForm):
    kind = "absences"
