"""Choosing the alert threshold, and acknowledging an alert."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from clinic.accounts import access
from clinic.modelling import alerts
from clinic.models import Patient
from clinic.web.board.forms import AcknowledgementForm, ThresholdForm, threshold_option
from clinic.web.common.guard import allow, patient_view
from clinic.web.common.requests import SignedInRequest
from predictors.hypotension.definitions import DEFINITIONS
from predictors.hypotension.live_rules import FOLLOW_UP_MINUTES, QUIET_MINUTES


@allow(access.NEPHROLOGISTS)
def threshold(request: SignedInRequest) -> HttpResponse:
    version = alerts.serving()
    if version is None:
        return render(request, "board/threshold.html")

    form = ThresholdForm(request, version)
    if form.save():
        return redirect("board")

    tables = [
        (label, [(threshold_option(version, name, rate["threshold"]), rate) for rate in form.rates[name]])
        for name, label in DEFINITIONS.items()
        if name in form.rates
    ]
    context = {
        "form": form,
        "version": version,
        "tables": tables,
        "current": form.current(),
        "selected": form["threshold"].value(),
        "follow_up": FOLLOW_UP_MINUTES,
        "quiet": QUIET_MINUTES,
    }
    return render(request, "board/threshold.html", context)


@patient_view(access.CLINICIANS, "Alert")
def acknowledge(request: SignedInRequest, patient: Patient, alert: int) -> HttpResponse:
    found = get_object_or_404(patient.alerts.select_related("prediction", "threshold"), pk=alert)
    form = AcknowledgementForm(request, patient, found)
    if form.save():
        return redirect("board")
    return render(request, "board/alert.html", {"patient": patient, "alert": found, "form": form})
