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
    return ModelVersion.objects.filter(family=FAMILY, status=ModelVersion.Status.APPROVED).first()


def latest_choice(unit: Unit) -> AlertThreshold | None:
    return AlertThreshold.objects.filter(unit=unit).select_related("chosen_by").order_by("pk").last()


def in_force(choice: AlertThreshold | None, version_key: int | None) -> AlertThreshold | None:
    """Another model has other alert rates, so a threshold holds only for the model that it was chosen for."""
    return choice if choice and choice.definition and choice.version_id == version_key else None


def rates(version: ModelVersion) -> dict[str, list[AlertRate]]:
    """By definition, what each threshold on offer meant in held-out sessions."""
    return version.report.alert_rates


@transaction.atomic
def choose(unit: Unit, version: ModelVersion, definition: str, risk: float | None, actor: Actor) -> None:
    """An empty definition turns alerts off."""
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
    """Call it in the transaction that stores these predictions."""
    scored = {prediction.patient_id: prediction for prediction in predictions if prediction.quantities}
    latest = AlertThreshold.objects.values("unit").annotate(latest=Max("pk")).values("latest")
    choices = {choice.unit_id: choice for choice in AlertThreshold.objects.filter(pk__in=latest)}
    if not scored or not choices:
        return
    now = timezone.now()
    recent = Alert.objects.filter(patient__in=scored, at__gte=now - LONGEST_SESSION)
    last_alerts = {alert.patient_id: alert for alert in recent.order_by("at")}
    running = Session.objects.running(now).filter(patient__in=scored)
    sessions = {
        session.patient_id: session for session in running.select_related("patient").order_by("started_at")
    }
    due = []
    for key, session in sessions.items():
        prediction, last = scored[key], last_alerts.get(key)
        threshold = in_force(choices.get(session.patient.unit_id), prediction.version_id)
        if (
            not threshold
            or threshold.definition not in prediction.values
            or prediction.at < session.started_at
        ):
            continue
        if last and last.at < session.started_at:
            last = None
        # An alert that is still waiting for someone says all that another would.
        if last and not last.acknowledged_at:
            continue
        risk = prediction.values[threshold.definition]["value"]
        if is_due(
            risk,
            threshold.risk,
            already_low=threshold.definition in prediction.idh_live_details["already_low"],
            # From the acknowledgement, or one answered late would be followed at once by the next.
            minutes_since_alert=(prediction.at - last.acknowledged_at) / timedelta(minutes=1)
            if last
            else None,
        ):
            due.append(
                Alert(patient_id=key, at=prediction.at, prediction=prediction, threshold=threshold, risk=risk)
            )
    Alert.objects.bulk_create(due)


@transaction.atomic
def acknowledge(alert: Alert, actions: Sequence[str], note: str, actor: User) -> None:
    waiting = Alert.objects.filter(pk=alert.pk, acknowledged_at=None)
    if not waiting.update(acknowledged_at=timezone.now(), acknowledged_by=actor, actions=actions, note=note):
        alert.refresh_from_db()
        raise Refusal(f"{alert.acknowledged_by} has already acknowledged this alert, and their entry stands.")
    audit.record(actor, audit.Action.CHANGE, "Alert acknowledged", [alert.patient_id])
