"""Notes which computed things new records have outdated, and queues their refresh."""

from collections.abc import Collection, Iterable

from django.db import transaction

from clinic.jobs import queue
from clinic.models import Lane, ModelVersion, Stale
from predictors.catalogue import FAMILIES

REFRESH = "refresh"

# Topics other than the families.
SUMMARIES = "summaries"
PERSONAL_MODELS = "personal-models"


def records_changed(kind: str, patient_keys: Collection[int]) -> None:
    """Call it in the transaction that changes the records."""
    topics = [name for name, entry in FAMILIES.items() if kind in entry.kinds]
    mark([SUMMARIES, *topics, *([PERSONAL_MODELS] if kind == "bcm" else [])], patient_keys)


@transaction.atomic
def mark(topics: Iterable[str], patient_keys: Collection[int]) -> None:
    if not patient_keys:
        return
    approved = set(ModelVersion.objects.filter(status="approved").values_list("family", flat=True).distinct())
    idle = {name for name, entry in FAMILIES.items() if name not in approved and not entry.works_untrained}
    for topic in sorted(set(topics) - idle):
        Stale.objects.bulk_create(Stale(patient_id=key, topic=topic) for key in patient_keys)
        queue_refresh(topic)


def queue_refresh(topic: str) -> None:
    lane = Lane.LIVE if topic == "idh-live" else Lane.PREDICTION
    queue.enqueue(REFRESH, lane, f"Refresh {topic}", {"topic": topic})
