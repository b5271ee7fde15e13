"""Signing in and out. A user with a second factor is not signed in at all until they have given its code."""

import time

from axes.handlers.proxy import AxesProxyHandler
from django.conf import settings
from django.contrib import auth
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.views import LoginView
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from clinic.accounts import audit, users
from clinic.models import Role, User
from clinic.web.account.forms import CodeForm, EnrolmentForm, SignInForm
from clinic.web.common.guard import ANYONE, allow
from clinic.web.common.idle_timeout import note_activity

HALF_WAY = "half_signed_in"
SECONDS_FOR_THE_CODE = 10 * 60

# The demo has an account named after each role.
DEMO_ACCOUNTS = {
    Role.NEPHROLOGIST: "Fluid round, prognosis and models",
    Role.STAFF: "Today, charting and uploads",
    Role.ADMIN: "Users, tokens and the audit log",
}


class SignIn(LoginView):
    template_name = "signin/login.html"
    form_class = SignInForm
    extra_context = {"demo_accounts": DEMO_ACCOUNTS}

    def form_valid(self, form: AuthenticationForm) -> HttpResponse:
        return _go_on(self.request, form.get_user(), self.get_success_url())

    def form_invalid(self, form: AuthenticationForm) -> HttpResponse:
        # An unknown name is left out of the log, since it is often a password typed in the wrong box.
        if user := User.objects.filter(username=form.cleaned_data.get("username")).first():
            _record_failure(self.request, user, "password")
        return super().form_invalid(form)


sign_in = allow(ANYONE)(SignIn.as_view())


@allow(ANYONE)
@require_POST
def demo(request: HttpRequest) -> HttpResponse:
    name = request.POST.get("account")
    if not settings.SIMULATED or name not in DEMO_ACCOUNTS:
        raise Http404
    return _go_on(request, get_object_or_404(User, username=name, is_active=True), reverse("home"))


@allow(ANYONE)
def code(request: HttpRequest) -> HttpResponse:
    user = _half_signed_in(request)
    if user is None:
        return redirect("login")

    credentials = {"username": user.username}
    if not AxesProxyHandler.is_allowed(request, credentials):
        return render(request, settings.AXES_LOCKOUT_TEMPLATE, status=429)

    form = (CodeForm if users.second_factor(user) else EnrolmentForm)(request, user)
    if form.is_valid():
        form.save()
        return _admit(request, user, request.session.pop(HALF_WAY)["next"])

    if form.is_bound:
        auth.user_login_failed.send(__name__, credentials=credentials, request=request)
        _record_failure(request, user, "code")
    return render(request, "signin/code.html", {"form": form})


@allow(ANYONE)
@require_POST
def sign_out(request: HttpRequest) -> HttpResponse:
    if request.user.is_authenticated:
        audit.record(request.user, audit.Action.SIGN_IN, "Signed out")
    auth.logout(request)
    return redirect("login")


def _go_on(request: HttpRequest, user: User, destination: str) -> HttpResponse:
    # Whoever used this browser last leaves nothing behind.
    auth.logout(request)
    if not (user.needs_second_factor or users.second_factor(user)):
        return _admit(request, user, destination)

    request.session[HALF_WAY] = {
        "user": user.pk,
        "hash": user.get_session_auth_hash(),
        "until": time.time() + SECONDS_FOR_THE_CODE,
        "next": destination,
    }
    return redirect("login-code")


def _half_signed_in(request: HttpRequest) -> User | None:
    half = request.session.get(HALF_WAY)
    if not half or time.time() > half["until"]:
        return None
    user = User.objects.filter(pk=half["user"], is_active=True).first()
    return user if user and user.get_session_auth_hash() == half["hash"] else None


def _admit(request: HttpRequest, user: User, destination: str) -> HttpResponse:
    auth.login(request, user, backend="django.contrib.auth.backends.ModelBackend")
    note_activity(request)
    audit.record(user, audit.Action.SIGN_IN, "Signed in")
    request.session.clear_expired()
    return redirect(destination)


def _record_failure(request: HttpRequest, user: User, what: str) -> None:
    # Axes counts no tries at a locked account, so they cannot flood the log.
    if failures := getattr(request, "axes_failures_since_start", 0):
        locked = "; the account is locked" if failures >= settings.AXES_FAILURE_LIMIT else ""
        audit.record(user, audit.Action.SIGN_IN, f"Refused: wrong {what}{locked}")
