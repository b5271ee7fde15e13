"""The forms that say what was done about an alert, on its own page and in the shift grid."""

from collections.abc import Sequence

from django import forms
from django.utils import timezone

from clinic.models import Alert, Patient
from clinic.records import alert_answers
from clinic.web.common.guarded_forms import PatientDataForm
from clinic.web.common.record_forms import NumberField
from clinic.web.common.requests import SignedInRequest
from predictors.schema.variables import Variable


class AnswerForm(PatientDataForm):
    """What was done about an alert. `alert_answers` judges whether the answer makes sense."""

    actions = forms.MultipleChoiceField(
        label="What was done?",
        choices=Alert.Action.choices,
        widget=forms.CheckboxSelectMultiple,
        required=False,
    )
    fluid_ml = NumberField(
        Variable("fluid_ml", "Fluid given", "mL"), label="Fluid given (mL)", required=False
    )
    note = forms.CharField(required=False, max_length=500, widget=forms.Textarea({"rows": 2}))

    def __init__(
        self,
        request: SignedInRequest,
        patient: Patient,
        alert: Alert,
        *,
        bound: bool = True,
        auto_id: str = "id_%s",
    ) -> None:
        super().__init__(request, patient, bound=bound, auto_id=auto_id)
        self.alert = alert

    @property
    def answer(self) -> alert_answers.Answer:
        typed = self.cleaned_data
        return alert_answers.Answer(typed["actions"], typed["fluid_ml"], typed["note"])

    def lock(self) -> None:
        super().lock()
        self.alert.refresh_from_db()


class AcknowledgementForm(AnswerForm):
    """The first answer acknowledges the alert. Whoever comes second is told so, and can add to the chart."""

    def facts(self) -> dict[str, str]:
        alert = self.alert
        if alert.acknowledged_at is None:
            return {"The alert": "waiting"}
        at = timezone.localtime(alert.acknowledged_at)
        return {"The alert": f"acknowledged by {alert.acknowledged_by} at {at:%H:%M}"}

    def is_repeat(self) -> bool:
        alert = self.alert
        if alert.acknowledged_by != self.request.user or not alert.actions or not self.is_valid():
            return False
        return self.answer == alert_answers.Answer(alert.actions, alert.fluid_ml, alert.note)

    def write(self) -> Sequence[str]:
        if self.alert.acknowledged_at:
            alert_answers.chart_further_answer(self.alert, self.answer, self.request.user)
        else:
            alert_answers.acknowledge_alert(self.alert, self.answer, self.request.user)
        return []
