from itertools import zip_longest

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone

from clinic.accounts import access
from clinic.care import prescriptions
from clinic.models import Patient
from clinic.web.common.guard import patient_view
from clinic.web.common.guarded_forms import PatientDataForm
from clinic.web.common.paging import page_of
from clinic.web.common.record_forms import AbsenceForm
from clinic.web.common.requests import SignedInRequest
from clinic.web.prescription.forms import (
    PLANNED_STEPS,
    PRESENT_WEIGHT,
    CancelStepsForm,
    PrescriptionForm,
    StepsForm,
)

VERSIONS_PER_PAGE = 10
MAX_ABSENCES = 12


@patient_view(access.CLINICIANS, "Prescription")
def prescription(request: SignedInRequest, patient: Patient) -> HttpResponse:
    today = patient.unit.today()
    signed = patient.dry_weights.select_related("author")
    dry_weight, planned_steps = signed.in_force(today).first(), list(signed.planned(today))

    versions = list(patient.prescriptions.select_related("author").order_by("-prescribed_at"))
    page = page_of(request, list(zip_longest(versions, versions[1:])), VERSIONS_PER_PAGE)

    context = {
        "patient": patient,
        "may_prescribe": request.user.is_nephrologist and not patient.left_on,
        "orders": prescriptions.orders_at(patient, timezone.now()),
        "dry_weight": dry_weight,
        "planned_steps": planned_steps,
        "dry_weights": [dry_weight, *planned_steps] if dry_weight else planned_steps,
        "absent_now": [] if patient.left_on else patient.absences.covering(today),
        "absences": patient.absences.order_by("-away_from")[:MAX_ABSENCES],
        "page": page,
        "versions": [(version, prescriptions.changes(version, earlier)) for version, earlier in page],
    }
    return render(request, "prescription/patient.html", context)


@patient_view(access.NEPHROLOGISTS, "Changing the prescription")
def edit(request: SignedInRequest, patient: Patient) -> HttpResponse:
    hint = "Staff must give a reason to go past a cap. An empty setting follows what the patient usually has."
    form = PrescriptionForm(request, patient)
    return _form_page(request, form, "Standing prescription", hint, "The prescription is saved.")


@patient_view(access.NEPHROLOGISTS, "Planning dry weight steps")
def plan_steps(request: SignedInRequest, patient: Patient) -> HttpResponse:
    form = StepsForm(request, patient)
    hint = f"The dry weight is {form.facts()[PRESENT_WEIGHT]}. You will see each step before it is saved."
    return _form_page(request, form, "Change the dry weight in steps", hint, "The steps are planned.")


@patient_view(access.NEPHROLOGISTS, "Cancelling dry weight steps")
def cancel_steps(request: SignedInRequest, patient: Patient) -> HttpResponse:
    form = CancelStepsForm(request, patient)
    facts = form.facts()
    hint = f"{PLANNED_STEPS} is {facts[PLANNED_STEPS]}. The dry weight will stay at {facts[PRESENT_WEIGHT]}."
    return _form_page(request, form, "Cancel the planned steps", hint, "No steps are planned now.")


@patient_view(access.CLINICIANS, "Adding an absence")
def new_absence(request: SignedInRequest, patient: Patient) -> HttpResponse:
    form = AbsenceForm(request, patient, initial={"away_from": patient.unit.today()})
    hint = (
        "The patient leaves the shift list until the day of their return, or until a session is opened for them. "
        "Leave that day empty if it is not known."
    )
    return _form_page(request, form, "Record an absence", hint, "The absence is recorded.")


def _form_page(
    request: SignedInRequest, form: PatientDataForm, title: str, hint: str, done: str
) -> HttpResponse:
    back = reverse("patient-prescription", args=[form.patient.pk])
    if form.save():
        messages.success(request, done)
        return redirect(back)

    context = {"patient": form.patient, "form": form, "title": title, "hint": hint, "back": back}
    return render(request, "entry/form.html", context)
