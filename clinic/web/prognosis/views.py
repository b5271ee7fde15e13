"""A patient's Prognosis tab, drawn from their stored predictions."""

from datetime import date
from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST

from clinic.accounts import access
from clinic.care.prognosis import PEOPLE, earlier_estimate, outlooks
from clinic.models import Patient, Prediction
from clinic.records import conversations
from clinic.web.common.guard import patient_view
from clinic.web.common.requests import SignedInRequest
from clinic.web.prognosis.forms import ConversationForm
from predictors.prognosis.factors import FACTORS, PUBLISHED_HIGH_RISK, PUBLISHED_RISKS, Factor
from predictors.prognosis.lab_ranges import LAB_RANGES
from predictors.reporting.details import Driver
from predictors.reporting.lab_wording import reword
from predictors.reporting.report import Axis, Chart, Series
from predictors.reporting.stored import StoredQuantity

Line = dict[str, Any]

TREND_POINTS = 200
# The icon array: where each of its people stands, row by row, in the picture's own units.
PEOPLE_A_ROW = 20
PLACES = [(12 * (person % PEOPLE_A_ROW), 20 * (person // PEOPLE_A_ROW)) for person in range(PEOPLE)]


@patient_view(access.NEPHROLOGISTS, "Prognosis")
def prognosis(request: SignedInRequest, patient: Patient) -> HttpResponse:
    current = patient.predictions.filter(family="mortality", is_current=True)
    prediction = current.select_related("version").first()

    form = ConversationForm(request, patient, prediction)
    if form.save():
        messages.success(request, "The conversation is recorded.")
        return redirect("patient-prognosis", patient.pk)

    held = patient.conversations.select_related("author", "prediction", "struck_out_by")
    context: dict[str, Any] = {
        "patient": patient,
        "prediction": prediction,
        "outlooks": outlooks(prediction),
        "places": PLACES,
        "form": form,
        "conversations": [(each, outlooks(each.prediction)) for each in held.order_by("-held_on", "-pk")],
        "outcomes": patient.outcomes.order_by("-date")[:10],
        "high_risk_from": PUBLISHED_HIGH_RISK,
    }

    if prediction:
        context["days_old"] = (patient.unit.today() - timezone.localdate(prediction.at)).days

    if prediction and prediction.version:
        earlier = earlier_estimate(prediction)
        context |= {"trend": _trend(prediction), "earlier": earlier, "earlier_outlooks": outlooks(earlier)}

    if prediction and (details := prediction.mortality_details):
        factors = {code: factor.shown_by(patient.unit.lab) for code, factor in FACTORS.items()}
        inputs = _input_lines(prediction, details["derived"], factors)
        context["cautions"] = [reword(text, patient.unit.lab) for text in details.get("cautions", [])]
        context["assumed"] = [factors[code].label for code in details.get("assumed", [])]
        if "drivers" in details:
            context["drivers"] = [
                inputs[driver["code"]] | _effect(driver, factors) for driver in details["drivers"]
            ]
        if "published" in details:
            present = details["published"]["factors"]
            context["published"] = [
                inputs[code] | {"rule": factors[code].level(above), "present": present[code]}
                for code, above in PUBLISHED_RISKS.items()
            ]

    return render(request, "prognosis/patient.html", context)


@patient_view(access.NEPHROLOGISTS, "Prognosis")
@require_POST
def strike_out(request: SignedInRequest, patient: Patient, conversation: int) -> HttpResponse:
    conversations.strike_out(get_object_or_404(patient.conversations, pk=conversation), request.user)
    messages.success(request, "The entry is struck out.")
    return redirect("patient-prognosis", patient.pk)


def _input_lines(prediction: Prediction, derived: list[str], factors: dict[str, Factor]) -> dict[str, Line]:
    """Each input as shown, with its age in days on the day of the estimate."""
    day = timezone.localdate(prediction.at)
    lines = {}
    for code, stored in prediction.inputs_by_code.items():
        value, measured = stored["value"], stored["measured"]
        lines[code] = {
            "label": factors[code].label,
            "shown": None if value is None else factors[code].show(value),
            "measured": measured,
            "days_old": (day - date.fromisoformat(measured)).days if measured else None,
            "derived": code in derived,
            "is_abnormal": value is not None and code in LAB_RANGES and not LAB_RANGES[code].is_usual(value),
        }
    return lines


def _effect(driver: Driver, factors: dict[str, Factor]) -> Line:
    ratio = driver["ratio"] and round(driver["ratio"], 2)
    return {"typical": factors[driver["code"]].show(driver["typical"]), "ratio": ratio}


def _trend(current: Prediction) -> Chart | None:
    """Chart the headline risk of each day so far.

    It keeps to one version, so that a change of model never looks like a change in the patient.
    """
    earlier = current.patient.predictions.filter(
        family="mortality", version=current.version, at__lte=current.at
    )
    latest = earlier.exclude(value=None).order_by("-at", "-pk").values_list("at", "quantities")
    by_day: dict[date, StoredQuantity] = {
        timezone.localdate(at): quantities[0] for at, quantities in reversed(latest[:TREND_POINTS])
    }
    if len(by_day) < 2:
        return None

    headlines = list(by_day.values())
    label = headlines[0]["label"]
    risks = [headline["value"] for headline in headlines]
    lows = [headline["low"] for headline in headlines]
    highs = [headline["high"] for headline in headlines]
    top = max(headline["high"] or headline["value"] for headline in headlines)

    series = Series(label, list(by_day), risks, "line+points", "predicted", lows, highs)
    return Chart("Earlier estimates", Axis(""), Axis(label, (0, 1.1 * top), percent=True), [series])
