"""Corrections, put into words."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import Model
from django.utils import formats, timezone

from clinic.models import Correction, Patient, SessionEvent, Unit
from clinic.records import kind_named, kind_of
from clinic.records.corrections import json_values, values_of
from clinic.web.templatetags.ward import day
from predictors.schema.lab_units import LabDisplay
from predictors.schema.variables import VARIABLES

OTHER_LABELS = {"review": "Review", "note": "Note", "at": "Time", "event": "Entry"}
MAX_OF_ONE_RECORD = 50


class ChangedValue(NamedTuple):
    label: str
    old: str
    new: str


class Change(NamedTuple):
    correction: Correction
    # The record's name and key, such as "Session, 4 Mar 2024, 08:00".
    record: str
    values: list[ChangedValue]


def changes_to(patient: Patient, record: Model) -> list[Change]:
    corrections = patient.corrections.filter(kind=kind_of(record).name, record_id=record.pk)
    return described(corrections.select_related("author").order_by("-pk")[:MAX_OF_ONE_RECORD], patient.unit)


def described(corrections: Iterable[Correction], unit: Unit) -> list[Change]:
    return [Change(each, _record(each), _values(each, unit.lab)) for each in corrections]


def values_in_words(record: Model, lab: Callable[[str], LabDisplay]) -> dict[str, str]:
    """A record's values by label, as its history would give them."""
    values = json_values(values_of(record))
    whole = Correction(kind=kind_of(record).name, record_key=values, old=values, new=values)
    return {value.label: value.new for value in _values(whole, lab) if value.new}


def _record(correction: Correction) -> str:
    key = correction.record_key
    parts = [_shown(name, value) for name, value in key.items() if value]
    # The date goes first, whichever way the database has ordered the keys.
    return ", ".join(
        [kind_named(correction.kind).singular, *sorted(parts, key=lambda part: not part[0].isdigit())]
    )


def _values(correction: Correction, lab: Callable[[str], LabDisplay]) -> list[ChangedValue]:
    """A label, the old value and the new, for each value that a clinician would know by name."""
    old, new = correction.old, correction.new
    rows = [
        ChangedValue(label, _shown(name, old[name], old), _shown(name, new.get(name), new))
        for name, label in ({code: one.label for code, one in VARIABLES.items()} | OTHER_LABELS).items()
        if name in old and name != "value" and (new or name not in correction.record_key)
    ]

    if correction.kind == "labs" and old.keys() & {"value", "qualifier", "original_text"}:
        display = lab(correction.record_key["test"])

        def result(values: dict[str, Any]) -> str:
            if values.get("value") is None:
                return values.get("original_text") or values.get("qualifier") or ""
            return (
                f"{display.result(values['value'], values.get('qualifier'))} {display.variable.unit}".strip()
            )

        rows.append(ChangedValue(display.variable.label, result(old), result(new)))
    return rows


def _shown(name: str, value: Any, beside: dict[str, Any] | None = None) -> str:
    if value is None:
        return ""
    if name == "event":
        return SessionEvent(event=value).get_event_display()
    if name in ("review", "note"):
        return str(value)
    variable = VARIABLES["measured_at" if name == "at" else name]
    match variable.type:
        case "number":
            return variable.show(value)
        case "time":
            return formats.date_format(timezone.localtime(datetime.fromisoformat(value)), "DATETIME_FORMAT")
        case "date":
            return day(value, (beside or {}).get(f"{name}_precision", "day"))
        case "flag":
            return "Yes" if value else "No"
        case "choice":
            return variable.choices[value]
        case _:
            return str(value)
