from collections.abc import Mapping
from datetime import date
from typing import Required, TypedDict

from django.contrib import messages
from django.core.paginator import Page
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils import timezone

from clinic.accounts import access
from clinic.care.prescriptions import orders_at, orders_of, starting_point
from clinic.care.sessions import ChartedSession, charted_sessions
from clinic.models import MissedSession, Patient, Session
from clinic.web.charting import charts
from clinic.web.charting.choices import choices_of
from clinic.web.charting.curves import Curves
from clinic.web.charting.forms import (
    CloseForm,
    EventForm,
    MissedForm,
    OpenForm,
    PlanForm,
    PressureForm,
)
from clinic.web.charting.outlook import outlook_of, slider_ranges
from clinic.web.common import drafts
from clinic.web.common.corrections import changes_to
from clinic.web.common.guard import allow, patient_view
from clinic.web.common.hydration_chart import hydration_panel
from clinic.web.common.paging import page_of
from clinic.web.common.record_forms import as_typed, possible_value, this_minute
from clinic.web.common.requests import SignedInRequest
from predictors.schema.kinds import PLAN

SESSIONS_PER_PAGE = 26
MAX_MISSED_PER_PAGE = 4 * SESSIONS_PER_PAGE


class SessionRow(TypedDict, total=False):
    """A line of the list: a session, or a day that was missed."""

    day: Required[date]
    charted: ChartedSession
    missed: MissedSession


@patient_view(access.CLINICIANS, "Sessions")
def sessions(request: SignedInRequest, patient: Patient) -> HttpResponse:
    page = page_of(request, patient.sessions.with_neighbours().order_by("-started_at"), SESSIONS_PER_PAGE)
    missed = patient.missed_sessions.filter(date__range=_days_of(page)).order_by("-date")

    rows = [
        SessionRow(day=timezone.localdate(charted.session.started_at), charted=charted)
        for charted in charted_sessions(patient, list(page))
    ]
    rows += [SessionRow(day=entry.date, missed=entry) for entry in missed[:MAX_MISSED_PER_PAGE]]
    rows.sort(key=lambda row: row["day"], reverse=True)

    context = {
        "patient": patient,
        "page": page,
        "rows": rows,
        "running": _running(patient),
        # Some units record only pressures, and their list should not be mostly empty columns.
        "has_fluid": any(one.pre_weight_kg or one.post_weight_kg or one.uf_removed_ml for one in page),
    }
    return render(request, "charting/sessions.html", context)


def _days_of(page: Page) -> tuple[date, date]:
    """From the page's oldest session up to the next page's, so that each missed day is listed."""
    sessions = page.paginator.object_list
    first = timezone.localdate(page[-1].started_at) if page.has_next() else date.min
    last = (
        timezone.localdate(sessions[page.start_index() - 2].started_at) if page.has_previous() else date.max
    )
    return first, last


def _running(patient: Patient) -> Session | None:
    return patient.sessions.unfinished(timezone.now()).order_by("started_at").last()


@patient_view(access.CLINICIANS, "Opening a session")
def open_session(request: SignedInRequest, patient: Patient) -> HttpResponse:
    is_earlier = "earlier" in request.GET
    if request.method == "GET" and not is_earlier and (running := _running(patient)):
        return redirect("session", patient.pk, running.pk)

    last = patient.sessions.order_by("-started_at").first()
    start = starting_point(patient, timezone.now())
    initial = {**start.values, "started_at": None if is_earlier else this_minute()}
    form = OpenForm(request, patient, initial=initial)
    if form.save():
        return redirect("session", patient.pk, form.saved.record.pk)

    form.fields["started_at" if is_earlier else "pre_weight_kg"].widget.attrs["autofocus"] = not form.is_bound
    dry_weight = patient.dry_weights.in_force(patient.unit.today()).first()
    context = {
        "patient": patient,
        "form": form,
        "last": last,
        "orders": orders_at(patient, timezone.now()),
        "not_carried_over": start.not_carried_over,
        "dry_weight": dry_weight,
        "title": "Open a session",
        "back": reverse("patient-sessions", args=[patient.pk]),
    }
    return render(request, "charting/open.html", context)


