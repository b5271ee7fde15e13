"""A patient's Prognosis tab, drawn from their stored predictions."""

from datetime import date
from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone

from clinic.accounts import access
from clinic.models import Patient, Prediction
from clinic.web.common.guard import patient_view
from clinic.web.common.requests import SignedInRequest
from predictors.prognosis.factors import FACTORS, PUBLISHED_HIGH_RISK, PUBLISHED_RISKS, Factor
from predictors.reporting.report import Axis, Chart, Series

Line = dict[str, Any]

TREND_POINTS = 200


@patient_view(access.NEPHROLOGISTS, "Prognosis")
def prognosis(request: SignedInRequest, patient: Patient) -> HttpResponse:
    current = patient.predictions.filter(family="mortality", is_current=True)
    prediction = current.select_related("version").first()
    context: dict[str, Any] = {
        "patient": patient,
        "prediction": prediction,
        "outcomes": patient.outcomes.order_by("-date")[:10],
        "high_risk_from": PUBLISHED_HIGH_RISK,
    }
    if prediction:
        factors = {code: factor.shown_by(patient.unit.lab) for code, factor in FACTORS.items()}
        inputs = _inputs(prediction, factors)
        found = prediction.details.get("published", {}).get("factors", {})
        context |= {
            "days_old": (patient.unit.today() - timezone.localdate(prediction.at)).days,
            "drivers": [
                inputs[driver["code"]] | _effect(driver, factors)
                for driver in prediction.details.get("drivers", [])
            ],
            "published": [
                inputs[code] | {"rule": factors[code].level(above), "present": found[code]}
                for code, above in PUBLISHED_RISKS.items()
                if found
            ],
            "trend": _trend(prediction) if prediction.version else None,
        }
    return render(request, "prognosis/patient.html", context)


def _inputs(prediction: Prediction, factors: dict[str, Factor]) -> dict[str, Line]:
    """Each input as shown, with its age in days on the day of the estimate."""
    day, lines = timezone.localdate(prediction.at), {}
    for stored in prediction.inputs:
        code, measured = stored["code"], stored["measured"]
        lines[code] = stored | {
            "label": factors[code].label,
            "shown": None if stored["value"] is None else factors[code].show(stored["value"]),
            "days_old": (day - date.fromisoformat(measured)).days if measured else None,
            "derived": code in prediction.details["derived"],
        }
    return lines


def _effect(driver: Line, factors: dict[str, Factor]) -> Line:
    ratio = driver["ratio"] and round(driver["ratio"], 2)
    return {"typical": factors[driver["code"]].show(driver["typical"]), "ratio": ratio}


def _trend(current: Prediction) -> Chart | None:
    """One version's estimates only, so that a change of model never looks like a change in the patient."""
    earlier = current.patient.predictions.filter(
        family="mortality", version=current.version, at__lte=current.at
    )
    latest = earlier.exclude(value=None).order_by("-at", "-pk").values_list("at", "quantities")
    by_day = {timezone.localdate(at): quantities[0] for at, quantities in reversed(latest[:TREND_POINTS])}
    if len(by_day) < 2:
        return None
    risk, low, high = ([point[part] for point in by_day.values()] for part in ("value", "low", "high"))
    label = next(iter(by_day.values()))["label"]
    series = Series(label, list(by_day), risk, "line+points", "predicted", low, high)
    return Chart("Earlier estimates", Axis(""), Axis(label, (0, 1.1 * max(high)), percent=True), [series])
