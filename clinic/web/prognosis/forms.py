from collections.abc import Sequence

from django import forms
from django.utils import formats, timezone

from clinic.models import Conversation, Patient, Prediction
from clinic.records.conversations import record_conversation
from clinic.web.common.guarded_forms import PatientDataForm
from clinic.web.common.requests import SignedInRequest


class ConversationForm(PatientDataForm):
    """That a talk about prognosis took place, and what was agreed."""

    held_on = forms.DateField(label="Held on", widget=forms.DateInput({"type": "date"}, "%Y-%m-%d"))
    present = forms.CharField(label="Who took part", max_length=200)
    agreed = forms.CharField(label="What was agreed", max_length=2000, widget=forms.Textarea({"rows": 3}))

    def __init__(self, request: SignedInRequest, patient: Patient, prediction: Prediction | None) -> None:
        initial = {"held_on": patient.unit.today(), "prediction": prediction}
        super().__init__(request, patient, initial=initial)

        predictions = patient.predictions.filter(family="mortality")
        self.fields["prediction"] = forms.ModelChoiceField(
            predictions, required=False, widget=forms.HiddenInput
        )

    def facts(self) -> dict[str, str]:
        """A colleague may have recorded the same talk meanwhile."""
        theirs = self.patient.conversations.exclude(author=self.request.user)
        return {"The last entry by a colleague": _describe(theirs.select_related("author").last())}

    def write(self) -> Sequence[str]:
        typed = self.cleaned_data
        record_conversation(
            self.patient,
            typed["held_on"],
            typed["present"],
            typed["agreed"],
            typed["prediction"],
            self.request.user,
        )
        return []


def _describe(conversation: Conversation | None) -> str:
    if conversation is None:
        return "none"
    recorded = formats.localize(timezone.localtime(conversation.recorded_at))
    return f"that of {recorded} by {conversation.author}"
