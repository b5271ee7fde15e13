"""The live board."""

from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone

from clinic.accounts import access
from clinic.care.chairs import chairs
from clinic.care.live_scoring import predictions_are_running
from clinic.modelling import alerts
from clinic.models import Alert
from clinic.web.board.tiles import tiles
from clinic.web.common.guard import allow
from clinic.web.common.paging import page_of
from clinic.web.common.polling import record_look
from clinic.web.common.requests import SignedInRequest
from predictors.hypotension.definitions import ADULT_NADIR_LIMIT

PAGE_TILES = 24


@allow(access.CLINICIANS)
def board(request: SignedInRequest) -> HttpResponse:
    """A page of tiles. Nothing urgent can hide on another: the counts and the alerts are the whole unit's."""
    now = timezone.now()
    version, choice = alerts.serving(), alerts.latest_choice(request.unit)
    threshold = alerts.in_force(choice, version.pk if version else None)

    running = chairs(access.patients(request.user), request.unit, now)
    page = page_of(request, running, PAGE_TILES)
    on_page = {chair.patient_id for chair in page}

    alert_ids = [chair.alert_id for chair in running if chair.alert_id]
    raised = Alert.objects.filter(pk__in=alert_ids).select_related("patient", "threshold").order_by("at")
    waiting = {alert.patient_id: alert for alert in raised}

    record_look(request, "Live board", sorted({*on_page, *waiting}))

    context = {
        "page": page,
        "tiles": tiles(list(page), waiting, request.unit, version, threshold, now),
        "alerts_elsewhere": [alert for alert in waiting.values() if alert.patient_id not in on_page],
        "now": now,
        "version": version,
        "threshold": threshold,
        "model_limit": ADULT_NADIR_LIMIT,
        "notice": alerts.notice(choice, version),
        "are_running": predictions_are_running(now),
        "waiting": len(waiting),
        "low": sum(chair.is_low for chair in running),
        "stale": sum(chair.is_stale for chair in running),
    }
    return render(request, "board/tiles.html" if request.htmx else "board/board.html", context)
