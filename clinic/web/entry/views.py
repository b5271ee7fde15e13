"""The pages that add, amend and remove records, review BCM measurements, and show a patient's history."""

from typing import NamedTuple

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db.models import Model, OuterRef, QuerySet, Subquery
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from clinic import exporting, records
from clinic.accounts import access, audit
from clinic.models import BcmMeasurement, Correction, Patient, Reading, Session, SessionEvent
from clinic.web.common.corrections import changes_to, described
from clinic.web.common.guard import allow, patient_view
from clinic.web.common.paging import page_of
from clinic.web.common.record_forms import AbsenceForm, RecordForm, this_minute
from clinic.web.common.requests import SignedInRequest
from clinic.web.entry.forms import (
    BcmDecisionForm,
    BcmForm,
    DryWeightForm,
    OutcomeForm,
    PatientForm,
    ReadingForm,
    RemovalForm,
    SessionForm,
)
from clinic.web.entry.lab_forms import PanelForm, ResultForm
from clinic.web.templatetags.ward import day

FLAGGED = BcmMeasurement.Review.FLAGGED
MAX_FLAGGED = 20

DRY_WEIGHTS_PER_PAGE = 8
MAX_OUTCOMES = 20


class Editing(NamedTuple):
    """How one kind of record is amended."""

    # None for a kind that can only be removed.
    form: type[RecordForm] | None
    # The name of the page that lists it.
    listing: str


EDITING = {
    "sessions": Editing(SessionForm, "patient-sessions"),
    "readings": Editing(ReadingForm, "patient-sessions"),
    "events": Editing(None, "patient-sessions"),
    "missed_sessions": Editing(None, "patient-sessions"),
    "labs": Editing(ResultForm, "patient-labs"),
    "bcm": Editing(BcmForm, "patient-bcm"),
    "dry_weights": Editing(DryWeightForm, "patient-history"),
    "absences": Editing(AbsenceForm, "patient-prescription"),
    "outcomes": Editing(OutcomeForm, "patient-history"),
}


@allow(access.CLINICIANS)
def new_patient(request: SignedInRequest) -> HttpResponse:
    form = PatientForm(request)
    if form.save():
        messages.success(request, "The patient is added.")
        return redirect(form.saved.record)

    context = {"form": form, "title": "Add a patient", "back": reverse("patients")}
    return render(request, "entry/form.html", context)


@patient_view(access.CLINICIANS, "Patient details")
def edit_patient(request: SignedInRequest, patient: Patient) -> HttpResponse:
    return _form_page(
        request,
        patient,
        PatientForm(request, patient),
        "Correct the details",
        _page("patient-history", patient),
    )


@patient_view(access.CLINICIANS, "Adding lab results")
def new_labs(request: SignedInRequest, patient: Patient) -> HttpResponse:
    form = PanelForm(request, patient)
    hint = "Leave empty what was not tested. A limit such as <5 is kept, and so are words such as haemolysed."
    return _form_page(request, patient, form, "Add lab results", _page("patient-labs", patient), hint)


@patient_view(access.CLINICIANS, "Adding a BCM measurement")
def new_bcm(request: SignedInRequest, patient: Patient) -> HttpResponse:
    form = BcmForm(request, patient, initial={"measured_at": this_minute(), "height_cm": patient.height_cm})
    hint = (
        "Only the time and overhydration are needed. Weight and the two water volumes make estimates better."
    )

    # One that is added from a session's chart leads back there.
    session = request.GET.get("session", "")
    is_from_chart = session.isdecimal() and len(session) < 19 and patient.sessions.filter(pk=session).exists()
    back = (
        reverse("session", args=[patient.pk, int(session)], fragment="hydration") if is_from_chart else None
    )
    return _form_page(
        request, patient, form, "Add a BCM measurement", back or _page("patient-bcm", patient), hint
    )


@patient_view(access.CLINICIANS, "Adding an outcome")
def new_outcome(request: SignedInRequest, patient: Patient) -> HttpResponse:
    hint = "Any outcome but a last contact ends the patient’s care in this unit, and stops their predictions."
    return _form_page(
        request,
        patient,
        OutcomeForm(request, patient),
        "Record an outcome",
        _page("patient-history", patient),
        hint,
    )


def _form_page(
    request: SignedInRequest, patient: Patient, form: RecordForm, title: str, back: str, hint: str = ""
) -> HttpResponse:
    if form.save():
        return _done(request, form.saved, back)

    context = {"patient": patient, "form": form, "title": title, "hint": hint, "back": back}
    return render(request, "entry/form.html", context)


@patient_view(access.CLINICIANS, "Correcting a record")
def edit_record(request: SignedInRequest, patient: Patient, kind: str, record: int) -> HttpResponse:
    if kind not in EDITING:
        raise Http404
    record_kind, (form_class, listing) = records.kind_named(kind), EDITING[kind]
    if not access.has_role(request.user, record_kind.writers):
        raise PermissionDenied

    found = get_object_or_404(record_kind.of_patients([patient.pk]), pk=record)
    back = _session_page(patient, found) or _page(listing, patient)

    is_removing = "remove" in request.POST
    form = form_class(request, patient, found, bound=not is_removing) if form_class else None
    if form and form.save():
        return _done(request, form.saved, back)

    removal = RemovalForm(request, patient, found, bound=is_removing)
    if removal.save():
        messages.success(request, "The record is removed. Its values stay in the patient’s history.")
        return redirect(_page(listing, patient) if isinstance(found, Session) else back)

    context = {
        "patient": patient,
        "record": found,
        "name": record_kind.singular,
        "form": form,
        "removal": removal,
        "back": back,
        "changes": changes_to(patient, found),
    }
    return render(request, "entry/edit.html", context)


