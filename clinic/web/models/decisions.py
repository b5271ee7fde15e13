"""What a nephrologist does to models: train, approve, decline, withdraw."""

from django import forms
from django.contrib import messages
from django.http import Http404, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.views.decorators.http import require_POST

from clinic.accounts import access
from clinic.modelling import approval, starters
from clinic.modelling.personal import PERSONAL_FAMILY
from clinic.modelling.requests import TrainingRequest
from clinic.models import ModelVersion, Patient
from clinic.refusal import Refusal
from clinic.web.common.guard import allow, patient_view
from clinic.web.common.requests import SignedInRequest
from clinic.web.models.forms import StatusForm
from clinic.web.models.report import report_page
from predictors.catalogue import FAMILIES, FamilySpec

Status = ModelVersion.Status


class TrainingForm(forms.Form):
    method = forms.ChoiceField(required=False)
    compare = forms.BooleanField(
        required=False, label="Score the paper’s comparators too", help_text="Slower."
    )
    published = forms.BooleanField(
        required=False,
        label="Use the paper’s own protocol",
        help_text="For comparison; it cannot be approved.",
    )

    def __init__(self, spec: FamilySpec, data: QueryDict | None = None) -> None:
        super().__init__(data)
        methods = [("", "The best on validation"), *((name, name) for name in spec.methods)]
        self.fields["method"] = forms.ChoiceField(required=False, choices=methods)


def visible_family(request: SignedInRequest, family: str) -> FamilySpec:
    if family not in access.families(request.user):
        raise Http404
    return FAMILIES[family]


@allow(access.NEPHROLOGISTS)
@require_POST
def train(request: SignedInRequest, family: str) -> HttpResponse:
    form = TrainingForm(visible_family(request, family), request.POST)
    if not form.is_valid():
        messages.error(request, "Choose one of the listed methods.")
        return redirect("model-family", family)
    TrainingRequest(
        family,
        method=form.cleaned_data["method"] or None,
        compare=form.cleaned_data["compare"],
        protocol="published" if form.cleaned_data["published"] else "default",
        author=request.user,
    ).queue()
    return redirect("models")


@allow(access.NEPHROLOGISTS)
@require_POST
def starter(request: SignedInRequest, family: str) -> HttpResponse:
    """Open the report of the family's starter model, where it can be approved."""
    if visible_family(request, family).name not in starters.FAMILIES:
        raise Http404
    return redirect(starters.offer(family, request.user))


@patient_view(access.NEPHROLOGISTS, "Personal model")
@require_POST
def train_personal(request: SignedInRequest, patient: Patient) -> HttpResponse:
    TrainingRequest(PERSONAL_FAMILY, patient, author=request.user).queue()
    return redirect(reverse("patient-fluid", args=[patient.pk], fragment="personal-model"))


@allow(access.NEPHROLOGISTS)
@require_POST
def approve(request: SignedInRequest, version: int) -> HttpResponse:
    return _decide(request, version, Status.APPROVED, "is in use. Its predictions appear in a moment.")


@allow(access.NEPHROLOGISTS)
@require_POST
def decline(request: SignedInRequest, version: int) -> HttpResponse:
    return _decide(request, version, Status.DECLINED, "is declined, and no longer waits.")


@allow(access.NEPHROLOGISTS)
@require_POST
def withdraw(request: SignedInRequest, version: int) -> HttpResponse:
    return _decide(
        request, version, Status.WITHDRAWN, "is withdrawn, and its predictions are no longer shown."
    )


def _decide(request: SignedInRequest, version: int, status: str, outcome: str) -> HttpResponse:
    found = get_object_or_404(access.model_versions(request.user), pk=version)
    form = StatusForm(request, found, status)
    if not form.save():
        return report_page(request, found, form)

    messages.success(request, f"Model {found.pk} {outcome}")
    return redirect(found)


@allow(access.NEPHROLOGISTS)
@require_POST
def approve_several(request: SignedInRequest) -> HttpResponse:
    """Only the candidates that were on screen: one that has arrived since has not been seen."""
    shown = [int(key) for key in request.POST.getlist("version") if key.isdecimal()]
    waiting = approval.waiting(access.model_versions(request.user)).filter(pk__in=shown)
    convincing = [version for version in waiting if version.finding == "better"]

    count = sum(_approve(request, version) for version in convincing)
    messages.success(request, f"{count} model{pluralize(count)} approved.")
    return redirect("models")


def _approve(request: SignedInRequest, version: ModelVersion) -> bool:
    try:
        approval.approve(version, request.user)
    except Refusal as refusal:
        messages.error(request, str(refusal))
        return False
    return True
