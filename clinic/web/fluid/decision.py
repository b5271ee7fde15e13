"""The nephrologist's decision: a new dry weight with its reason, or the old one kept."""

from copy import copy
from typing import Any

from django import forms
from django.db import transaction
from django.http import QueryDict

from clinic import records
from clinic.accounts import audit
from clinic.models import DryWeight, FluidReview, Patient, Prediction, User
from clinic.refusal import Refusal
from clinic.web.common.record_forms import NumberField, as_typed, field_for, show_refusal
from predictors.schema.variables import VARIABLES

DRY_WEIGHT, REASON = VARIABLES["dry_weight_kg"], VARIABLES["reason"]


def in_force(patient: Patient) -> DryWeight | None:
    return patient.dry_weights.filter(set_on__lte=patient.unit.today()).order_by("-set_on").first()


def version_of(prescription: DryWeight | None) -> str:
    return records.fingerprint(prescription) if prescription else ""


class DecisionForm(forms.Form):
    """The weight is never pre-filled: a suggestion must not become a prescription by one click."""

    dry_weight_kg = NumberField(DRY_WEIGHT, label="New dry weight (kg)", required=False)
    reason = field_for(REASON)
    data: QueryDict

    # What the page showed: the prescription, and the predictions.
    seen = forms.CharField(required=False, widget=forms.HiddenInput)
    suggestion = forms.ModelChoiceField(Prediction.objects.none(), required=False, widget=forms.HiddenInput)
    hydration = forms.ModelChoiceField(Prediction.objects.none(), required=False, widget=forms.HiddenInput)

    def __init__(self, patient: Patient, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.patient, self.current = patient, in_force(patient)
        self.initial["seen"] = version_of(self.current)
        self.fields["suggestion"].queryset = patient.predictions.filter(family="dry-weight")
        self.fields["hydration"].queryset = patient.predictions.filter(family="hydration")
        # A large step that waits for confirmation: the weight, and a sentence about it.
        self.unconfirmed: tuple[str, str] | None = None

    @property
    def keeps(self) -> bool:
        return "keep" in self.data

    def clean_dry_weight_kg(self) -> float | None:
        weight = self.cleaned_data["dry_weight_kg"]
        if self.keeps and weight is not None:
            raise forms.ValidationError("Save this weight, or clear it to keep the present one.")
        if not self.keeps and weight is None:
            raise forms.ValidationError("Type the new dry weight.")
        return weight

    def clean_reason(self) -> str:
        if not self.keeps and not self.cleaned_data["reason"]:
            raise forms.ValidationError("Give the reason for this dry weight.")
        return self.cleaned_data["reason"]

    def clean(self) -> None:
        if self.patient.left_on:
            raise forms.ValidationError("This patient has left the unit. Nothing was saved.")
        if self.cleaned_data.get("seen") != version_of(self.current):
            self._was_changed()

    def _was_changed(self) -> None:
        # The page now shows the other person's change, so saving again is an informed choice.
        self.data = self.data.copy()
        self.data["seen"] = version_of(self.current)
        now = DRY_WEIGHT.show(self.current.dry_weight_kg if self.current else None)
        self.add_error(
            None, f"The dry weight was changed while this page was open: it is now {now}. Nothing was saved."
        )

    def _needs_confirming(self, weight: float) -> bool:
        if self.current is None:
            return False
        old = self.current.dry_weight_kg
        limit = self.patient.unit.largest_dry_weight_step(old, self.patient.age)
        step = round(weight - old, 3)
        if abs(step) <= limit or self.data.get("confirmed") == as_typed(weight):
            return False
        direction = "lower" if step < 0 else "higher"
        self.unconfirmed = (
            as_typed(weight),
            f"{as_typed(weight)} kg is {abs(step):g} kg {direction} than the present {old:g} kg.",
        )
        return True

    def save(self, author: User) -> bool:
        """False where nothing was saved; the form then says why."""
        if not self.is_valid():
            return False
        data, weight = self.cleaned_data, self.cleaned_data["dry_weight_kg"]
        try:
            with transaction.atomic():
                if weight is not None:
                    # Written first, so that an impossible weight is refused and not offered for confirming.
                    self._prescribe(weight, data["reason"], author)
                    if self._needs_confirming(weight):
                        transaction.set_rollback(True)
                        return False
                FluidReview.objects.create(
                    patient=self.patient,
                    author=author,
                    new_dry_weight_kg=weight,
                    note=data["reason"],
                    dry_weight_prediction=data["suggestion"],
                    hydration_prediction=data["hydration"],
                )
                audit.record(author, audit.Action.CHANGE, "Fluid review", [self.patient])
        except (records.Conflict, records.StaleEdit):
            self.current = in_force(self.patient)
            self._was_changed()
        except Refusal as refusal:
            show_refusal(self, refusal)
        return not self.errors

    def _prescribe(self, weight: float, reason: str, author: User) -> None:
        values, unit = {"dry_weight_kg": weight, "reason": reason}, self.patient.unit
        if self.current and self.current.set_on == unit.today():
            records.correct(copy(self.current), values, author, reason, seen=self.cleaned_data["seen"])
        else:
            values |= {"patient_id": self.patient.identifier, "set_on": unit.today()}
            records.add("dry_weights", values, author, unit, prediction=self.cleaned_data["suggestion"])
