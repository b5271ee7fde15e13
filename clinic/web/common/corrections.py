"""Corrections, put into words."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import NamedTuple, TypeAlias

from django.db.models import Model
from django.utils import formats, timezone

from clinic import records
from clinic.models import Correction, Patient, Unit
from clinic.records.corrections import json_values
from clinic.web.templatetags.ward import day
from predictors.schema.lab_units import LabDisplay
from predictors.schema.variables import VARIABLES, Variable

# A record's values by column, as a correction's JSON holds them.
Values: TypeAlias = Mapping[str, str | float | bool | None]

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
    corrections = patient.corrections.filter(kind=records.kind_of(record).name, record_id=record.pk)
    return described(corrections.select_related("author").order_by("-pk")[:MAX_OF_ONE_RECORD], patient.unit)


def described(corrections: Iterable[Correction], unit: Unit) -> list[Change]:
    return [Change(each, _record(each), _values(each, unit.lab)) for each in corrections]


def values_in_words(record: Model, lab: Callable[[str], LabDisplay]) -> dict[str, str]:
    """A record's values by label, as its history would give them."""
    values = json_values(records.values_of(record))
    whole = Correction(kind=records.kind_of(record).name, record_key=values, old=values, new=values)
    return {value.label: value.new for value in _values(whole, lab) if value.new}


def _variables(correction: Correction) -> dict[str, Variable]:
    kind = records.kind_named(correction.kind)
    own = (*kind.schema.variables, *kind.history_variables)
    return {**VARIABLES, **{variable.code: variable for variable in own}}


def _record(correction: Correction) -> str:
    key, variables = correction.record_key, _variables(correction)
    parts = [_in_words(variables[name], key) for name in key if key[name]]

    # The date goes first, whichever way the database has ordered the keys.
    parts.sort(key=lambda part: not part[0].isdigit())
    return ", ".join([records.kind_named(correction.kind).singular, *parts])


def _values(correction: Correction, lab: Callable[[str], LabDisplay]) -> list[ChangedValue]:
    """Each changed value that a clinician would know by name."""
    kind, old, new = records.kind_named(correction.kind), correction.old, correction.new
    rows = [
        ChangedValue(variable.label, _in_words(variable, old), _in_words(variable, new))
        for name, variable in _variables(correction).items()
        if name in old and name not in kind.joint_columns and (new or name not in correction.record_key)
    ]

    if old.keys() & kind.joint_columns:
        before, after = (kind.joint_values(correction.record_key, values, lab) for values in (old, new))
        rows += [ChangedValue(label, before[label], after[label]) for label in before]
    return rows


def _in_words(variable: Variable, values: Values) -> str:
    value = values.get(variable.code)
    if value is None:
        return ""

    match variable.type:
        case "number":
            return variable.show(float(value))
        case "time":
            local = timezone.localtime(datetime.fromisoformat(str(value)))
            return formats.date_format(local, "DATETIME_FORMAT")
        case "date":
            return day(str(value), str(values.get(f"{variable.code}_precision", "day")))
        case "flag":
            return "Yes" if value else "No"
        case "choice":
            return variable.choices[str(value)]
        case _:
            return str(value)
