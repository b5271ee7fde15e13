"""Makes the writers of one patient's records take turns."""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from django.db import connection, transaction

from clinic.models import Patient

# SQLite has no queue for its write lock: others retry now and then, and must sometimes find it free.
PAUSE_SHARE = 0.2


def lock(patient_pks: Collection[int]) -> None:
    """Lock the patients until the transaction ends. On SQLite, the transaction has already seen to that."""
    if connection.features.has_select_for_update:
        patients = Patient.objects.filter(pk__in=patient_pks).order_by("pk")
        list(patients.select_for_update(no_key=True).values_list("pk"))


@contextmanager
def one_of_many_transactions() -> Iterator[None]:
    """A transaction in a long run of them, followed by a pause that lets other writers in."""
    with transaction.atomic():
        began = time.monotonic()
        yield

    if connection.vendor == "sqlite" and not connection.in_atomic_block:
        time.sleep(PAUSE_SHARE * (time.monotonic() - began))
