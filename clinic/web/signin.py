"""Signing in and out."""

from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path

from clinic.web.guard import ANYONE, allow

urlpatterns = [
    path("login/", allow(ANYONE)(LoginView.as_view(template_name="signin/login.html")), name="login"),
    path("logout/", allow(ANYONE)(LogoutView.as_view()), name="logout"),
]
