from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone

from clinic import access, audit
from clinic.modelling import alerts
from clinic.web.board.tiles import tiles
from clinic.web.guard import allow


@allow(access.CLINICIANS)
def board(request: HttpRequest) -> HttpResponse:
    now, version, choice = timezone.now(), alerts.serving(), alerts.latest_choice(request.unit)
    threshold = alerts.in_force(choice, version and version.pk)
    shown = tiles(access.patients(request.user), request.unit, version, threshold, now)

    # The board polls, so a look is recorded when it opens and when another patient appears on it.
    keys = sorted(tile.patient.pk for tile in shown)
    if not request.htmx or not set(keys) <= set(request.session.get("board", [])):
        audit.record(request.user, audit.Action.VIEW, "Live board", keys)
        request.session["board"] = keys

    context = {
        "tiles": shown,
        "now": now,
        "version": version,
        "threshold": threshold,
        "lapsed": bool(version and choice and choice.definition and not threshold),
        "waiting": sum(bool(tile.alert) for tile in shown),
        "stale": sum(tile.is_stale for tile in shown),
    }
    return render(request, "board/tiles.html" if request.htmx else "board/board.html", context)
