"""The patient list, and a patient's overview, labs, schedule and monthly summary."""

from django.urls import path

from clinic.web.patients import finding, labs, overview, schedule

urlpatterns = [
    path("patients/", finding.patient_list, name="patients"),
    path("patients/<int:patient>/", overview.overview, name="patient"),
    path("patients/<int:patient>/labs/", labs.labs, name="patient-labs"),
    path("patients/<int:patient>/schedule/", schedule.edit, name="patient-schedule"),
    path("patients/<int:patient>/summary/", overview.monthly_summary, name="patient-summary"),
]
