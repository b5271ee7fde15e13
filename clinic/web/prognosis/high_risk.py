"""The patients under care who are in the high-risk group today, and whether anyone has talked with them."""

from typing import NamedTuple

from django.db.models import Exists, F, OuterRef
from django.http import HttpResponse
from django.shortcuts import render

from clinic.accounts import access, audit
from clinic.care import prognosis
from clinic.models import Conversation, Patient, Prediction, Stale
from clinic.models.patients import BY_NAME
from clinic.web.common.guard import allow
from clinic.web.common.paging import page_of
from clinic.web.common.requests import SignedInRequest
from predictors.prognosis.factors import FACTORS, PUBLISHED_HIGH_RISK, PUBLISHED_RISKS, Factor

EVERYONE, NO_CONVERSATION, UNPLACED = "all", "no-conversation", "unplaced"
LISTS = {EVERYONE: "High risk", NO_CONVERSATION: "No conversation yet", UNPLACED: "In no group"}
LARGEST_DRIVERS = 3


class Row(NamedTuple):
    patient: Patient
    prediction: Prediction | None
    outlooks: list[prognosis.Outlook]
    risk_factors: list[str]
    last_conversation: Conversation | None


@allow(access.NEPHROLOGISTS)
def high_risk(request: SignedInRequest) -> HttpResponse:
    under_care = access.patients(request.user).filter(unit=request.unit, left_on=None)
    talked = Conversation.objects.filter(patient=OuterRef("patient"), struck_out_at=None)

    group = prognosis.high_risk(under_care).order_by(F("value").desc(nulls_last=True), "patient")
    ranked = list(group.values_list("patient", Exists(talked)))
    lists = {
        EVERYONE: [pk for pk, _ in ranked],
        NO_CONVERSATION: [pk for pk, has_talked in ranked if not has_talked],
        UNPLACED: list(prognosis.unplaced(under_care).order_by(*BY_NAME).values_list("pk", flat=True)),
    }

    chosen = request.GET.get("show", "")
    if chosen not in lists:
        chosen = EVERYONE
    page = page_of(request, lists[chosen])
    audit.record(request.user, audit.Action.VIEW, "Prognosis: list", page)

    context = {
        "lists": [(name, label, len(lists[name])) for name, label in LISTS.items()],
        "chosen": chosen,
        "page": page,
        "rows": _rows(request, list(page)),
        "high_risk_from": PUBLISHED_HIGH_RISK,
        "published_factors": len(PUBLISHED_RISKS),
        "is_stale": Stale.objects.filter(topic="mortality", patient__in=under_care).exists(),
    }
    return render(request, "prognosis/high_risk.html", context)


def _rows(request: SignedInRequest, ids: list[int]) -> list[Row]:
    patients = request.unit.patients.in_bulk(ids)
    current = Prediction.objects.current("mortality").filter(patient__in=ids)
    predictions = {prediction.patient_id: prediction for prediction in current}

    held = Conversation.objects.filter(patient__in=ids, struck_out_at=None).order_by("held_on", "pk")
    last_held = {conversation.patient_id: conversation for conversation in held}

    factors = {code: factor.shown_by(request.unit.lab) for code, factor in FACTORS.items()}
    rows = []
    for pk in ids:
        prediction, risk_factors = predictions.get(pk), []
        if prediction:
            # Wording a refusal needs the unit's lab units.
            prediction.patient = patients[pk]
            risk_factors = _risk_factors(prediction, factors)
        rows.append(
            Row(patients[pk], prediction, prognosis.outlooks(prediction), risk_factors, last_held.get(pk))
        )
    return rows


def _risk_factors(prediction: Prediction, factors: dict[str, Factor]) -> list[str]:
    """What most raises the model's figure or, without one, the published factors that are present."""
    details = prediction.mortality_details
    if details and "drivers" in details:
        codes = [driver["code"] for driver in details["drivers"] if (driver["ratio"] or 0) > 1][
            :LARGEST_DRIVERS
        ]
    elif details and "published" in details:
        codes = [code for code in PUBLISHED_RISKS if details["published"]["factors"].get(code)]
    else:
        return []

    values = {code: factors[code].show(prediction.inputs_by_code[code]["value"]) for code in codes}
    return [
        value if factors[code].names else f"{factors[code].label} {value}" for code, value in values.items()
    ]
