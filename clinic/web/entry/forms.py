"""A form for each kind of record that can be typed in or corrected."""

from typing import Any

from django import forms

from clinic import records
from clinic.accounts import access
from clinic.models import Patient, Precision
from clinic.records.columns import IMPRECISE_DATES
from clinic.web.common.record_forms import RecordForm
from clinic.web.common.requests import SignedInRequest
from predictors.schema.kinds import BEFORE, CLOSING_COLUMNS, KINDS, PLAN, PRESCRIPTION


class PatientForm(RecordForm):
    kind = "patients"
    groups = {
        "Identity": ("patient_id", "family_name", "given_name", "birth_date", "sex"),
        "Care": ("first_dialysis_date", "admitted_date", "diabetes", "height_cm", "unit"),
    }
    codes = KINDS["patients"].columns

    def __init__(self, request: SignedInRequest, patient: Patient | None = None) -> None:
        super().__init__(request, patient, patient, initial={"unit": request.unit.name})
        self.fields["unit"] = forms.ChoiceField(choices=[(unit.name, unit.name) for unit in request.units])
        for code in IMPRECISE_DATES:
            if (precision := self.stored.get(f"{code}_precision", Precision.DAY)) != Precision.DAY:
                self.fields[code].help_text = f"Only the {precision} is on record."

    def clean_patient_id(self) -> str:
        identifier = self.cleaned_data["patient_id"]
        if not self.record and access.patients(self.request.user).filter(identifier=identifier).exists():
            raise forms.ValidationError("A patient already has this ID.")
        return identifier


class SessionForm(RecordForm):
    kind = "sessions"
    groups = {
        "Before dialysis": BEFORE,
        "After dialysis": CLOSING_COLUMNS,
        "Plan": PLAN,
        "Prescription": PRESCRIPTION,
    }


class ReadingForm(RecordForm):
    kind = "readings"
    groups = {"Cuff": KINDS["readings"].columns[1:6], "Machine": KINDS["readings"].columns[6:]}

    def values(self) -> dict[str, Any]:
        values = super().values()
        # A mean pressure that belonged to the old values would go on counting as a fall.
        return {"map": None} | values if values.keys() & {"sbp", "dbp"} else values


class BcmForm(RecordForm):
    kind = "bcm"
    groups = {
        "Measurement": ("measured_at", "oh_l", "weight_kg", "height_cm", "sbp", "dbp"),
        "Water": ("tbw_l", "ecw_l", "icw_l", "v_urea_l"),
        "Tissue": ("lti", "fti", "ltm_kg", "atm_kg", "fat_kg", "cell_mass_kg"),
        "Device": ("re_ohm", "ri_ohm", "quality"),
    }

    def write(self, values: dict[str, Any], **_: Any) -> records.Saved:
        saved = super().write(values)
        if saved.record.review == saved.record.Review.FLAGGED:
            saved.warnings.append(
                "This looks like a failed measurement. It is left out until someone accepts it."
            )
        return saved


class DryWeightForm(RecordForm):
    kind = "dry_weights"


class OutcomeForm(RecordForm):
    kind = "outcomes"
