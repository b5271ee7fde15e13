"""A session's pressures beside its risk at every minute."""

from datetime import datetime
from typing import Any

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils import timezone

from clinic.accounts import access
from clinic.modelling import alerts, curve_requests
from clinic.models import Alert, Job, Patient, Session
from clinic.web.board.tiles import SHORT_NAMES, cuff_readings
from clinic.web.common.guard import patient_view
from clinic.web.common.requests import SignedInRequest
from predictors.hypotension.definitions import SYSTOLIC_FALL
from predictors.reporting.report import Axis, Chart, Rule, Series

Point = dict[str, Any]


@patient_view(access.CLINICIANS, "Session replay")
def replay(request: SignedInRequest, patient: Patient, session: int) -> HttpResponse:
    found = get_object_or_404(patient.sessions, pk=session)
    span = found.span.covered
    cuffs = cuff_readings([found], patient.unit, span).get(patient.identifier, [])
    raised = list(
        patient.alerts.filter(at__range=span).select_related("threshold", "acknowledged_by").order_by("at")
    )
    version, running = alerts.serving(), found.state_at(timezone.now()) == Session.State.RUNNING

    job, points = None, []
    if running:
        points = _as_shown(patient, span)
    elif version:
        curve = curve_requests.find_or_request(found, version, request.user)
        if isinstance(curve, Job):
            job = curve
        else:
            points = [point | {"at": datetime.fromisoformat(point["at"])} for point in curve.points]
    scored = [point for point in points if point["risks"]]
    context = {
        "patient": patient,
        "session": found,
        "version": version,
        "running": running,
        "job": job,
        "chart": _chart(found, cuffs, points, raised),
        "refusal": points[-1]["refusal"] if points and not scored else "",
        "alerts": raised,
        "steps": [_step(point, cuffs) for point in scored],
        "may_have_learned": bool(version and not running and found.started_at < version.trained_at),
    }
    return render(request, "board/replay.html", context)


def _as_shown(patient: Patient, span: tuple[datetime, datetime]) -> list[Point]:
    """The estimates that the board was given; of two for one minute, the later."""
    made = (
        patient.predictions.filter(family=alerts.FAMILY, at__range=span).defer("inputs").order_by("at", "pk")
    )
    return [
        {
            "at": prediction.at,
            "risks": {name: quantity["value"] for name, quantity in prediction.values.items()},
            "reasons": prediction.idh_live_details["reasons"],
            "refusal": prediction.refusal,
        }
        for prediction in {prediction.at: prediction for prediction in made}.values()
    ]


def _step(point: Point, cuffs: list[Point]) -> Point:
    return {
        "at": point["at"],
        "clock": _clock(point["at"]).isoformat(),
        "cuff": next((cuff for cuff in reversed(cuffs) if cuff["measured_at"] <= point["at"]), None),
        "risks": [
            (label, point["risks"][name], point["reasons"][name])
            for name, label in SHORT_NAMES.items()
            if name in point["risks"]
        ],
    }


def _clock(time: datetime) -> datetime:
    return timezone.localtime(time).replace(tzinfo=None)


def _chart(session: Session, cuffs: list[Point], points: list[Point], raised: list[Alert]) -> Chart:
    before = {"measured_at": session.started_at, "sbp": session.pre_sbp}
    pressures = [before, *cuffs] if session.pre_sbp else cuffs
    times = [_clock(cuff["measured_at"]) for cuff in pressures]
    series = [Series("Systolic", times, [cuff["sbp"] for cuff in pressures], "line+points", "measured")]
    series += [
        Series(
            f"Risk: {label[0].lower()}{label[1:]}",
            [_clock(point["at"]) for point in points],
            [point["risks"].get(name) for point in points],
            "line",
            panel=1,
        )
        for name, label in SHORT_NAMES.items()
        if any(name in point["risks"] for point in points)
    ]
    axes = [Axis("Systolic (mmHg)")]
    if raised:
        at = [_clock(alert.at) for alert in raised]
        series.append(Series("Alert", at, [alert.risk for alert in raised], "points", "alert", panel=1))
    if len(series) > 1:
        axes.append(Axis("Risk in 10 min", (0, 1), percent=True))
    rules = [Rule("Fall of 20", y=session.pre_sbp - SYSTOLIC_FALL)] if session.pre_sbp else []
    rules += [Rule(f"Limit, {cuff['nadir_limit']:.0f}", y=cuff["nadir_limit"]) for cuff in cuffs[:1]]
    return Chart("Pressure and risk", Axis("Time"), axes, series, rules)
