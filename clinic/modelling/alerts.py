"""Choosing a threshold, raising alerts by it, and acknowledging them."""

from collections.abc import Iterable, Sequence
from datetime import timedelta

from django.db import transaction
from django.db.models import Max
from django.utils import timezone

from clinic.accounts import audit
from clinic.accounts.actors import Actor, author_of
from clinic.models import Alert, AlertThreshold, ModelVersion, Prediction, Session, Unit, User
from clinic.refusal import Refusal
from predictors.dialysis.session_span import LONGEST_SESSION
from predictors.hypotension.live_rules import is_due
from predictors.reporting.details import AlertRate

FAMILY = "idh-live"


def serving() -> ModelVersion | None:
    """The approved model for hypotension during a session."""
    return ModelVersion.objects.approved().filter(family=FAMILY).first()


def latest_choice(unit: Unit) -> AlertThreshold | None:
    return AlertThreshold.objects.filter(unit=unit).select_related("chosen_by").order_by("pk").last()


def in_force(choice: AlertThreshold | None, version_id: int | None) -> AlertThreshold | None:
    """The choice, if it turns alerts on for this model. Another model has other alert rates."""
    if choice and choice.definition and choice.version_id == version_id:
        return choice
    return None


def rates(version: ModelVersion) -> dict[str, list[AlertRate]]:
    """By definition, what each threshold on offer meant in held-out sessions."""
    return version.report.alert_rates


@transaction.atomic
def choose(unit: Unit, version: ModelVersion, definition: str, risk: float | None, actor: Actor) -> None:
    """Set the unit's alert threshold. An empty definition turns alerts off."""
    if version != serving():
        raise Refusal("The approved model has changed. Look at its alert rates, and choose again.")
    if definition and risk not in [rate["threshold"] for rate in rates(version).get(definition, [])]:
        raise Refusal("Choose one of the thresholds whose alert rates are shown.")

    AlertThreshold.objects.create(
        unit=unit, version=version, definition=definition, risk=risk, chosen_by=author_of(actor)
    )
    setting = f"{definition} at {risk:.0%}" if definition else "off"
    audit.record(actor, audit.Action.CHANGE, f"Alerts in {unit}, model {version.pk}: {setting}")


def raise_due(predictions: Iterable[Prediction]) -> None:
    """Raise the alerts that these predictions call for. Call it in the transaction that stores them."""
    scored = {prediction.patient_id: prediction for prediction in predictions if prediction.quantities}
    latest = AlertThreshold.objects.values("unit").annotate(latest=Max("pk")).values("latest")
    choices = {choice.unit_id: choice for choice in AlertThreshold.objects.filter(pk__in=latest)}
    if not scored or not choices:
        return

    now = timezone.now()
    recent = Alert.objects.filter(patient__in=scored, at__gte=now - LONGEST_SESSION)
    last_alerts = {alert.patient_id: alert for alert in recent.order_by("at")}

    due = []
    for session in Session.objects.running(now).filter(patient__in=scored).select_related("patient"):
        prediction = scored[session.patient_id]
        threshold = in_force(choices.get(session.patient.unit_id), prediction.version_id)
        if threshold is None or prediction.at < session.started_at:
            continue

        last_alert = last_alerts.get(session.patient_id)
        if last_alert and last_alert.at < session.started_at:
            last_alert = None
        if alert := _alert_for(prediction, threshold, last_alert):
            due.append(alert)

    Alert.objects.bulk_create(due)


def _alert_for(prediction: Prediction, threshold: AlertThreshold, last_alert: Alert | None) -> Alert | None:
    """The alert that a prediction calls for, given the last one of its session."""
    if threshold.risk is None or threshold.definition not in prediction.values:
        return None

    minutes_since_alert = None
    if last_alert:
        # An alert that is still waiting for someone says all that another would.
        if last_alert.acknowledged_at is None:
            return None
        # From the acknowledgement, or one answered late would be followed at once by the next.
        minutes_since_alert = (prediction.at - last_alert.acknowledged_at) / timedelta(minutes=1)

    risk = prediction.values[threshold.definition]["value"]
    already_low = threshold.definition in prediction.idh_live_details["already_low"]
    if not is_due(risk, threshold.risk, already_low=already_low, minutes_since_alert=minutes_since_alert):
        return None
    return Alert(
        patient_id=prediction.patient_id,
        at=prediction.at,
        prediction=prediction,
        threshold=threshold,
        risk=risk,
    )


@transaction.atomic
def acknowledge(alert: Alert, actions: Sequence[str], note: str, actor: User) -> None:
    """Record what was done about an alert. The first person to answer it has the last word."""
    waiting = Alert.objects.filter(pk=alert.pk, acknowledged_at=None)
    if not waiting.update(acknowledged_at=timezone.now(), acknowledged_by=actor, actions=actions, note=note):
        if not Alert.objects.filter(pk=alert.pk).exists():
            raise Refusal("This alert has been removed with its session.")
        alert.refresh_from_db()
        raise Refusal(f"{alert.acknowledged_by} has already acknowledged this alert, and their entry stands.")
    audit.record(actor, audit.Action.CHANGE, "Alert acknowledged", [alert.patient_id])
