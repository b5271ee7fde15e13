"""How is this patient, and what changed?"""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path

from clinic import access
from clinic.models import Patient
from clinic.web.guard import patient_view


@patient_view(access.CLINICIANS, "Overview")
def overview(request: HttpRequest, patient: Patient) -> HttpResponse:
    return render(request, "patients/overview.html", {"patient": patient})


urlpatterns = [path("patients/<int:patient>/", overview, name="patient")]
