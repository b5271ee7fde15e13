"""What a row asks after a low pressure: the symptoms, and what was done."""

from collections.abc import Sequence

from django import forms
from django.urls import reverse

from clinic import records
from clinic.models import Alert
from clinic.web.common.alert_forms import AcknowledgementForm
from clinic.web.common.requests import SignedInRequest
from clinic.web.grid.fields import TypedAtField
from clinic.web.grid.rows import Row
from predictors.schema.variables import SYMPTOMS


class AfterLowForm(AcknowledgementForm):
    """The action answers the low's alert. Symptoms are charted at the time of the low."""

    symptoms = forms.MultipleChoiceField(
        choices=SYMPTOMS, widget=forms.CheckboxSelectMultiple, required=False
    )
    typed_at = TypedAtField(required=False)

    def __init__(self, request: SignedInRequest, row: Row, alert: Alert, *, bound: bool = False) -> None:
        super().__init__(request, row.patient, alert, bound=bound, auto_id=f"low-{alert.pk}-%s")
        # Enter saves, so the note is one line.
        self.fields["note"].widget = forms.TextInput({"autocomplete": "off", "maxlength": 500})

    @property
    def action(self) -> str:
        return reverse("grid-low", args=[self.patient.pk, self.alert.pk])

    def is_repeat(self) -> bool:
        charted = self.patient.events.filter(at=self.alert.at).values_list("event", flat=True)
        return set(self.data.getlist("symptoms")) <= set(charted) and super().is_repeat()

    def write(self) -> Sequence[str]:
        questions, session = super().write(), self.alert.session()
        for symptom in self.cleaned_data["symptoms"]:
            if session is None:
                raise records.Invalid(("symptoms", "Symptoms need a session that covers the low."))
            records.note_event(session, self.alert.at, symptom, "", self.request.user)
        return questions
