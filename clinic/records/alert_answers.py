"""What staff did about an alert: the first answer, a later one for the chart, and amendments."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db import transaction
from django.utils import timezone

from clinic.accounts import audit
from clinic.jobs import staleness
from clinic.models import Alert, Correction, SessionEvent, User
from clinic.models.alerts import actions_in_words
from clinic.records.charting import note_event
from clinic.records.corrections import keep
from clinic.records.session_contents import alert_in_words
from clinic.records.single import Invalid, checked_reason, locked
from clinic.refusal import Refusal

MIN_FLUID_ML, MAX_FLUID_ML = 5, 3000


@dataclass(frozen=True)
class Answer:
    # Values of `Alert.Action`.
    actions: Sequence[str]
    fluid_ml: float | None = None
    note: str = ""

    def checked_fields(self) -> dict[str, object]:
        """Its values by the field of `Alert`. One that contradicts itself is refused."""
        if problems := self._problems():
            raise Invalid(*problems)
        return {"actions": list(self.actions), "fluid_ml": self.fluid_ml, "note": self.note}

    def _problems(self) -> list[tuple[str, str]]:
        actions, volume = set(self.actions), self.fluid_ml
        if not actions:
            return [("actions", "Tick what was done, or “No action needed”.")]
        # Checking a patient is how one finds that nothing is needed.
        if Alert.Action.NONE in actions and actions - {Alert.Action.NONE, Alert.Action.CHECKED}:
            return [("actions", "“No action needed” cannot go with an action. Untick one or the other.")]

        problems = []
        if Alert.Action.FLUID not in actions:
            if volume is not None:
                problems.append(("fluid_ml", "Tick “Gave fluid”, or leave the volume empty."))
        elif volume is None or not MIN_FLUID_ML <= volume <= MAX_FLUID_ML:
            problems.append(("fluid_ml", f"Give the volume in mL, from {MIN_FLUID_ML} to {MAX_FLUID_ML:,}."))

        if Alert.Action.OTHER in actions and not self.note:
            problems.append(("note", "Say what was done."))
        return problems


@transaction.atomic
def acknowledge_alert(alert: Alert, answer: Answer, actor: User) -> None:
    """Record what was done. It answers the patient's earlier waiting alerts too, and none that came later."""
    alert = _locked(alert, actor)
    if alert.acknowledged_at:
        raise Refusal(f"{alert.acknowledged_by} has already acknowledged this alert, and their entry stands.")

    now, theirs = timezone.now(), alert.patient.alerts
    earlier = list(theirs.waiting(now).filter(at__lte=alert.at).values_list("pk", flat=True))
    theirs.filter(pk=alert.pk).update(**answer.checked_fields())
    theirs.filter(pk__in=[alert.pk, *earlier]).update(acknowledged_at=now, acknowledged_by=actor)
    audit.record(actor, audit.Action.CHANGE, "Alert acknowledged", [alert.patient_id])
    staleness.mark([staleness.SUMMARIES], [alert.patient_id])


@transaction.atomic
def chart_further_answer(alert: Alert, answer: Answer, actor: User) -> SessionEvent:
    """Chart, as a note in the session, what someone did about an alert that is already acknowledged."""
    alert = _locked(alert, actor)
    answer.checked_fields()
    session = alert.session()
    if session is None:
        raise Refusal(
            "No session covers this alert, so there is no chart to add to. Amend the entry instead."
        )

    done = "; ".join(actions_in_words(list(answer.actions), answer.fluid_ml))
    note = f"For the alert of {alert.at.astimezone(alert.patient.unit.zone):%H:%M}: {done}. {answer.note}"

    # A second click charts nothing more.
    charted = session.events.filter(event="note", note=note.strip(), author=actor).first()
    at = min(max(timezone.now(), session.started_at), session.span.covered_until)
    return charted or note_event(session, at, "note", note.strip(), actor)


@transaction.atomic
def amend_answer(alert: Alert, answer: Answer, actor: User, reason: str) -> None:
    """Put right what an acknowledged alert says was done. The patient's history keeps what it said before."""
    alert = _locked(alert, actor)
    if alert.acknowledged_at is None:
        raise Refusal("This alert has not been acknowledged, so there is nothing to amend.")

    zone = alert.patient.unit.zone
    before = alert_in_words(alert, zone)
    Alert.objects.filter(pk=alert.pk).update(**answer.checked_fields())
    alert.refresh_from_db()
    after = alert_in_words(alert, zone)
    if after == before:
        return

    reason = checked_reason(reason, needed=True)
    subject = alert.session() or alert.patient
    keep(subject, Correction.Action.CORRECTED, {"alert": before}, {"alert": after}, actor, reason)
    audit.record(actor, audit.Action.CHANGE, "Alert amended", [alert.patient_id])
    staleness.mark([staleness.SUMMARIES], [alert.patient_id])


def _locked(alert: Alert, actor: User) -> Alert:
    """The alert as it is now, under its patient's lock."""
    _, patient = locked(alert.patient, actor)
    current = patient.alerts.filter(pk=alert.pk).first()
    if current is None:
        raise Refusal("This alert has been removed with its session.")
    return current
