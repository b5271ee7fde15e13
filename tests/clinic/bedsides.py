"""Running sessions with stored forecasts, so that the board and the wall can be tested without training."""

from datetime import date

from django.test import Client
from django.utils import timezone

from clinic.accounts import displays
from clinic.accounts.actors import SYSTEM
from clinic.models import AlertThreshold, ModelVersion, Patient, Prediction
from tests.clinic.api.client import add_model
from tests.clinic.live_ward import minutes_ago, open_session


def turn_on_warnings(unit):
    """An approved live model, with early warnings at a risk of 20%."""
    version = add_model("idh-live", status="approved")
    AlertThreshold.objects.create(unit=unit, version=version, definition="next_low", risk=0.2)


def seat(unit, name, chair="", sbp=130, minutes=3, risk=None, fall=0.05):
    """A patient on dialysis, whose last cuff reading was taken so many minutes ago."""
    patient = Patient.objects.create(
        identifier=f"ID-{name}", unit=unit, birth_date=date(1960, 1, 1), family_name=name, given_name="Wren"
    )
    open_session(patient, chair=chair)
    cuff = patient.readings.create(measured_at=minutes_ago(minutes), sbp=sbp, dbp=round(0.56 * sbp))
    if risk is not None:
        forecast(cuff, risk, fall)
    return patient


def forecast(cuff, risk, fall=0.05, at=None):
    cuff.patient.predictions.update(is_current=False)
    basis = {
        "follows_at": cuff.measured_at.isoformat(),
        "follows_sbp": cuff.sbp,
        "is_start": False,
        "low_limit": 90,
    }
    return Prediction.objects.create(
        patient=cuff.patient,
        family="idh-live",
        version=ModelVersion.objects.get(family="idh-live"),
        at=at or cuff.measured_at,
        quantities=[{"name": "next_fall20", "value": fall}, {"name": "next_low", "value": risk}],
        details={"already_low": [], "reasons": {}, "forecast": basis},
    )


def warn(patient):
    """Raise the early warning that the patient's forecast calls for."""
    prediction = patient.predictions.get(is_current=True)
    return patient.alerts.create(
        at=prediction.at,
        raised_at=timezone.now(),
        prediction=prediction,
        threshold=AlertThreshold.objects.get(),
        risk=prediction.values["next_low"]["value"],
    )


def paired_screen(unit, name="Main bay"):
    screen = Client()
    displays.pair(SYSTEM, unit, name, screen.get("/display/").context["code"].replace(" ", ""))
    return screen
