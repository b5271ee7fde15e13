"""The forms that choose a unit's early warnings, and amend what was done about an alert."""

from collections.abc import Sequence

from django import forms

from clinic.modelling import alerts
from clinic.models import AlertThreshold, ModelVersion
from clinic.records import alert_answers
from clinic.web.common.alert_forms import AnswerForm
from clinic.web.common.guarded_forms import GuardedForm, lock_unit
from clinic.web.common.record_forms import reason_field
from clinic.web.common.requests import SignedInRequest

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


class AmendmentForm(AnswerForm):
    why = reason_field("Reason for the change", required=False)

    def stored(self) -> dict[str, object]:
        return {"actions": self.alert.actions, "fluid_ml": self.alert.fluid_ml, "note": self.alert.note}

    def write(self) -> Sequence[str]:
        alert_answers.amend_answer(self.alert, self.answer, self.request.user, self.cleaned_data["why"])
        return []
