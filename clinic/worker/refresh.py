"""Brings one topic up to date for the patients noted as stale."""

from collections.abc import Callable
from functools import partial

from django.db.models import Min, Q, QuerySet
from django.utils import timezone

from clinic.care import fluid_round, review_flags, summaries
from clinic.jobs import queue, staleness, upload_turns
from clinic.modelling.families import HOOKS
from clinic.modelling.families.base import Write
from clinic.modelling.requests import queue_personal_models
from clinic.models import Patient, Stale

# A long backlog goes in batches, which bounds memory and lets other topics take their turn.
BATCH_NOTES = 500

# By topic: given patients of one time zone, each does the slow work and returns the function that stores it.
REFRESHERS: dict[str, Callable[[QuerySet[Patient], str], Write]] = {
    staleness.SUMMARIES: summaries.refresh,
    staleness.PERSONAL_MODELS: lambda patients, zone: partial(queue_personal_models, patients, zone),
    **{family: hooks.refresh for family, hooks in HOOKS.items()},
}


def handle(attempt: queue.Attempt) -> queue.Commit:
    topic = attempt.job.arguments["topic"]
    revision = upload_turns.latest_revision()
    stale = _due_notes(topic)
    patient_pks = set(stale.order_by("pk").values_list("patient", flat=True)[:BATCH_NOTES])
    # Listed before the records are read, so that a note added meanwhile outlives this refresh.
    note_pks = list(stale.filter(patient__in=patient_pks).values_list("pk", flat=True))

    patients = Patient.objects.filter(pk__in=patient_pks)
    time_zones = patients.values_list("unit__time_zone", flat=True).distinct()
    writes = [REFRESHERS[topic](patients.filter(unit__time_zone=zone), zone) for zone in time_zones]
    if staleness.waits_for_uploads(topic):
        upload_turns.require_whole(patients, revision)

    def commit() -> queue.Result:
        for write in writes:
            write()
        if topic in review_flags.TOPICS:
            review_flags.note(patients)
        if topic in fluid_round.TOPICS:
            fluid_round.rank(patients)

        for start in range(0, len(note_pks), BATCH_NOTES):
            Stale.objects.filter(pk__in=note_pks[start : start + BATCH_NOTES]).delete()
        _queue_next(topic)
        return {"patients": len(patient_pks)}

    return commit


def _due_notes(topic: str) -> QuerySet[Stale]:
    return staleness.refreshable(topic).filter(Q(due_at=None) | Q(due_at__lte=timezone.now()))


def _queue_next(topic: str) -> None:
    """Queue another refresh for the notes that are left, timed for the first of them."""
    now = timezone.now()
    if _due_notes(topic).exists():
        staleness.queue_refresh(topic)
    elif due_at := staleness.refreshable(topic).aggregate(first=Min("due_at"))["first"]:
        staleness.queue_refresh(topic, delay=due_at - now)
