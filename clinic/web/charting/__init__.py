"""Charting: a patient's sessions, from opening one to closing it. Nothing here waits for a worker."""

from django.urls import path

from clinic.web.charting import views

_SESSIONS = "patients/<int:patient>/sessions/"

urlpatterns = [
    path(_SESSIONS, views.sessions, name="patient-sessions"),
    path(_SESSIONS + "open/", views.open_session, name="session-open"),
    path(_SESSIONS + "missed/", views.missed_session, name="session-missed"),
    path(_SESSIONS + "<int:session>/", views.session, name="session"),
    path(_SESSIONS + "<int:session>/outlook/", views.outlook, name="session-outlook"),
    path(_SESSIONS + "<int:session>/close/", views.close_session, name="session-close"),
]
