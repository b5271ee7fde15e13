"""Ward computers are shared and often left: a session ends when idle, and no page stays in a cache."""

import time
from contextlib import suppress
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib import auth, messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.urls import Resolver404, resolve
from django.utils.cache import add_never_cache_headers
from django.utils.deprecation import MiddlewareMixin

from clinic.accounts import access
from clinic.web.common.guard import allow, may_open, refuse
from clinic.web.common.requests import SignedInRequest

ACTIVE_AT = "active_at"
# Noting every request would write the session's row each time.
PRECISION_SECONDS = 15


def note_activity(request: HttpRequest) -> None:
    request.session[ACTIVE_AT] = time.time()


class IdleTimeout(MiddlewareMixin):
    def process_request(self, request: HttpRequest) -> None:
        now = time.time()
        idle = now - request.session.get(ACTIVE_AT, now)
        if idle > settings.IDLE_TIMEOUT.total_seconds():
            auth.logout(request)
            minutes = settings.IDLE_TIMEOUT.total_seconds() // 60
            messages.info(request, f"You were signed out after {minutes:.0f} minutes without activity.")
        elif idle > PRECISION_SECONDS and "X-Poll" not in request.headers:
            note_activity(request)

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        add_never_cache_headers(response)
        return response


@allow(access.EVERY_ROLE)
def still_signed_in(request: SignedInRequest) -> HttpResponseBase:
    """Every page polls this, so that one left open leaves the screen when its session ends or its role goes."""
    with suppress(Resolver404):
        page = resolve(urlsplit(request.htmx.current_url or "").path)
        if page.namespace != "api" and not may_open(request, page.func):
            return refuse(request)
    return HttpResponse(status=204)
