"""Stores readings as machines send them, which is too often for all that follows another write."""

from datetime import timedelta

import polars as pl
from django.db import transaction
from django.utils import timezone

from clinic.accounts import audit
from clinic.accounts.actors import Actor, author_of
from clinic.jobs import staleness
from clinic.models import AuditedPatient, Unit
from clinic.records import lows
from clinic.records.batches import Checked, check
from clinic.records.storing import chunks, write

FEED_SUBJECT = "Live readings"
FEED_AUDITED_EVERY = timedelta(hours=1)


def feed(readings: pl.DataFrame, actor: Actor, unit: Unit) -> Checked:
    """Store the good rows of a machine's feed. Repeats are harmless, and nothing is replaced.

    A low raises its alert at once. Only the live model is marked as stale. The others catch up when the session closes.
    """
    checked = check("readings", readings, actor, unit)
    for chunk in chunks(checked.pending.filter(pl.col("status") != "conflicting")):
        with transaction.atomic():
            patients, _ = write(checked, chunk)
            if chunk["sbp"].is_not_null().any():
                lows.raise_alerts(patients)
            staleness.mark(staleness.LIVE_FAMILIES, patients)
            _audit_feed(actor, patients)
    return checked


def _audit_feed(actor: Actor, patients: list[int]) -> None:
    """Audit each patient once an hour. An entry a minute would bury the log, and each reading names its author."""
    recent = AuditedPatient.objects.filter(
        entry__at__gte=timezone.now() - FEED_AUDITED_EVERY,
        entry__subject=FEED_SUBJECT,
        entry__user=author_of(actor),
    )
    if unnoted := set(patients) - set(recent.values_list("patient", flat=True)):
        audit.record(actor, audit.Action.CHANGE, FEED_SUBJECT, unnoted)
