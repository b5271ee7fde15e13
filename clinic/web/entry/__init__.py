"""Typing records in, correcting them, and the history of both."""

from django.urls import path

from clinic.web.entry import bcm_review, history, views

_PATIENT = "patients/<int:patient>/"

urlpatterns = [
    path("patients/new/", views.new_patient, name="patient-new"),
    path(_PATIENT + "edit/", views.edit_patient, name="patient-edit"),
    path(_PATIENT + "labs/new/", views.new_labs, name="lab-new"),
    path(_PATIENT + "fluid/bcm/", bcm_review.measurements, name="patient-bcm"),
    path(_PATIENT + "fluid/bcm/new/", views.new_bcm, name="bcm-new"),
    path(_PATIENT + "fluid/bcm/<int:measurement>/review/", bcm_review.decide, name="bcm-decide"),
    path(_PATIENT + "history/", history.history, name="patient-history"),
    path(_PATIENT + "history/outcome/", views.new_outcome, name="outcome-new"),
    path(_PATIENT + "history/<slug:kind>/<int:record>/", views.edit_record, name="record-edit"),
    path("fluid/bcm-review/", bcm_review.flagged, name="bcm-review"),
]
