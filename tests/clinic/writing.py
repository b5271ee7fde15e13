"""Short ways to hand rows to the writer."""

from datetime import UTC, datetime, timedelta

import polars as pl

from clinic import records
from clinic.accounts import access
from clinic.accounts.actors import SYSTEM
from clinic.models import Unit, Upload

START = datetime(2024, 3, 4, 8, tzinfo=UTC)


def at(minutes=0, days=0):
    return START + timedelta(minutes=minutes, days=days)


def check(kind, *rows, actor=SYSTEM):
    frame = pl.DataFrame([{"patient_id": "P1", **row} for row in rows], infer_schema_length=None)
    return records.check(kind, frame, actor, access.units(actor).first())


def upload(kind, *rows, actor=SYSTEM, **options):
    """Store the rows as an upload, and return it."""
    checked, source = check(kind, *rows, actor=actor), Upload.objects.create(unit=Unit.first())
    assert checked.problems.is_empty(), checked.problems.rows()
    records.store(checked, source, **options)
    return source


def statuses(kind, *rows):
    return check(kind, *rows).statuses["status"].to_list()


def add(kind, actor=SYSTEM, **values):
    return records.add(kind, {"patient_id": "P1", **values}, actor, Unit.first()).record
