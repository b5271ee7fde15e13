"""The live board."""

from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone

from clinic.accounts import access
from clinic.care.alerts import calls
from clinic.care.bedsides import bedsides, sickest_first
from clinic.care.chairs import chairs
from clinic.modelling import alerts
from clinic.web.board.tiles import tiles
from clinic.web.common.guard import allow
from clinic.web.common.paging import page_of
from clinic.web.common.polling import record_look
from clinic.web.common.predicting import predicting_now
from clinic.web.common.requests import SignedInRequest

PAGE_TILES = 24


@allow(access.CLINICIANS)
def board(request: SignedInRequest) -> HttpResponse:
    """A page of tiles, the sickest first. The counts, like the strip of alerts, are the whole unit's."""
    unit, now = request.unit, timezone.now()
    patients = access.patients(request.user).filter(unit=unit)
    choice = alerts.latest_choice(unit)
    predicting = predicting_now(choice, now)

    running, called = chairs(patients, unit, now), calls(patients, now)
    page = page_of(request, sickest_first(bedsides(running, called, predicting)), PAGE_TILES)
    record_look(request, "Live board", [bedside.chair.patient.pk for bedside in page])

    context = {
        "page": page,
        "tiles": tiles(list(page), unit),
        "now": now,
        "predicting": predicting,
        "notice": alerts.notice(choice, predicting.version),
        "waiting": sum(bool(call.waiting) for call in called),
        "low": sum(chair.is_low for chair in running),
        "overdue": sum(chair.is_overdue for chair in running),
        "silent": sum(chair.is_silent for chair in running),
    }
    return render(request, "board/tiles.html" if request.htmx else "board/board.html", context)
