"""A form for each kind of record that can be typed in or corrected."""

from collections.abc import Sequence

from django import forms
from django.db.models import Model

from clinic import records
from clinic.accounts import access
from clinic.models import BcmMeasurement, Patient, Precision
from clinic.models.merges import known_as
from clinic.records.columns import IMPRECISE_DATES
from clinic.records.kind import Value
from clinic.web.common.cap_reason import SessionRecordForm
from clinic.web.common.corrections import values_in_words
from clinic.web.common.guarded_forms import PatientDataForm
from clinic.web.common.record_forms import RecordForm, reason_field
from clinic.web.common.requests import SignedInRequest
from predictors.schema.kinds import BEFORE, CLOSING_COLUMNS, KINDS, PLAN, PRESCRIPTION
from predictors.schema.variables import VARIABLES


class PatientForm(RecordForm):
    kind = "patients"
    groups = {
        "Identity": ("patient_id", "family_name", "given_name", "birth_date", "sex"),
        "Care": ("first_dialysis_date", "admitted_date", "diabetes", "height_cm", "unit"),
    }
    codes = KINDS["patients"].columns

    def __init__(self, request: SignedInRequest, patient: Patient | None = None) -> None:
        initial = {} if patient else {"unit": request.unit.name}
        super().__init__(request, patient or Patient(unit=request.unit), patient, initial=initial)
        self.fields["unit"] = forms.ChoiceField(choices=[(unit.name, unit.name) for unit in request.units])

        for code in IMPRECISE_DATES:
            precision = getattr(self.patient, f"{code}_precision")
            if precision != Precision.DAY:
                self.fields[code].help_text = f"Only the {precision} is on record."

    def clean_patient_id(self) -> str:
        identifier = self.cleaned_data["patient_id"]
        if not self.record and access.patients(self.request.user).filter(known_as([identifier])).exists():
            raise forms.ValidationError("A patient already has this ID.")
        return identifier


class SessionForm(SessionRecordForm):
    groups = {
        "Before dialysis": BEFORE,
        "After dialysis": CLOSING_COLUMNS,
        "Plan": PLAN,
        "Prescription": PRESCRIPTION,
    }


class ReadingForm(RecordForm):
    kind = "readings"
    groups = {"Cuff": KINDS["readings"].columns[1:6], "Machine": KINDS["readings"].columns[6:]}

    def values(self) -> dict[str, Value]:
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

    def store(self, values: dict[str, Value]) -> records.Saved:
        saved = super().store(values)
        if saved.record.review == saved.record.Review.FLAGGED:
            saved.warnings.append(
                "This looks like a failed measurement. It is left out until someone accepts it."
            )
        return saved


class DryWeightForm(RecordForm):
    kind = "dry_weights"


class OutcomeForm(RecordForm):
    kind = "outcomes"


class RemovalForm(PatientDataForm):
    why = reason_field("Reason for removing it", required=True)

    def __init__(self, request: SignedInRequest, patient: Patient, record: Model, *, bound: bool) -> None:
        super().__init__(request, patient, bound=bound, auto_id="removal_%s")
        self.record = record

    def lock(self) -> None:
        super().lock()
        self.record.refresh_from_db()

    def facts(self) -> dict[str, str]:
        return values_in_words(self.record, self.lab)

    def write(self) -> Sequence[str]:
        return records.remove(self.record, self.request.user, self.cleaned_data["why"]).questions


class BcmDecisionForm(PatientDataForm):
    """Accepts or rejects a measurement. Lists draw it as two buttons, and a held-back decision as a page."""

    decision = forms.ChoiceField(choices={"accept": "Accept", "reject": "Reject"}, widget=forms.RadioSelect)

    def __init__(self, request: SignedInRequest, patient: Patient, measurement: BcmMeasurement) -> None:
        super().__init__(request, patient)
        self.measurement = measurement

    @property
    def accepts(self) -> bool:
        return self.data.get("decision") == "accept"

    def lock(self) -> None:
        super().lock()
        self.measurement.refresh_from_db()

    def facts(self) -> dict[str, str]:
        measurement = self.measurement
        return {
            "The measurement": measurement.get_review_display().lower(),
            "Overhydration": VARIABLES["oh_l"].show(measurement.oh_l),
            "Intracellular water": VARIABLES["icw_l"].show(measurement.icw_l),
        }

    def is_repeat(self) -> bool:
        decided = BcmMeasurement.Review.ACCEPTED if self.accepts else BcmMeasurement.Review.REJECTED
        return self.measurement.review == decided

    def write(self) -> Sequence[str]:
        records.review_bcm(self.measurement, self.accepts, self.request.user)
        return []
