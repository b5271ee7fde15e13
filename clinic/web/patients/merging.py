"""The pages that merge two patients, and undo a merge."""

from typing import NamedTuple

from django.contrib import messages
from django.db.models import Q, QuerySet
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from clinic.accounts import access, audit
from clinic.models import Patient
from clinic.models.patients import BY_NAME
from clinic.records.cells import STORED
from clinic.records.merging import Plan
from clinic.records.merging.collisions import Collisions
from clinic.web.common.guard import patient_view
from clinic.web.common.requests import SignedInRequest
from clinic.web.patients.forms import MergeForm, UndoMergeForm
from clinic.web.patients.search import SearchForm, matching
from predictors.schema.variables import VARIABLES

MAX_CANDIDATES = 10
MAX_DIFFERING_RECORDS = 10


class Tally(NamedTuple):
    """What becomes of the retired patient's records of one kind."""

    label: str
    moved: int
    equal: int
    completing: int
    set_aside: int


class Difference(NamedTuple):
    record: str
    label: str
    kept: str
    set_aside: str


@patient_view(access.NEPHROLOGISTS, "Merging patients")
def merge(request: SignedInRequest, patient: Patient) -> HttpResponse:
    """The patient of the page survives. `other` in the query is the one to retire."""
    others = access.patients(request.user).exclude(pk=patient.pk).select_related("unit")
    if "other" not in request.GET:
        return _choose_other(request, patient, others)

    asked = request.GET["other"]
    if not asked.isdecimal():
        raise Http404
    if patient.merges.filter(retired_pk=asked).exists():
        messages.info(request, "These patients are already merged.")
        return redirect("patient-history", patient.pk)

    form = MergeForm(request, patient, get_object_or_404(others, pk=asked))
    if form.save():
        messages.success(request, f"Merged. ID {form.retired.identifier} now leads to this patient.")
        return redirect("patient-history", patient.pk)

    audit.record(request.user, audit.Action.VIEW, "Merging patients", [form.retired])
    plan = form.plan
    context = {
        "patient": patient,
        "retired": form.retired,
        "form": form,
        "doubts": plan.questions,
        "tallies": _tallies(plan),
        "differences": [each for found in plan.collisions.values() for each in _differences(found, patient)],
        "lists_all": all(
            found.differing.height <= MAX_DIFFERING_RECORDS for found in plan.collisions.values()
        ),
        "gained": _details_gained(plan.collisions["patients"], patient),
        "others": [
            (each.label.lower(), count) for each, count in plan.counts.items() if each.is_worth_listing
        ],
    }
    return render(request, "patients/merge.html", context)


@patient_view(access.NEPHROLOGISTS, "Undoing a merge")
def undo(request: SignedInRequest, patient: Patient) -> HttpResponse:
    form = UndoMergeForm(request, patient)
    if form.merge is None:
        messages.info(request, "This patient has no merge to undo.")
        return redirect("patient-history", patient.pk)

    if form.save():
        messages.success(request, "The merge is undone, and this patient has their own record again.")
        return redirect(form.separated.patient)
    return render(request, "patients/undo_merge.html", {"patient": patient, "form": form})


def _choose_other(request: SignedInRequest, patient: Patient, others: QuerySet[Patient]) -> HttpResponse:
    search = SearchForm(request.GET)
    typed = search.cleaned_data["q"] if search.is_valid() else ""

    alike = Q(birth_date=patient.birth_date)
    if patient.family_name and patient.given_name:
        alike |= Q(sort_name__startswith=patient.sort_name.rpartition(" ")[0] + " ")
    found = matching(others, typed) if typed else others.filter(alike)
    candidates = list(found.order_by(*BY_NAME)[:MAX_CANDIDATES])
    if candidates:
        audit.record(request.user, audit.Action.VIEW, "Patient list", candidates)

    context = {"patient": patient, "typed": typed, "candidates": candidates}
    return render(request, "patients/merge_with.html", context)


def _tallies(plan: Plan) -> list[Tally]:
    counts = {each.kind.name: count for each, count in plan.counts.items() if each.kind}
    tallies = []
    for name, found in plan.collisions.items():
        if name in counts or found.disproved:
            own_disproved = found.kind.of_patients([plan.retired.pk]).filter(pk__in=found.disproved).count()
            tallies.append(
                Tally(
                    found.kind.label,
                    moved=counts.get(name, 0) - found.pairs.height - own_disproved,
                    equal=found.equal.height,
                    completing=found.filling.height,
                    set_aside=found.differing.filter(fills=False).height + len(found.disproved),
                )
            )
    return tallies


def _differences(found: Collisions, survivor: Patient) -> list[Difference]:
    kind, unit = found.kind, survivor.unit
    key = [kind.cell(name) for name in kind.key_fields]
    differences = []

    for pair in found.differing.head(MAX_DIFFERING_RECORDS).iter_slices(1):
        parts = [pair.select(cell.shown(unit, STORED)).item() for cell in key]
        record = ", ".join([kind.singular, *filter(None, parts)])

        for cell in [*key, *found.cells]:
            kept, other = (pair.select(cell.shown(unit, prefix)).item() for prefix in (STORED, ""))
            is_taken_over = pair["fills"].item() and cell not in key and pair[f"fills {cell.name}"].item()
            if other is not None and other != kept and not is_taken_over:
                label = (
                    unit.lab(pair["test"].item()).variable.heading
                    if cell.name == "value"
                    else _label(cell.name)
                )
                differences.append(Difference(record, label, kept or "", other))
    return differences


def _details_gained(details: Collisions, survivor: Patient) -> list[tuple[str, str]]:
    return [
        (_label(cell.name), details.pairs.select(cell.shown(survivor.unit)).item())
        for cell in details.cells
        if details.pairs[f"fills {cell.name}"].item()
    ]


def _label(code: str) -> str:
    return VARIABLES[code].heading if code in VARIABLES else code
