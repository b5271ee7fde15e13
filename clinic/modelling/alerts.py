"""Early warnings: a unit's preset, and the alerts that predictions raise by it.

A measured low needs no model, and is raised by `clinic.records.lows`.
"""

from collections.abc import Iterable
from datetime import timedelta

from django.db import transaction
from django.db.models import Max, QuerySet
from django.utils import timezone

from clinic.accounts import audit
from clinic.accounts.actors import Actor, author_of
from clinic.models import Alert, AlertThreshold, ModelVersion, Prediction, Session, Unit
from clinic.refusal import Refusal
from predictors.hypotension.definitions import NEXT_LOW
from predictors.hypotension.live_rules import Answered, is_due
from predictors.reporting.details import AlertRate

FAMILY = "idh-live"
MINUTE = timedelta(minutes=1)
Preset = AlertThreshold.Preset


def serving() -> ModelVersion | None:
    """The approved model for hypotension during a session."""
    return ModelVersion.objects.approved().filter(family=FAMILY).first()


def latest_choice(unit: Unit) -> AlertThreshold | None:
    return AlertThreshold.objects.filter(unit=unit).select_related("chosen_by").order_by("pk").last()


def in_force(choice: AlertThreshold | None, version_id: int | None) -> AlertThreshold | None:
    """The choice, if it turns early warnings on for this model."""
    if choice and choice.definition and choice.version_id == version_id:
        return choice
    return None


def presets(version: ModelVersion) -> dict[str, AlertRate]:
    """By preset, what it meant in held-out sessions. Empty for a model that makes no forecast."""
    return dict(zip(Preset.values, version.report.alert_rates.get(NEXT_LOW, []), strict=False))


def notice(choice: AlertThreshold | None, version: ModelVersion | None) -> str:
    """What has become of a unit's choice, where that is not what its nephrologist chose."""
    if choice is None or not choice.definition:
        return ""
    if not in_force(choice, version.pk if version else None):
        return (
            "Early warnings have stopped, because the model that gave them is no longer in use. They resume "
            "when one that forecasts the next reading is approved. A measured low still raises an alert."
        )
    if not choice.is_confirmed:
        return (
            f"Early warnings now follow the preset “{choice.get_preset_display()}”, the nearest to this "
            "unit’s earlier threshold. A nephrologist should confirm it."
        )
    return ""


@transaction.atomic
def choose(unit: Unit, version: ModelVersion, preset: str, actor: Actor) -> None:
    """Set the unit's preset. An empty one turns early warnings off."""
    if version != serving():
        raise Refusal("The approved model has changed. Look at its figures, and choose again.")
    if preset and preset not in presets(version):
        raise Refusal("Choose one of the presets whose figures are shown.")

    _add_choice(AlertThreshold(unit=unit, preset=preset, chosen_by=author_of(actor)), version, actor)


def carry_over(version: ModelVersion, actor: Actor) -> None:
    """Give each unit's preset the risk that it means for a newly approved model."""
    offered = presets(version)
    for choice in _latest_choices().exclude(definition="").exclude(version=version):
        preset = choice.preset or _nearest_preset(choice, offered)
        if preset in offered:
            carried = AlertThreshold(
                unit=choice.unit,
                preset=preset,
                is_confirmed=choice.is_confirmed and bool(choice.preset),
                chosen_at=choice.chosen_at,
                chosen_by=choice.chosen_by,
            )
            _add_choice(carried, version, actor)


def _nearest_preset(choice: AlertThreshold, offered: dict[str, AlertRate]) -> str:
    """For a threshold that was chosen from a table of risks, the preset that alerts about as often."""
    table = choice.version.report.alert_rates.get(choice.definition, [])
    chosen = next((rate["alerts_per_session"] for rate in table if rate["threshold"] == choice.risk), 0)
    return min(offered, key=lambda name: abs(offered[name]["alerts_per_session"] - chosen), default="")


def _add_choice(choice: AlertThreshold, version: ModelVersion, actor: Actor) -> None:
    choice.version = version
    if choice.preset:
        choice.definition, choice.risk = NEXT_LOW, presets(version)[choice.preset]["threshold"]
    choice.save()

    setting = f"{choice.preset}, at a risk of {choice.risk:.1%}" if choice.preset else "off"
    audit.record(actor, audit.Action.CHANGE, f"Alerts in {choice.unit}, model {version.pk}: {setting}")


def _latest_choices() -> QuerySet[AlertThreshold]:
    latest = AlertThreshold.objects.values("unit").annotate(latest=Max("pk")).values("latest")
    return AlertThreshold.objects.filter(pk__in=latest)


def raise_due(predictions: Iterable[Prediction]) -> None:
    """Raise the alerts that these predictions call for. Call it in the transaction that stores them."""
    choices = {choice.unit_id: choice for choice in _latest_choices()}
    # Most predictions reach no unit's threshold, and cost no more than this.
    raised = {
        prediction.patient_id: prediction
        for prediction in predictions
        for definition, quantity in prediction.values.items()
        if any(choice.is_reached(definition, quantity["value"]) for choice in choices.values())
    }
    if not raised:
        return

    now = timezone.now()
    theirs = Alert.objects.filter(patient__in=raised)
    last_alerts = {alert.patient_id: alert for alert in theirs.watched(now).order_by("at")}
    low_now = set(theirs.awaiting_recheck(now).values_list("patient", flat=True))

    due = []
    for session in Session.objects.running(now).filter(patient__in=raised).select_related("patient"):
        prediction = raised[session.patient_id]
        threshold = in_force(choices.get(session.patient.unit_id), prediction.version_id)
        if threshold is None or prediction.at < session.started_at or session.patient_id in low_now:
            continue
        if alert := _alert_for(prediction, threshold, last_alerts.get(session.patient_id)):
            due.append(alert)

    # A corrected pressure has its moment scored again, which must not raise that moment's alert twice.
    Alert.objects.bulk_create(due, ignore_conflicts=True)


def _alert_for(prediction: Prediction, threshold: AlertThreshold, last_alert: Alert | None) -> Alert | None:
    """The alert that a prediction calls for, given the last one of its session."""
    if threshold.risk is None or threshold.definition not in prediction.values:
        return None

    answered = None
    if last_alert:
        # An alert that is still waiting for someone says all that another would.
        if last_alert.acknowledged_at is None:
            return None
        # From the acknowledgement, or one answered late would be followed at once by the next.
        answered = Answered((prediction.at - last_alert.acknowledged_at) / MINUTE, last_alert.risk)

    details = prediction.idh_live_details
    basis = details.get("forecast")
    forecast_age = (prediction.at - basis["follows_at"]) / MINUTE if basis else None

    risk = prediction.values[threshold.definition]["value"]
    already_low = threshold.definition in details["already_low"]
    if not is_due(
        risk, threshold.risk, already_low=already_low, answered=answered, forecast_age=forecast_age
    ):
        return None
    return Alert(
        patient_id=prediction.patient_id,
        at=prediction.at,
        prediction=prediction,
        threshold=threshold,
        risk=risk,
    )
