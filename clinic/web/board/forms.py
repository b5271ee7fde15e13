"""The forms that choose a unit's early warnings, and say what was done about an alert."""

from collections.abc import Sequence

from django import forms
from django.utils import timezone

from clinic.modelling import alerts
from clinic.models import Alert, AlertThreshold, ModelVersion, Patient
from clinic.records import alert_answers
from clinic.web.common.guarded_forms import GuardedForm, PatientDataForm, lock_unit
from clinic.web.common.record_forms import NumberField, reason_field
from clinic.web.common.requests import SignedInRequest
from predictors.schema.variables import Variable

OFF = "off"
# A threshold that was chosen from a table of risks. It can be kept while its model serves.
EARLIER = "earlier"


class PresetForm(GuardedForm):
    def __init__(self, request: SignedInRequest, version: ModelVersion) -> None:
        super().__init__(request, request.unit)
        self.version = version
        self.presets = alerts.presets(version)

        labels = {preset: AlertThreshold.Preset(preset).label for preset in self.presets} | {OFF: "Off"}
        if self.stored()["preset"] == EARLIER:
            labels[EARLIER] = "The earlier threshold"

        choose = "Choose one of those below."
        self.fields["preset"] = forms.ChoiceField(
            label="The preset", choices=labels, error_messages={"required": choose, "invalid_choice": choose}
        )

    def current(self) -> AlertThreshold | None:
        return alerts.in_force(alerts.latest_choice(self.request.unit), self.version.pk)

    def lock(self) -> None:
        lock_unit(self.request.unit)

    def stored(self) -> dict[str, object]:
        current = self.current()
        return {"preset": (current.preset or EARLIER) if current else OFF}

    def facts(self) -> dict[str, str]:
        return {"The approved model": f"model {self.version.pk}"}

    def write(self) -> Sequence[str]:
        preset = self.cleaned_data["preset"]
        # Confirming a preset that was carried over is a decision too, and so is "off" over one that has stopped.
        latest = alerts.latest_choice(self.request.unit)
        is_undecided = latest is None or bool(alerts.notice(latest, self.version))
        if preset != EARLIER and (self.touched("preset") or is_undecided):
            alerts.choose(self.request.unit, self.version, "" if preset == OFF else preset, self.request.user)
        return []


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

    def __init__(self, request: SignedInRequest, patient: Patient, alert: Alert) -> None:
        super().__init__(request, patient)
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


class AmendmentForm(AnswerForm):
    why = reason_field("Reason for the change", required=False)

    def stored(self) -> dict[str, object]:
        return {"actions": self.alert.actions, "fluid_ml": self.alert.fluid_ml, "note": self.alert.note}

    def write(self) -> Sequence[str]:
        alert_answers.amend_answer(self.alert, self.answer, self.request.user, self.cleaned_data["why"])
        return []
