"""The grid's page, and the answer to each row's entry."""

from datetime import datetime
from typing import NamedTuple

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_POST

from clinic.accounts import access
from clinic.care.roster import Roster
from clinic.models import Patient, Shift
from clinic.web.common.guard import allow, patient_view
from clinic.web.common.paging import page_of
from clinic.web.common.polling import record_look
from clinic.web.common.record_forms import possible_value
from clinic.web.common.requests import SignedInRequest
from clinic.web.grid.after_low import AfterLowForm
from clinic.web.grid.forms import ChairForm, CloseForm, RoundForm, RowForm, WeighInForm
from clinic.web.grid.rows import (
    Row,
    add_prescriptions,
    add_progress,
    just_ended,
    mark_shared_chairs,
    on_the_machine,
    row_of,
    rows_of,
)
from predictors.schema.kinds import PLAN

SUBJECT = "Shift grid"
ROWS_PER_PAGE = 40


class Step(NamedTuple):
    label: str
    form: type[RowForm]
    # Whether it lists one shift's patients. The others list whoever is on a machine, of any shift.
    is_by_shift: bool


class RowWithForms(NamedTuple):
    row: Row
    entry: RowForm
    after_low: AfterLowForm | None


STEPS = {
    step.form.step: step
    for step in (
        Step("Weigh in", WeighInForm, is_by_shift=True),
        Step("Round", RoundForm, is_by_shift=False),
        Step("Close", CloseForm, is_by_shift=False),
        Step("Chairs", ChairForm, is_by_shift=True),
    )
}


@allow(access.CLINICIANS)
def grid(request: SignedInRequest) -> HttpResponse:
    unit, now = request.unit, timezone.localtime()
    patients = access.patients(request.user).filter(unit=unit)
    listed = on_the_machine(patients, now)

    step = request.GET.get("step", "")
    if step not in STEPS:
        step = "round" if listed else "weigh-in"
    context = _context(step, now)

    if STEPS[step].is_by_shift:
        roster = Roster(patients, unit, now.date(), now)
        counts, asked = roster.counts(), request.GET.get("shift", "")
        shift = Shift(asked) if asked in Shift.values else roster.shift_in_hand(counts)
        listed = {place.patient_id for place in roster.places(shift, slice(None)) if place.is_for_dialysis}
        context |= {"shift": shift, "shifts": list(Shift)}
    elif step == "close":
        listed |= just_ended(patients, now)

    everyone = rows_of(listed, unit, now)
    mark_shared_chairs(everyone)
    page = page_of(request, everyone, ROWS_PER_PAGE)
    rows = list(page)
    add_prescriptions(rows, unit)
    add_progress(rows, unit, now)
    record_look(request, SUBJECT, [row.patient.pk for row in rows])

    context |= {"page": page, "rows": [_with_forms(request, row, step) for row in rows]}
    return render(request, "grid/rows.html" if request.htmx else "grid/grid.html", context)


@patient_view(access.CLINICIANS, SUBJECT)
@require_POST
def enter(request: SignedInRequest, patient: Patient, step: str) -> HttpResponse:
    return _save(request, patient, step, STEPS[step].form(request, row_of(patient), bound=True))


@patient_view(access.CLINICIANS, SUBJECT)
@require_POST
def answer_low(request: SignedInRequest, patient: Patient, alert: int) -> HttpResponse:
    low = get_object_or_404(patient.alerts, pk=alert)
    step = request.POST.get("step", "")
    sent = AfterLowForm(request, row_of(patient), low, bound=True)
    return _save(request, patient, step if step in STEPS else "round", sent)


def _save(
    request: SignedInRequest, patient: Patient, step: str, sent: RowForm | AfterLowForm
) -> HttpResponse:
    """Save an entry, and draw its row again. `X-Saved` tells the page's script which way it went."""
    is_saved = sent.save()
    if is_saved and not request.htmx:
        return redirect(reverse("grid", query={"step": step}))

    row = row_of(patient)
    add_progress([row], patient.unit, row.now)
    shown = _with_forms(request, row, step)
    if isinstance(sent, AfterLowForm):
        shown = shown if is_saved else shown._replace(after_low=sent)
    elif is_saved:
        shown.entry.cautions = sent.cautions
    else:
        shown = shown._replace(entry=sent)

    context = _context(step, row.now) | {"rows": [shown]}
    response = render(request, "grid/rows.html" if request.htmx else "grid/grid.html", context)
    response["X-Saved"] = "yes" if is_saved else "no"
    return response


def _with_forms(request: SignedInRequest, row: Row, step: str) -> RowWithForms:
    low = row.unanswered_low
    return RowWithForms(row, STEPS[step].form(request, row), AfterLowForm(request, row, low) if low else None)


@allow(access.CLINICIANS)
def goal(request: SignedInRequest, patient: int) -> HttpResponse:
    """The goal and rate for a weight as it is typed. The grid has already audited the look."""
    row = row_of(get_object_or_404(access.patients(request.user).select_related("unit"), pk=patient))

    typed = {code: possible_value(code, request.GET.get(code)) for code in ("pre_weight_kg", *PLAN)}
    weight_kg, chosen_ml, minutes = typed["pre_weight_kg"], typed["uf_goal_ml"], typed["planned_minutes"]
    worked_out_ml = row.goal_for(weight_kg, minutes)

    context = {
        "row": row,
        "worked_out_ml": worked_out_ml,
        "is_capped": worked_out_ml != row.goal_to_dry(weight_kg),
        "rate": row.rate_under(worked_out_ml if chosen_ml is None else chosen_ml, minutes),
    }
    return render(request, "grid/goal.html", context)


def _context(step: str, now: datetime) -> dict[str, object]:
    return {"step": step, "steps": STEPS, "now": now, "now_ms": round(1000 * now.timestamp())}
