"""Brings one topic up to date for the patients noted as stale."""

from collections.abc import Callable
from functools import partial
from typing import Any

from django.db.models import QuerySet

from clinic.care import fluid_round, summaries
from clinic.jobs import queue, staleness
from clinic.modelling import live, predicting, survival
from clinic.modelling.requests import queue_personal_models
from clinic.models import Patient, Stale

# A long backlog goes in batches, which bounds memory and lets other topics take their turn.
BATCH_NOTES = 500


def handle(attempt: queue.Attempt) -> queue.Commit:
    topic = attempt.job.arguments["topic"]
    stale = Stale.objects.filter(topic=topic)
    keys = set(stale.order_by("pk").values_list("patient", flat=True)[:BATCH_NOTES])
    notes = list(stale.filter(patient__in=keys).values_list("pk", flat=True))
    patients = Patient.objects.filter(pk__in=keys)
    writes = [
        _compute(topic, patients.filter(unit__time_zone=zone), zone)
        for zone in patients.values_list("unit__time_zone", flat=True).distinct()
    ]

    def commit() -> dict[str, Any]:
        for write in writes:
            write()
        if topic in fluid_round.TOPICS:
            fluid_round.rank(patients)
        for start in range(0, len(notes), BATCH_NOTES):
            Stale.objects.filter(pk__in=notes[start : start + BATCH_NOTES]).delete()
        if stale.exists():
            staleness.queue_refresh(topic)
        return {"patients": len(keys)}

    return commit


def _compute(topic: str, patients: QuerySet[Patient], time_zone: str) -> Callable[[], None]:
    if topic == staleness.SUMMARIES:
        return summaries.refresh(patients, time_zone)
    if topic == staleness.PERSONAL_MODELS:
        return partial(queue_personal_models, patients, time_zone)
    if topic == live.FAMILY:
        return live.refresh(patients, time_zone)
    if topic == survival.FAMILY:
        return survival.refresh(patients, time_zone)
    return predicting.refresh(topic, patients, time_zone)
