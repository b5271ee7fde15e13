"""The nephrologist's decision: a new dry weight with its reason, or the old one kept for a week or a month."""

from collections.abc import Sequence

from django import forms
from django.utils import formats, timezone

from clinic import records
from clinic.accounts import audit
from clinic.care import fluid_round
from clinic.care.fluid_triage import ACCEPTED_FOR, Triage, triage
from clinic.models import DryWeight, FluidReview, Patient, Prediction
from clinic.records.kind import Value
from clinic.refusal import Refusal
from clinic.web.common.guarded_forms import PatientDataForm
from clinic.web.common.record_forms import NumberField, field_for
from clinic.web.common.requests import SignedInRequest
from predictors.schema.variables import VARIABLES

DRY_WEIGHT, REASON = VARIABLES["dry_weight_kg"], VARIABLES["reason"]
LAST_REVIEW = "The last review"


class DecisionForm(PatientDataForm):
    """The weight is never pre-filled: a suggestion must not become a prescription by one click."""

    dry_weight_kg = NumberField(DRY_WEIGHT, label="New dry weight (kg)", required=False)
    reason = field_for(REASON)

    def __init__(
        self,
        request: SignedInRequest,
        patient: Patient,
        suggestion: Prediction | None,
        hydration: Prediction | None,
    ) -> None:
        super().__init__(request, patient, initial={"suggestion": suggestion, "hydration": hydration})

        # The review keeps the predictions that were on the screen.
        for name, family in (("suggestion", "dry-weight"), ("hydration", "hydration")):
            predictions = patient.predictions.filter(family=family)
            self.fields[name] = forms.ModelChoiceField(predictions, required=False, widget=forms.HiddenInput)

    @property
    def keeps(self) -> bool:
        return "keep" in self.data or self.accepts

    @property
    def accepts(self) -> bool:
        return "accept" in self.data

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

    def facts(self) -> dict[str, str]:
        current, found = self._in_force(), self._triage()
        findings = [*(change.label for change in found.changes), *found.measured_reasons]
        return {
            "The dry weight": DRY_WEIGHT.show(current.dry_weight_kg if current else None),
            LAST_REVIEW: _describe(self._last_review()),
            # A decision sets these aside, so none may have arisen unseen.
            "The list of findings": "; ".join(findings),
        }

    def is_repeat(self) -> bool:
        review = self._last_review()
        if review is None or _describe(review) == self.shown.facts.get(LAST_REVIEW):
            return False

        # Validating the form itself would come too early: the guard has yet to look at it.
        try:
            weight = self.fields["dry_weight_kg"].clean(self.data.get("dry_weight_kg"))
        except forms.ValidationError:
            return False
        sent = (self.request.user, weight, self.data.get("reason", "").strip(), self.accepts)
        saved = (review.author, review.new_dry_weight_kg, review.note, review.ask_again_on is not None)
        return saved == sent and self.is_valid()

    def write(self) -> Sequence[str]:
        if self.patient.left_on:
            raise Refusal("This patient has left the unit. Nothing was saved.")

        decision, author = self.cleaned_data, self.request.user
        weight = decision["dry_weight_kg"]
        questions = [] if weight is None else self._prescribe(weight).questions

        found = self._triage()
        FluidReview.objects.create(
            patient=self.patient,
            author=author,
            new_dry_weight_kg=weight,
            note=decision["reason"],
            ask_again_on=found.status.today + ACCEPTED_FOR if self.accepts else None,
            reasons=found.measured_reasons,
            levels=found.levels,
            dry_weight_prediction=decision["suggestion"],
            hydration_prediction=decision["hydration"],
        )
        fluid_round.rank(Patient.objects.filter(pk=self.patient.pk))
        audit.record(author, audit.Action.CHANGE, "Fluid review", [self.patient])
        return questions

    def _prescribe(self, weight: float) -> records.Saved:
        author, unit, reason = self.request.user, self.patient.unit, self.cleaned_data["reason"]
        values: dict[str, Value] = {"dry_weight_kg": weight, "reason": reason}

        current = self._in_force()
        if current and current.set_on == unit.today():
            return records.correct(current, values, author, reason)

        values |= {"patient_id": self.patient.identifier, "set_on": unit.today()}
        return records.add("dry_weights", values, author, unit, prediction=self.cleaned_data["suggestion"])

    def _triage(self) -> Triage:
        return triage([self.patient], self.patient.unit)[0]

    def _in_force(self) -> DryWeight | None:
        return self.patient.dry_weights.in_force(self.patient.unit.today()).first()

    def _last_review(self) -> FluidReview | None:
        return self.patient.fluid_reviews.select_related("author").order_by("at", "pk").last()


def _describe(review: FluidReview | None) -> str:
    if review is None:
        return "none"
    return f"that of {formats.localize(timezone.localtime(review.at))} by {review.author}"
