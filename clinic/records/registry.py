"""Finds the kinds of record. Each module in `clinic.records.kinds` offers one, as `KIND`."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from django.db.models import Model

from clinic.records import kinds
from clinic.records.kind import R, RecordKind


@cache
def all_kinds() -> dict[str, RecordKind]:
    """Every kind by its name, with the patients first."""
    modules = [import_module(f"{kinds.__name__}.{module.name}") for module in iter_modules(kinds.__path__)]
    found = sorted((module.KIND for module in modules), key=lambda kind: kind.patient_field != "pk")
    return {kind.name: kind for kind in found}


def kind_named(name: str) -> RecordKind:
    return all_kinds()[name]


def kind_of(record: R) -> RecordKind[R]:
    return _kind_stored_in(type(record))


def _kind_stored_in(table: type[Model]) -> RecordKind:
    return next(kind for kind in all_kinds().values() if kind.table is table)
