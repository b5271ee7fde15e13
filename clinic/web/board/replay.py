"""A session's pressures beside its risk at every minute."""

from datetime import datetime
from typing import NamedTuple

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils import timezone

from clinic.accounts import access
from clinic.care.session_risk import pressures_corrected_at
from clinic.care.sessions import Cuff, cuffs_of
from clinic.modelling import alerts, curve_requests
from clinic.models import Alert, Job, Patient, Session
from clinic.models.alerts import RiskPoint
from clinic.web.common.guard import patient_view
from clinic.web.common.hydration_chart import hydration_panel
from clinic.web.common.requests import SignedInRequest
from predictors.hypotension.definitions import NEXT_LOW, SYSTOLIC_FALL
from predictors.reporting.report import Axis, Chart, Rule, Series

SHORT_NAMES = {
    NEXT_LOW: "Low at the next reading",
    "fall20": "Fall of 20 in 10 min",
    "nadir90": "Low in 10 min",
    "fall20_map10": "Fall of 20, or MAP of 10, in 10 min",
}


class Step(NamedTuple):
    """One position of the scrubber."""

    at: datetime
    # The same time, as the chart's axis has it.
    clock: str
    cuff: Cuff | None
    # For each definition: its name, its risk and the reasons.
    risks: list[tuple[str, float, list[str]]]


@patient_view(access.CLINICIANS, "Session replay")
def replay(request: SignedInRequest, patient: Patient, session: int) -> HttpResponse:
    found = get_object_or_404(patient.sessions.with_spans(), pk=session)
    is_running = found.is_unfinished_at(timezone.now())
    version = alerts.serving()

    job, points = None, []
    if is_running:
        points = _as_shown(found)
    elif version:
        curve = curve_requests.find_or_request(found, version, request.user)
        if isinstance(curve, Job):
            job = curve
        else:
            points = curve.risk_points

    cuffs = cuffs_of([found], patient.unit)[found.pk]
    covered = patient.alerts.filter(at__range=found.span.covered)
    raised = list(covered.select_related("threshold", "acknowledged_by", "prediction").order_by("at"))
    scored = [point for point in points if point["risks"]]

    context = {
        "patient": patient,
        "session": found,
        "version": version,
        "running": is_running,
        "job": job,
        "chart": _chart(found, cuffs, points, raised),
        "refusal": points[-1]["refusal"] if points and not scored else "",
        "hydration": hydration_panel(found),
        "alerts": raised,
        "steps": [_step(point, cuffs) for point in scored],
        "corrected_at": pressures_corrected_at(found),
        "may_have_learned": version and not is_running and found.started_at < version.trained_at,
    }
    return render(request, "board/replay.html", context)


def _as_shown(session: Session) -> list[RiskPoint]:
    """The estimates that the board was given; of two for one minute, the later."""
    made = session.patient.predictions.filter(family=alerts.FAMILY, at__range=session.span.covered)
    by_minute = {prediction.at: prediction for prediction in made.defer("inputs").order_by("at", "pk")}
    return [
        RiskPoint(
            at=prediction.at,
            risks={definition: quantity["value"] for definition, quantity in prediction.values.items()},
            reasons=prediction.idh_live_details["reasons"],
            refusal=prediction.refusal,
        )
        for prediction in by_minute.values()
    ]


def _step(point: RiskPoint, cuffs: list[Cuff]) -> Step:
    at = point["at"]
    last_cuff = next((cuff for cuff in reversed(cuffs) if cuff["measured_at"] <= at), None)
    risks = [
        (name, point["risks"][definition], point["reasons"][definition])
        for definition, name in SHORT_NAMES.items()
        if definition in point["risks"]
    ]
    return Step(at, timezone.make_naive(at).isoformat(), last_cuff, risks)


def _chart(session: Session, cuffs: list[Cuff], points: list[RiskPoint], raised: list[Alert]) -> Chart:
    """The systolic above, and below it the risks and alerts, if there are any."""
    pressures = [(session.started_at, session.pre_sbp)] if session.pre_sbp else []
    pressures += [(cuff["measured_at"], cuff["sbp"]) for cuff in cuffs]
    times = [timezone.make_naive(at) for at, _ in pressures]
    systolic = Series("Systolic", times, [sbp for _, sbp in pressures], "line+points", "measured")

    risks = _risk_series(points, [alert for alert in raised if not alert.is_low])
    axes = [Axis("Systolic (mmHg)")]
    if risks:
        axes.append(Axis("Risk", (0, 1), percent=True))

    rules = []
    if session.pre_sbp:
        rules.append(Rule("Fall of 20", y=session.pre_sbp - SYSTOLIC_FALL))
    if cuffs:
        limit = cuffs[0]["low_limit"]
        rules.append(Rule(f"Limit, {limit:.0f}", y=limit))

    return Chart("Pressure and risk", Axis("Time"), axes, [systolic, *risks], rules)


def _risk_series(points: list[RiskPoint], raised: list[Alert]) -> list[Series]:
    times = [timezone.make_naive(point["at"]) for point in points]
    series = []
    for definition, name in SHORT_NAMES.items():
        risks = [point["risks"].get(definition) for point in points]
        if any(risk is not None for risk in risks):
            series.append(Series(f"Risk: {name[0].lower()}{name[1:]}", times, risks, "line", panel=1))

    if raised:
        times = [timezone.make_naive(alert.at) for alert in raised]
        series.append(Series("Alert", times, [alert.risk for alert in raised], "points", "alert", panel=1))
    return series
