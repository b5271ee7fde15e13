"""Choosing the alert threshold, and acknowledging an alert."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from clinic.accounts import access
from clinic.modelling import alerts
from clinic.models import Alert, ModelVersion, Patient
from clinic.refusal import Refusal
from clinic.web.common.guard import allow, patient_view
from clinic.web.common.requests import SignedInRequest
from predictors.hypotension.definitions import DEFINITIONS
from predictors.hypotension.live_rules import FOLLOW_UP_MINUTES, QUIET_MINUTES

OFF = "off"


def _option(version: ModelVersion, definition: str, risk: float) -> str:
    """It names the model, so that a choice made on another model's figures is not taken for this one's."""
    return f"{version.pk} {definition} {risk}"


@allow(access.NEPHROLOGISTS)
def threshold(request: SignedInRequest) -> HttpResponse:
    version = alerts.serving()
    if version is None:
        return render(request, "board/threshold.html")
    rates = alerts.rates(version)
    tables = [
        (label, [rate | {"option": _option(version, name, rate["threshold"])} for rate in rates[name]])
        for name, label in DEFINITIONS.items()
        if name in rates
    ]
    if request.method == "POST":
        offered: dict[str, tuple[str, float | None]] = {OFF: ("", None)} | {
            _option(version, name, rate["threshold"]): (name, rate["threshold"])
            for name in rates
            for rate in rates[name]
        }
        try:
            if (picked := offered.get(request.POST.get("threshold", ""))) is None:
                raise Refusal(
                    "Choose a row below. The approved model may have changed since you opened this page."
                )
            alerts.choose(request.unit, version, *picked, request.user)
        except Refusal as refusal:
            messages.error(request, str(refusal))
            return redirect("alert-threshold")
        return redirect("board")
    current = alerts.in_force(alerts.latest_choice(request.unit), version.pk)
    context = {
        "version": version,
        "tables": tables,
        "current": current,
        "selected": _option(version, current.definition, current.risk) if current else OFF,
        "follow_up": FOLLOW_UP_MINUTES,
        "quiet": QUIET_MINUTES,
    }
    return render(request, "board/threshold.html", context)


class Acknowledgement(forms.Form):
    actions = forms.MultipleChoiceField(
        label="What was done?",
        choices=Alert.Action.choices,
        widget=forms.CheckboxSelectMultiple,
        error_messages={"required": "Tick what was done, or “No action needed”."},
    )
    note = forms.CharField(required=False, max_length=500, widget=forms.Textarea({"rows": 2}))

    def clean(self) -> dict[str, Any]:
        if Alert.Action.OTHER in self.cleaned_data.get("actions", []) and self.cleaned_data.get("note") == "":
            self.add_error("note", "Say what was done.")
        return self.cleaned_data


@patient_view(access.CLINICIANS, "Alert")
def acknowledge(request: SignedInRequest, patient: Patient, alert: int) -> HttpResponse:
    found = get_object_or_404(patient.alerts.select_related("prediction", "threshold"), pk=alert)
    form = Acknowledgement(request.POST if request.method == "POST" else None)
    if form.is_valid():
        try:
            alerts.acknowledge(found, **form.cleaned_data, actor=request.user)
        except Refusal as refusal:
            messages.warning(request, str(refusal))
        else:
            return redirect("board")
    return render(request, "board/alert.html", {"patient": patient, "alert": found, "form": form})
