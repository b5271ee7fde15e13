"""The one address of a wall display. It shows a pairing code until an admin has typed that, and then the unit."""

from datetime import timedelta

from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_safe
from django_htmx.http import HttpResponseClientRefresh

from clinic import __version__
from clinic.accounts import access, displays
from clinic.care.alerts import calls
from clinic.care.bedsides import bedsides
from clinic.care.chairs import chairs
from clinic.modelling import alerts
from clinic.models import Display, User
from clinic.web.common.guard import ANYONE, allow
from clinic.web.common.predicting import predicting_now
from clinic.web.common.requests import PageRequest
from clinic.web.display.places import chair_labels, grid_for, places

COOKIE = "display"
# The longest that browsers allow. Each answer renews it.
COOKIE_AGE = timedelta(days=400)


@allow(ANYONE)
@require_safe
def display(request: PageRequest) -> HttpResponse:
    # A screen stays open across an upgrade, and must not draw the new tiles with the old styles.
    if request.htmx and request.GET.get("release") != __version__:
        return HttpResponseClientRefresh()

    secret = request.COOKIES.get(COOKIE, "")
    paired = displays.find(secret) if secret else None
    if not secret or (paired and paired.revoked_at):
        paired, secret = None, displays.new_secret()

    context: dict[str, object] = {"release": __version__}
    if paired is None:
        code = displays.code_of(secret)
        context |= {"part": "display/code.html", "code": f"{code[:4]} {code[4:]}"}
    elif _has_outsider_signed_in(request, paired):
        context |= {"part": "display/signed_in.html"}
    else:
        context |= {"part": "display/wall.html", **_wall(paired)}

    response = render(request, "display/part.html" if request.htmx else "display/display.html", context)
    response.set_cookie(
        COOKIE,
        secret,
        max_age=COOKIE_AGE,
        path=request.path,
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Lax",
    )
    return response


def _has_outsider_signed_in(request: PageRequest, paired: Display) -> bool:
    """An admin who pairs their own browser must not see patients by it."""
    user = request.user
    return isinstance(user, User) and not access.units(user).filter(pk=paired.unit_id).exists()


def _wall(paired: Display) -> dict[str, object]:
    unit, patients, now = paired.unit, access.patients(paired), timezone.now()
    timezone.activate(unit.zone)

    predicting = predicting_now(alerts.latest_choice(unit), now)
    called = calls(patients, now)
    running = bedsides(chairs(patients, unit, now), called, predicting)

    on_dialysis = {bedside.chair.patient.pk for bedside in running}
    # A machine may send a low before anyone has opened the session.
    without_session = [call for call in called if call.alert.patient_id not in on_dialysis]
    displays.note_showing(paired, on_dialysis | {call.alert.patient_id for call in called})

    labels = chair_labels(unit, now)
    shown = places(running, labels)
    columns, rows = grid_for(len(labels), len(shown) + len(without_session))
    return {
        "unit": unit,
        "now": now,
        "predicting": predicting,
        "places": shown,
        "without_session": without_session,
        "columns": columns,
        "rows": rows,
        "on_dialysis": len(running),
        "waiting": sum(bool(call.loudness) for call in called),
        "loudness": max((call.loudness for call in called), default=0),
    }
