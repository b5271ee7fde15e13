"""The weekly fluid round, and each patient's Fluid tab."""

from django.urls import path

from clinic.web.fluid import views

urlpatterns = [
    path("fluid-round/", views.fluid_round, name="fluid-round"),
    path("patients/<int:patient>/fluid/", views.patient_fluid, name="patient-fluid"),
    path("patients/<int:patient>/fluid/next/", views.skip, name="fluid-next"),
]
