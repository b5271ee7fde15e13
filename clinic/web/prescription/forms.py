"""The forms of the Prescription tab."""

from collections.abc import Sequence

from django import forms
from django.utils import timezone

from clinic import records
from clinic.care.prescriptions import CAPS, ORDERS, SETTINGS
from clinic.models import Patient
from clinic.records import dry_weight_steps
from clinic.records.kind import Value
from clinic.web.common.guarded_forms import PatientDataForm
from clinic.web.common.record_forms import NumberField, RecordForm, field_for, reason_field
from clinic.web.common.requests import SignedInRequest
from predictors.reporting import wording
from predictors.schema.variables import VARIABLES, Variable

DRY_WEIGHT = VARIABLES["dry_weight_kg"]
PRESENT_WEIGHT, PLANNED_STEPS = "The dry weight", "The plan of steps"


class PrescriptionForm(RecordForm):
    """Opens with the prescription in force, and saves a new version of it."""

    kind = "prescriptions"
    codes = ORDERS
    groups = {"Caps on ultrafiltration": CAPS, "Each session starts from": SETTINGS}

    def __init__(self, request: SignedInRequest, patient: Patient) -> None:
        super().__init__(request, patient)
        self.current = patient.prescriptions.in_force(timezone.now()).first()

        note = self.fields["pinned_note"]
        note.widget = forms.Textarea({"rows": 2, **note.widget.attrs})
        note.help_text = "Staff see it on Today, in the grid and on the chart."

    def lock(self) -> None:
        super().lock()
        self.current = self.patient.prescriptions.in_force(timezone.now()).first()

    def stored(self) -> dict[str, object]:
        return {code: getattr(self.current, code, None) for code in ORDERS}

    def values(self) -> dict[str, Value]:
        """What was not touched is copied exactly, so that it keeps its date and its author."""
        return {
            code: self.cleaned_data[code] if self.touched(code) else getattr(self.current, code, None)
            for code in ORDERS
        }

    def store(self, values: dict[str, Value]) -> records.Saved:
        if any(self.touched(code) for code in ORDERS):
            return super().store(values | {"prescribed_at": timezone.now()})
        if self.current is None:
            raise records.Invalid(("", "Fill in at least one box."))
        return records.Saved(self.current, [], "unchanged")


class PlannedStepsForm(PatientDataForm):
    """A form that rests on the patient's dry weight, and on the steps that are planned from it."""

    def facts(self) -> dict[str, str]:
        today, dry_weights = self.patient.unit.today(), self.patient.dry_weights
        current = dry_weights.in_force(today).first()
        steps = [
            f"{DRY_WEIGHT.show(step.dry_weight_kg)} on {wording.day(step.set_on)}"
            for step in dry_weights.planned(today)
        ]
        return {
            PRESENT_WEIGHT: DRY_WEIGHT.show(current.dry_weight_kg if current else None),
            PLANNED_STEPS: ", ".join(steps) or "empty",
        }


class StepsForm(PlannedStepsForm):
    target_kg = NumberField(DRY_WEIGHT, label="Dry weight to reach (kg)")
    step_kg = NumberField(Variable("step_kg", "Step", "kg"), label="Each step (kg)")
    first_on = field_for(Variable("first_on", "First step on", type="date"), required=True)
    days_apart = forms.IntegerField(
        label="Days between steps",
        min_value=1,
        max_value=31,
        widget=forms.TextInput({"inputmode": "numeric"}),
    )
    reason = field_for(VARIABLES["reason"], required=True)

    def __init__(self, request: SignedInRequest, patient: Patient) -> None:
        super().__init__(request, patient, initial={"first_on": patient.unit.today(), "days_apart": 7})

    def write(self) -> Sequence[str]:
        typed = self.cleaned_data
        steps = dry_weight_steps.Steps(*(typed[name] for name in dry_weight_steps.Steps._fields))
        return dry_weight_steps.plan(self.patient, steps, self.request.user)


class CancelStepsForm(PlannedStepsForm):
    why = reason_field("Reason for cancelling them", required=True)

    def write(self) -> Sequence[str]:
        dry_weight_steps.cancel(self.patient, self.request.user, self.cleaned_data["why"])
        return []
