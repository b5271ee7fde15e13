"""The searchable list of patients."""

from functools import reduce
from operator import or_

from django import forms
from django.db.models import F, Q
from django.http import HttpResponse
from django.shortcuts import render

from clinic.accounts import access, audit
from clinic.models.schedules import WEEK_IN_FORCE
from clinic.web.common.guard import allow
from clinic.web.common.paging import page_of
from clinic.web.common.requests import SignedInRequest
from clinic.web.patients.schedule import in_words

GROUPS = {"current": "Under care", "past": "Past patients"}


class Search(forms.Form):
    q = forms.CharField(required=False, max_length=100)


@allow(access.CLINICIANS)
def patient_list(request: SignedInRequest) -> HttpResponse:
    search = Search(request.GET)
    words = search.cleaned_data["q"].replace(",", " ").split() if search.is_valid() else []
    group = "past" if request.GET.get("group") == "past" else "current"
    patients = access.patients(request.user)
    if search.errors:
        patients = patients.none()
    elif words:
        # Someone searched for by name is wanted wherever they are, even if they have left.
        patients = patients.filter(*map(_matches, words))
    else:
        patients = patients.filter(unit=request.unit, left_on__isnull=group == "current")
    order = [F("left_on").desc(nulls_first=True)] if words else []
    page = page_of(
        request, patients.order_by(*order, "family_name", "given_name", "identifier").values_list("pk")
    )
    keys = [key for (key,) in page]
    found = (
        patients.select_related("unit")
        .annotate(
            week=WEEK_IN_FORCE,
            last_session_on=F("summary__last_session_on"),
        )
        .in_bulk(keys)
    )
    audit.record(request.user, audit.Action.VIEW, "Patient list", keys)
    context = {
        "search": search,
        "searching": bool(words or search.errors),
        "groups": GROUPS,
        "group": group,
        "page": page,
        "rows": [(found[key], in_words(found[key].week)) for key in keys if key in found],
    }
    return render(request, "patients/list.html", context)


def _matches(word: str) -> Q:
    # SQLite folds the case of ASCII letters only, so "özil" is also tried as "Özil" and "ÖZIL".
    spellings = {word} if word.isascii() else {word, word.lower(), word.title(), word.upper()}
    fields = ("family_name", "given_name", "identifier")
    return reduce(or_, (Q(**{f"{field}__icontains": each}) for field in fields for each in spellings))
