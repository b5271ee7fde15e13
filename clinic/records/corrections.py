"""Changes or removes a stored record, and keeps what it held before. The caller holds the patient's lock."""

import hashlib
import json
from collections.abc import Collection, Mapping
from copy import copy
from datetime import UTC, date, datetime

from django.db.models import Model, ProtectedError, TextChoices

from clinic.accounts import audit
from clinic.accounts.actors import Actor, author_of
from clinic.jobs import staleness
from clinic.models import Correction, Upload
from clinic.records.kind import Change, R, RecordKind, Value
from clinic.records.registry import kind_of
from clinic.refusal import Refusal


def values_of(record: Model) -> dict[str, Value]:
    """A record's values by column, with None for empty text. Only a patient's own include `patient_id`."""
    values = kind_of(record).values_of(record)
    return {name: None if value == "" else value for name, value in values.items()}


def fingerprint(record: Model) -> str:
    """A short text that changes whenever the record does. An edit carries that of what its author saw."""
    content = json.dumps(json_values(values_of(record)), sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()[:16]


def json_values(values: Mapping[str, Value]) -> dict[str, Value]:
    """The values as JSON holds them, so that they can be kept and compared."""
    return {name: _json_value(value) for name, value in values.items()}


def _json_value(value: Value) -> Value:
    if isinstance(value, TextChoices):
        return str(value)
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat()
    if isinstance(value, date):
        return value.isoformat()
    return float(value) if type(value) is int else value


def amend(
    record: R,
    values: Mapping[str, Value],
    action: str,
    actor: Actor,
    reason: str = "",
    upload: Upload | None = None,
) -> Change[R] | None:
    """Set the values that differ from the record's. None if none does."""
    held = json_values(values_of(record))
    new = {name: value for name, value in json_values(values).items() if value != held.get(name)}
    if not new:
        return None

    kind = kind_of(record)
    change = Change(copy(record), record, actor, reason, upload)
    for name, value in new.items():
        kind.assign(record, name, value)
    record.save()

    keep(record, action, {name: held.get(name) for name in new}, new, actor, reason, upload)
    kind.after_change(change)
    return change


def delete(record: R, actor: Actor, reason: str) -> Change[R]:
    """Take a record out of its table. The patient's history keeps its values."""
    kind = kind_of(record)
    change = Change(copy(record), None, actor, reason)
    kind.before_removal(change)

    held = {name: value for name, value in json_values(values_of(record)).items() if value is not None}
    keep(record, Correction.Action.REMOVED, held, {}, actor, reason)
    try:
        record.delete()
    except ProtectedError:
        raise Refusal("Other entries belong to this record. Remove them first.") from None
    kind.after_change(change)
    return change


def keep(
    record: Model,
    action: str,
    old: Mapping[str, Value],
    new: Mapping[str, Value],
    actor: Actor,
    reason: str = "",
    upload: Upload | None = None,
) -> None:
    """Add a change to the patient's history."""
    kind, values = kind_of(record), json_values(values_of(record))
    Correction.objects.create(
        patient_id=kind.patient_pk(record),
        kind=kind.name,
        record_id=record.pk,
        record_key={name: values[name] for name in kind.key_fields},
        action=action,
        old=old,
        new=new,
        reason=reason,
        author=author_of(actor),
        upload=upload,
    )


def finish_write(kind: RecordKind, patient_pks: Collection[int], actor: Actor, how: str) -> None:
    """End a write, in its transaction: update what is derived, outdate predictions, and audit it."""
    kind.after_write(patient_pks, actor)
    staleness.records_changed(kind.name, patient_pks)
    audit.record(actor, audit.Action.CHANGE, f"{kind.label}: {how}", patient_pks)
