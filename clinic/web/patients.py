"""The searchable list of a unit's patients."""

from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path

from clinic import access, audit
from clinic.web.guard import allow
from clinic.web.paging import page_of


@allow(access.CLINICIANS)
def patient_list(request: HttpRequest) -> HttpResponse:
    found = access.patients(request.user).filter(unit=request.unit)
    for word in request.GET.get("q", "").split()[:6]:
        found = found.filter(Q(family_name__icontains=word) | Q(identifier__icontains=word))
    page = page_of(request, found.order_by("family_name", "given_name", "identifier"))
    audit.record(request.user, audit.Action.VIEW, "Patient list", page)
    return render(request, "patients/list.html", {"page": page})


urlpatterns = [path("patients/", patient_list, name="patients")]
