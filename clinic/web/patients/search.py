"""The searchable list of patients."""

from django import forms
from django.db.models import F, Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import render

from clinic.accounts import access, audit
from clinic.models import Patient, PatientMerge
from clinic.models.names import fold
from clinic.models.patients import BY_NAME
from clinic.models.schedules import WEEK_IN_FORCE
from clinic.records.weeks import in_words
from clinic.web.common.guard import allow
from clinic.web.common.paging import page_of
from clinic.web.common.requests import SignedInRequest

GROUPS = {"current": "Under care", "past": "Past patients"}


class SearchForm(forms.Form):
    q = forms.CharField(required=False, max_length=100)


@allow(access.CLINICIANS)
def patient_list(request: SignedInRequest) -> HttpResponse:
    search = SearchForm(request.GET)
    typed = search.cleaned_data["q"] if search.is_valid() else ""
    is_searching = bool(typed or search.errors)
    group = "past" if request.GET.get("group") == "past" else "current"

    patients = access.patients(request.user)
    if is_searching:
        # Someone searched for by name is wanted wherever they are, even if they have left.
        listed = matching(patients, typed).order_by(F("left_on").desc(nulls_first=True), *BY_NAME)
    else:
        listed = patients.filter(unit=request.unit, left_on__isnull=group == "current").order_by(*BY_NAME)

    page = page_of(request, listed.values_list("pk", flat=True))
    ids = list(page)
    shown = (
        patients.select_related("unit")
        .annotate(week=WEEK_IN_FORCE, last_session_on=F("summary__last_session_on"))
        .in_bulk(ids)
    )
    audit.record(request.user, audit.Action.VIEW, "Patient list", ids)

    context = {
        "search": search,
        "searching": is_searching,
        "groups": GROUPS,
        "group": group,
        "page": page,
        "rows": [(shown[pk], in_words(shown[pk].week)) for pk in ids if pk in shown],
    }
    return render(request, "patients/list.html", context)


def matching(patients: QuerySet[Patient], typed: str) -> QuerySet[Patient]:
    """Those with every typed word in their name or ID, whatever its case, accents and punctuation.

    A retired ID, typed whole, finds the patient who has taken it over.
    """
    words = [word for word in map(fold, typed.replace(",", " ").split()) if word]
    if not words:
        return patients.none()

    named = Q(*(Q(sort_name__contains=word) for word in words))
    merges = PatientMerge.objects.filter(retired_identifier__iexact=typed)
    return patients.filter(named | Q(pk__in=merges.values("survivor")))