@patient_view(access.CLINICIANS, "Session")
def session(request: SignedInRequest, patient: Patient, session: int) -> HttpResponse:
    charted, sent = _charted_session(patient, session), request.POST.get("form")
    plan = PlanForm(request, charted, bound=sent == "plan")
    pressure = PressureForm(request, charted, bound=sent == "pressure")
    event = EventForm(request, charted, bound=sent == "event")

    if plan.save() or pressure.save() or event.save():
        drafts.hold(request)
        if plan.is_bound:
            messages.success(request, "The plan is saved.")
        return redirect(request.path if plan.is_bound else f"{request.path}#during")

    drafts.restore(request, {"plan": plan, "pressure": pressure, "event": event})
    ranges, curves = slider_ranges(charted), Curves(charted)
    typed_plan = {code: plan[code].value() for code in PLAN}
    context = {
        "patient": patient,
        "charted": charted,
        "session": charted.session,
        "orders": orders_of(charted.session),
        "choices": choices_of(curves),
        "hydration": hydration_panel(charted.session),
        "plan": plan,
        "sliders": [(plan[code], ranges[code]) for code in PLAN],
        "pressure": pressure,
        "event": event,
        "chart": charts.pressure_chart(charted),
        "machine_chart": charts.machine_chart(charted),
        "entries": charts.entries(charted),
        "changes": changes_to(patient, charted.session),
    }
    return render(request, "charting/session.html", context | _outlook(curves, typed_plan))


@allow(access.CLINICIANS)
def outlook(request: SignedInRequest, patient: int, session: int) -> HttpResponse:
    """Asked for at each move of a slider."""
    charted = _charted_for_a_part(request, patient, session)
    context = {"patient": charted.patient, "charted": charted, "session": charted.session}
    return render(request, "charting/outlook.html", context | _outlook(Curves(charted), request.GET.dict()))


@allow(access.CLINICIANS)
def choices(request: SignedInRequest, patient: int, session: int) -> HttpResponse:
    """Asked for while the choices wait for their predictions."""
    charted = _charted_for_a_part(request, patient, session)
    context = {"patient": charted.patient, "session": charted.session, "choices": choices_of(Curves(charted))}
    return render(request, "charting/choices.html", context)


def _charted_for_a_part(request: SignedInRequest, patient: int, session: int) -> ChartedSession:
    """The session's page has already audited the look."""
    found = get_object_or_404(access.patients(request.user).select_related("unit"), pk=patient)
    timezone.activate(found.unit.zone)
    return _charted_session(found, session)


def _outlook(curves: Curves, typed: Mapping[str, str]) -> dict[str, object]:
    """The outlook under the plan in the form's boxes, or else under the saved one."""
    saved = [getattr(curves.charted.session, code) for code in PLAN]
    plan = [possible_value(code, typed.get(code)) for code in PLAN] if typed.keys() & PLAN else saved
    is_unsaved = [_as_typed(value) for value in plan] != [_as_typed(value) for value in saved]
    return {"outlook": outlook_of(curves, *(plan if is_unsaved else saved)), "is_unsaved": is_unsaved}


def _as_typed(value: float | None) -> str:
    return "" if value is None else as_typed(value)


@patient_view(access.CLINICIANS, "Closing a session")
def close_session(request: SignedInRequest, patient: Patient, session: int) -> HttpResponse:
    charted, back = _charted_session(patient, session), reverse("session", args=[patient.pk, session])
    if charted.session.ended_at and request.method != "POST":
        messages.warning(
            request, "This session is already closed, with the values below. Amend it to change them."
        )
        return redirect(back)

    form = CloseForm(request, charted)
    form.fields["post_weight_kg"].widget.attrs["autofocus"] = not form.is_bound
    if form.save():
        messages.success(request, "The session is closed.")
        return redirect(back)

    context = {
        "patient": patient,
        "form": form,
        "back": back,
        "charted": charted,
        "session": charted.session,
        "title": "Close the session",
    }
    return render(request, "charting/close.html", context)


@patient_view(access.CLINICIANS, "Missed session")
def missed_session(request: SignedInRequest, patient: Patient) -> HttpResponse:
    form, back = MissedForm(request, patient), reverse("patient-sessions", args=[patient.pk])
    if form.save():
        messages.success(request, "The missed session is recorded.")
        return redirect(back)

    context = {"patient": patient, "form": form, "back": back, "title": "Record a missed session"}
    return render(request, "entry/form.html", context)


def _charted_session(patient: Patient, session: int) -> ChartedSession:
    return charted_sessions(patient, [get_object_or_404(patient.sessions.with_neighbours(), pk=session)])[0]
