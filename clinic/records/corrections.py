"""Changes a stored record, and keeps what it held before."""

import hashlib
import json
from collections.abc import Mapping
from datetime import UTC, date, datetime
from typing import Any

from django.db.models import Model, TextChoices

from clinic.accounts.actors import Actor, author_of
from clinic.models import Correction, MissedSession, Patient, SessionEvent, Unit, Upload
from clinic.models.clinical import TABLES
from clinic.records import columns
from clinic.refusal import Refusal

# What is charted but never imported: each table's kind, then its key columns and its one other column.
NOTES = {
    SessionEvent: ("events", ("at", "event", "note")),
    MissedSession: ("missed_sessions", ("date", "reason")),
}
KIND_OF = {table: kind for kind, table in TABLES.items()} | {
    table: kind for table, (kind, _) in NOTES.items()
}


def patient_key(record: Model) -> int:
    return record.pk if isinstance(record, Patient) else record.patient_id


def values_of(record: Model) -> dict[str, Any]:
    """A record's values by column, with None for empty text. Only a patient's own include `patient_id`."""
    table = type(record)
    names = NOTES[table][1] if table in NOTES else columns.fields(KIND_OF[table])
    values = {name: getattr(record, name) for name in names}
    if isinstance(record, Patient):
        values |= {"patient_id": record.identifier, "unit": record.unit.name}
    values |= getattr(record, "spectrum", None) or {}
    return {name: None if value == "" else value for name, value in values.items()}


def fingerprint(record: Model) -> str:
    """Changes whenever the record does. An edit carries the fingerprint of what its author saw."""
    return hashlib.sha256(json.dumps(json_values(values_of(record)), sort_keys=True).encode()).hexdigest()[
        :16
    ]


def json_values(values: Mapping[str, Any]) -> dict[str, Any]:
    """The values as JSON holds them, so that they can be kept and compared."""

    def as_json(value: Any) -> Any:
        if isinstance(value, datetime):
            value = value.astimezone(UTC)
        if type(value) is int:
            return float(value)
        return value.isoformat() if isinstance(value, date) else value

    return {
        name: as_json(value.value if isinstance(value, TextChoices) else value)
        for name, value in values.items()
    }


def amend(
    record: Model,
    values: Mapping[str, Any],
    action: str,
    actor: Actor,
    reason: str = "",
    upload: Upload | None = None,
) -> bool:
    """Set the values that differ from the record's, and return whether any did. The caller holds the lock."""
    before = json_values(values_of(record))
    new = {name: value for name, value in json_values(values).items() if value != before.get(name)}
    if not new:
        return False
    for name, value in new.items():
        _assign(record, name, value)
    record.save()
    keep(record, action, {name: before.get(name) for name in new}, new, actor, reason, upload)
    return True


def keep(
    record: Model,
    action: str,
    old: dict[str, Any],
    new: dict[str, Any],
    actor: Actor,
    reason: str = "",
    upload: Upload | None = None,
) -> None:
    table, values = type(record), json_values(values_of(record))
    key = NOTES[table][1][:-1] if table in NOTES else columns.key(KIND_OF[table])[1:]
    Correction.objects.create(
        patient_id=patient_key(record),
        kind=KIND_OF[table],
        record_id=record.pk,
        record_key={name: values[name] for name in key},
        action=action,
        old=old,
        new=new,
        reason=reason,
        author=author_of(actor),
        upload=upload,
    )


def _assign(record: Model, name: str, value: Any) -> None:
    if columns.spectrum([name]):
        spectrum = (record.spectrum or {}) | {name: value}
        record.spectrum = {key: number for key, number in spectrum.items() if number is not None} or None
    elif name == "unit":
        try:
            record.unit = Unit.objects.get(name=value)
        except Unit.DoesNotExist:
            raise Refusal(f"There is no longer a unit called “{value}”.") from None
    else:
        field = record._meta.get_field("identifier" if name == "patient_id" else name)
        setattr(record, field.name, "" if value is None and not field.null else field.to_python(value))