def _done(request: SignedInRequest, saved: records.Saved, back: str) -> HttpResponse:
    messages.success(request, "That was already on record." if saved.status == "unchanged" else "Saved.")
    return redirect(back)


def _page(name: str, patient: Patient) -> str:
    return reverse(name, args=[patient.pk])


def _session_page(patient: Patient, record: Model) -> str | None:
    """The page of the session that a record is, or was charted in."""
    session_pk: int | None
    match record:
        case Session():
            session_pk = record.pk
        case SessionEvent():
            session_pk = record.session_id
        case Reading():
            earlier = patient.sessions.filter(started_at__lte=record.measured_at)
            session_pk = earlier.order_by("started_at").values_list("pk", flat=True).last()
        case _:
            session_pk = None
    return reverse("session", args=[patient.pk, session_pk]) if session_pk else None


@patient_view(access.CLINICIANS, "BCM measurements")
def bcm_measurements(request: SignedInRequest, patient: Patient) -> HttpResponse:
    rows = patient.bcm.defer("spectrum").order_by("-measured_at")
    page = page_of(request, rows)
    to_review = _beside_neighbours(rows.filter(review=FLAGGED))[:MAX_FLAGGED]
    context = {
        "patient": patient,
        "page": page,
        "measurements": [BcmDecisionForm(request, patient, row) for row in page],
        "flagged": [BcmDecisionForm(request, patient, row) for row in to_review],
    }
    return render(request, "entry/bcm.html", context)


@allow(access.CLINICIANS)
def flagged_bcm(request: SignedInRequest) -> HttpResponse:
    patients = access.patients(request.user).filter(unit=request.unit)
    rows = BcmMeasurement.objects.filter(patient__in=patients, review=FLAGGED).select_related("patient__unit")
    page = page_of(request, _beside_neighbours(rows.defer("spectrum").order_by("-measured_at", "pk")))
    audit.record(request.user, audit.Action.VIEW, "BCM review", [row.patient_id for row in page])

    decisions = [BcmDecisionForm(request, row.patient, row) for row in page]
    return render(request, "entry/bcm_review.html", {"page": page, "flagged": decisions})


@patient_view(access.CLINICIANS, "BCM review")
@require_POST
def decide_bcm(request: SignedInRequest, patient: Patient, measurement: int) -> HttpResponse:
    form = BcmDecisionForm(request, patient, get_object_or_404(patient.bcm, pk=measurement))
    back = reverse("bcm-review") if "from_unit" in request.GET else reverse("patient-bcm", args=[patient.pk])
    if form.save():
        outcome = (
            "accepted, and models and trends will use it" if form.accepts else "rejected, and is left out"
        )
        messages.success(request, f"The measurement is {outcome}.")
        return redirect(back)

    title = f"Review the BCM measurement of {day(form.measurement.measured_at)}"
    return render(
        request, "entry/form.html", {"patient": patient, "form": form, "title": title, "back": back}
    )


def _beside_neighbours(rows: QuerySet) -> QuerySet:
    """Add the usable measurements before and after each, which a reviewer judges it by."""
    usable, at = BcmMeasurement.objects.usable().filter(patient=OuterRef("patient")), OuterRef("measured_at")
    sides = {
        "before": usable.filter(measured_at__lt=at).order_by("-measured_at"),
        "after": usable.filter(measured_at__gt=at).order_by("measured_at"),
    }
    return rows.annotate(
        **{
            f"{side}_{name}": Subquery(neighbours.values(name)[:1])
            for side, neighbours in sides.items()
            for name in ("measured_at", "oh_l", "icw_l")
        }
    )


@patient_view(access.CLINICIANS, "History")
def history(request: SignedInRequest, patient: Patient) -> HttpResponse:
    corrections = patient.corrections.select_related("author").order_by("-at", "-pk")
    # Every closed session fills some empty values, which would bury the real corrections.
    shows_all = "all" in request.GET
    page = page_of(
        request, corrections if shows_all else corrections.exclude(action=Correction.Action.COMPLETED)
    )

    dry_weights = patient.dry_weights.select_related("author").order_by("-set_on")
    context = {
        "patient": patient,
        "today": patient.unit.today(),
        "outcomes": patient.outcomes.order_by("-date")[:MAX_OUTCOMES],
        "dry_weights": page_of(request, dry_weights, DRY_WEIGHTS_PER_PAGE, "weights"),
        "page": page,
        "changes": described(page, patient.unit),
        "shows_all": shows_all,
        "merges": patient.merges.select_related("author").order_by("-pk"),
        "kinds": exporting.exportable(request.user).values(),
    }
    return render(request, "entry/history.html", context)
