"""Whether each family has enough records to train on. Pages ask here, and a worker counts."""

from collections.abc import Iterable
from datetime import datetime

from django.db.models import Max

from clinic.jobs import queue, staleness
from clinic.models import Job, Lane, TrainingReadiness
from predictors.catalogue import FAMILIES
from predictors.reporting.json_values import as_json
from predictors.reporting.readiness import Readiness

COUNT_RECORDS = "count-records"


def known() -> dict[str, TrainingReadiness]:
    """The latest count for each family that has had one."""
    return TrainingReadiness.objects.in_bulk()


def keep_current(families: Iterable[str]) -> None:
    """Queue a count for each family that has had none, or that fell short before the records last changed.

    One that had enough is not counted again, which on years of records would be slow. Should it fall
    short later, the training that refuses says so here.
    """
    counted = known()
    # Every change of records ends in a refresh of the summaries.
    refreshes = Job.objects.filter(kind=staleness.REFRESH, arguments__topic=staleness.SUMMARIES)
    changed_at = refreshes.aggregate(latest=Max("finished_at"))["latest"]

    for family in families:
        last = counted.get(family)
        if last is None or (last.refusal and changed_at and changed_at > last.counted_at):
            title = f"Count the records for {FAMILIES[family].title.lower()}"
            queue.enqueue(COUNT_RECORDS, Lane.TRAINING, title, {"family": family})


def store(family: str, readiness: Readiness, counted_at: datetime) -> None:
    values = {"refusal": readiness.refusal, "counts": as_json(readiness.counts), "counted_at": counted_at}
    TrainingReadiness.objects.update_or_create(family=family, defaults=values)
