"""The alerts that every clinical page shows, answering one, and choosing a unit's early warnings."""

from hashlib import sha256

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import timezone
from django.utils.http import url_has_allowed_host_and_scheme
from django_htmx.http import HttpResponseClientRedirect

from clinic.accounts import access
from clinic.care.alerts import calls, sessions_a_shift
from clinic.care.chairs import chairs
from clinic.modelling import alerts
from clinic.models import Alert, AlertThreshold, Patient
from clinic.web.board.forms import AmendmentForm, PresetForm
from clinic.web.common.alert_forms import AcknowledgementForm
from clinic.web.common.guard import allow, patient_view
from clinic.web.common.polling import record_look
from clinic.web.common.requests import SignedInRequest
from predictors.hypotension.live_rules import QUIET_MINUTES


@allow(access.CLINICIANS)
def banner(request: SignedInRequest) -> HttpResponse:
    """The unit's calls. While they are as the page has them, it answers 204, and no focus or reading is lost."""
    # A patient's pages name that patient's unit, which need not be the tab's.
    named = request.GET.get("unit") or str(request.unit.pk)
    unit = next((unit for unit in request.units if str(unit.pk) == named), None)
    if unit is None:
        return HttpResponseClientRedirect(reverse("home"))
    timezone.activate(unit.zone)

    patients, now = access.patients(request.user).filter(unit=unit), timezone.now()
    found = calls(patients, now)

    seats = {}
    if called := [call.alert.patient_id for call in found]:
        record_look(request, "Alerts", called)
        seats = {chair.patient.pk: chair.label for chair in chairs(patients.filter(pk__in=called), unit, now)}

    context = {
        "calls": [(call, seats.get(call.alert.patient_id)) for call in found],
        "page": request.htmx.current_url_abs_path or "",
        "notice": request.user.is_nephrologist
        and alerts.notice(alerts.latest_choice(unit), alerts.serving()),
    }
    html = render_to_string("board/banner.html", context)
    digest = sha256(html.encode()).hexdigest()[:16]
    if request.headers.get("X-Shown") == digest:
        return HttpResponse(status=204)
    return HttpResponse(html, headers={"X-Shown": digest})


@allow(access.NEPHROLOGISTS)
def threshold(request: SignedInRequest) -> HttpResponse:
    version = alerts.serving()
    context: dict[str, object] = {"notice": alerts.notice(alerts.latest_choice(request.unit), version)}
    if version is None:
        return render(request, "board/threshold.html", context)

    form = PresetForm(request, version)
    if form.save():
        return redirect("board")

    sessions = sessions_a_shift(request.unit, timezone.now())
    context |= {
        "form": form,
        "version": version,
        "presets": [
            (AlertThreshold.Preset(name), rate, sessions * rate["alerts_per_session"])
            for name, rate in form.presets.items()
        ],
        "sessions_a_shift": sessions,
        "current": form.current(),
        "selected": form["preset"].value(),
        "quiet": QUIET_MINUTES,
    }
    return render(request, "board/threshold.html", context)


@patient_view(access.CLINICIANS, "Alert")
def acknowledge(request: SignedInRequest, patient: Patient, alert: int) -> HttpResponse:
    found = get_object_or_404(patient.alerts, pk=alert)
    form = AcknowledgementForm(request, patient, found)
    if form.save():
        messages.success(request, f"What was done for {patient.name} is on the chart.")
        return redirect(_page_before(request))

    waiting = patient.alerts.waiting(timezone.now()).exclude(pk=found.pk).select_related("threshold")
    context = {
        "patient": patient,
        "alert": found,
        "form": form,
        "session": found.session(),
        "earlier": waiting.filter(at__lte=found.at).order_by("at"),
        "later": waiting.filter(at__gt=found.at).order_by("at").last(),
        "back": _page_before(request),
    }
    return render(request, "board/alert.html", context)


@patient_view(access.CLINICIANS, "Alert")
def amend(request: SignedInRequest, patient: Patient, alert: int) -> HttpResponse:
    found: Alert = get_object_or_404(patient.alerts, pk=alert)
    session = found.session()
    back = reverse("session", args=[patient.pk, session.pk]) if session else found.get_absolute_url()

    form = AmendmentForm(request, patient, found)
    if form.save():
        messages.success(request, "Saved.")
        return redirect(back)

    context = {"patient": patient, "alert": found, "form": form, "back": back}
    return render(request, "board/amend_alert.html", context)


def _page_before(request: SignedInRequest) -> str:
    """Where the nurse was when the alert called her away."""
    page = request.GET.get("next", "")
    is_ours = page.startswith("/") and url_has_allowed_host_and_scheme(page, allowed_hosts=None)
    return page if is_ours else reverse("board")
