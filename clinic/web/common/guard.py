"""Every view states who may use it. One that states nothing is closed to everyone."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, TypeVar

from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils import timezone
from django.utils.deprecation import MiddlewareMixin
from django_htmx.http import HttpResponseClientRedirect

from clinic.accounts import access, audit
from clinic.models import Unit

View = Callable[..., HttpResponse]
V = TypeVar("V", bound=View)

ANYONE = ("anyone",)


def allow(roles: Sequence[str]) -> Callable[[V], V]:
    def state_rule(view: V) -> V:
        vars(view)["roles"] = tuple(roles)
        return view

    return state_rule


def patient_view(roles: Sequence[str], subject: str) -> Callable[[View], View]:
    """For a URL with `<int:patient>`: hands the view that patient, in their unit's time, and audits the look."""

    def decorate(view: View) -> View:
        @wraps(view)
        def with_patient(request: HttpRequest, patient: int, **arguments: Any) -> HttpResponse:
            found = get_object_or_404(access.patients(request.user).select_related("unit"), pk=patient)
            timezone.activate(found.unit.zone)
            response = view(request, found, **arguments)
            if response.status_code == 200:
                audit.record(request.user, audit.Action.VIEW, subject, [found])
            return response

        return allow(roles)(with_patient)

    return decorate


class Guard(MiddlewareMixin):
    """Applies the view's rule, and sets `request.units` (the user's) and `request.unit` (the one in use)."""

    def process_view(self, request: HttpRequest, view: View, *_: Any) -> HttpResponse | None:
        timezone.deactivate()
        roles = getattr(view, "roles", ())
        # The API applies its own rules, since its callers may hold a token and no session.
        if roles == ANYONE or request.resolver_match.namespace == "api":
            return None
        if not request.user.is_authenticated:
            page = request.htmx.current_url_abs_path if request.htmx else request.get_full_path()
            return _whole_tab(request, redirect_to_login(page or "/"))
        if request.user.must_change_password and request.resolver_match.url_name != "password":
            return _whole_tab(request, redirect("password"))
        request.units = list(access.units(request.user))
        request.unit = _unit_in_use(request)
        if not request.user.has_role(*roles) or not (request.unit or "admin" in roles):
            raise PermissionDenied
        if request.unit:
            timezone.activate(request.unit.zone)
        return None


def _unit_in_use(request: HttpRequest) -> Unit | None:
    chosen = [unit for unit in request.units if unit.pk == request.session.get("unit")]
    return next(iter(chosen or request.units), None)


def _whole_tab(request: HttpRequest, response: HttpResponse) -> HttpResponse:
    """htmx would follow a redirect and draw the result inside the old page, leaving its patients on screen."""
    return HttpResponseClientRedirect(response.url) if request.htmx else response
