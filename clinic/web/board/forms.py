"""The forms that choose the alert threshold, and acknowledge an alert."""

from collections.abc import Sequence

from django import forms

from clinic.modelling import alerts
from clinic.models import Alert, AlertThreshold, ModelVersion, Patient
from clinic.web.common.guarded_forms import GuardedForm, PatientDataForm, lock_unit
from clinic.web.common.requests import SignedInRequest
from predictors.hypotension.definitions import DEFINITIONS

OFF = "off"


def threshold_option(version: ModelVersion, definition: str, risk: float | None) -> str:
    """It names the model, so that a choice made on another model's figures is not taken for this one's."""
    return f"{version.pk} {definition} {risk}"


class ThresholdForm(GuardedForm):
    def __init__(self, request: SignedInRequest, version: ModelVersion) -> None:
        super().__init__(request, request.unit)
        self.version = version
        self.rates = alerts.rates(version)

        self.offered: dict[str, tuple[str, float | None]] = {OFF: ("", None)}
        labels = {OFF: "off"}
        for definition, rates in self.rates.items():
            for rate in rates:
                option = threshold_option(version, definition, rate["threshold"])
                self.offered[option] = (definition, rate["threshold"])
                labels[option] = f"{rate['threshold']:.0%} for “{DEFINITIONS[definition]}”"

        choose = "Choose a row below."
        self.fields["threshold"] = forms.ChoiceField(
            label="The threshold",
            choices=labels,
            error_messages={"required": choose, "invalid_choice": choose},
        )

    def current(self) -> AlertThreshold | None:
        return alerts.in_force(alerts.latest_choice(self.request.unit), self.version.pk)

    def lock(self) -> None:
        lock_unit(self.request.unit)

    def stored(self) -> dict[str, object]:
        current = self.current()
        return {
            "threshold": threshold_option(self.version, current.definition, current.risk) if current else OFF
        }

    def facts(self) -> dict[str, str]:
        return {"The approved model": f"model {self.version.pk}"}

    def write(self) -> Sequence[str]:
        definition, risk = self.offered[self.cleaned_data["threshold"]]
        # Choosing "off" over a threshold that lapsed with its model is a decision too.
        latest = alerts.latest_choice(self.request.unit)
        if self.touched("threshold") or not latest or latest.version_id != self.version.pk:
            alerts.choose(self.request.unit, self.version, definition, risk, self.request.user)
        return []


class AcknowledgementForm(PatientDataForm):
    actions = forms.MultipleChoiceField(
        label="What was done?",
        choices=Alert.Action.choices,
        widget=forms.CheckboxSelectMultiple,
        error_messages={"required": "Tick what was done, or “No action needed”."},
    )
    note = forms.CharField(required=False, max_length=500, widget=forms.Textarea({"rows": 2}))

    def __init__(self, request: SignedInRequest, patient: Patient, alert: Alert) -> None:
        super().__init__(request, patient)
        self.alert = alert

    def clean_note(self) -> str:
        if Alert.Action.OTHER in self.cleaned_data.get("actions", []) and not self.cleaned_data["note"]:
            raise forms.ValidationError("Say what was done.")
        return self.cleaned_data["note"]

    def lock(self) -> None:
        super().lock()
        self.alert.refresh_from_db()

    def is_repeat(self) -> bool:
        alert = self.alert
        sent = (self.request.user, self.data.getlist("actions"), self.data.get("note", "").strip())
        return (alert.acknowledged_by, alert.actions, alert.note) == sent

    def write(self) -> Sequence[str]:
        alerts.acknowledge(
            self.alert, self.cleaned_data["actions"], self.cleaned_data["note"], self.request.user
        )
        return []
