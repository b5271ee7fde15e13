"""Records a talk about prognosis.

It is no `RecordKind`, since those reach uploads, the patient's history and the API, which staff read.
"""

from datetime import date

from django.db import transaction
from django.utils import timezone

from clinic.accounts import access, audit
from clinic.models import Conversation, Patient, Prediction, User
from clinic.records.single import Invalid, locked
from clinic.refusal import Refusal


@transaction.atomic
def record_conversation(
    patient: Patient, held_on: date, present: str, agreed: str, prediction: Prediction | None, actor: User
) -> Conversation:
    patient = _locked(patient, actor)
    if held_on > patient.unit.today():
        raise Invalid(("held_on", "This date is in the future. Record a conversation once it has been held."))
    if held_on < patient.birth_date:
        raise Invalid(("held_on", "This is before the patient was born."))

    # A second click records nothing more.
    conversation, is_new = patient.conversations.get_or_create(
        held_on=held_on,
        present=present,
        agreed=agreed,
        author=actor,
        struck_out_at=None,
        defaults={"prediction": prediction},
    )
    if is_new:
        audit.record(actor, audit.Action.CHANGE, "Prognosis: conversation recorded", [patient])
    return conversation


@transaction.atomic
def strike_out(conversation: Conversation, actor: User) -> None:
    """Mark an entry as made in error. Whoever did so first stays on record."""
    patient = _locked(conversation.patient, actor)

    standing = patient.conversations.filter(pk=conversation.pk, struck_out_at=None)
    if standing.update(struck_out_at=timezone.now(), struck_out_by=actor):
        audit.record(actor, audit.Action.CHANGE, "Prognosis: conversation struck out", [patient])


def _locked(patient: Patient, actor: User) -> Patient:
    if not access.has_role(actor, access.NEPHROLOGISTS):
        raise Refusal("Only a nephrologist records a conversation about prognosis.")

    _, current = locked(patient, actor)
    return current
