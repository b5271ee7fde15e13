"""Compares the rows and files of an earlier release's backup with those of the open installation."""

import json
from collections import Counter
from zipfile import ZipFile

from django.core.files.storage import default_storage

from clinic.backups import archive, tables

# A migration that drops, moves or rewrites something on purpose names it here, with the reason, as
# "table" or "table.column", and has a test of its own for where the values went.
CHANGED_ON_PURPOSE = (
    {
        f"clinic_summary.{column}": "A copy of the dry weights table, which no page read."
        for column in ("dry_weight_on", "dry_weight_kg", "dry_weight_step_kg")
    }
    | dict.fromkeys(
        ["clinic_modelversion.status", "clinic_prediction.is_current"],
        "A model that cannot serve safely is withdrawn: see test_stored_models.",
    )
    | {"clinic_summary.labs": "The worker works it out again, with each result's age and schedule."}
)


def losses(backup):
    """A line for each row, value or file that is missing or different. Additions are no loss."""
    manifest = archive.verify(backup)
    assert manifest.rows > 1_000
    assert manifest.files

    with ZipFile(backup) as zipped:
        for table in manifest.tables:
            if table.name not in CHANGED_ON_PURPOSE:
                yield from _table_losses(table, zipped.read(table.member).splitlines())

        for name in manifest.files:
            with default_storage.open(name) as file:
                if file.read() != zipped.read(archive.file_member(name)):
                    yield f"{name} has changed"


def _table_losses(table, lines):
    kept = [column for column in table.columns if f"{table.name}.{column}" not in CHANGED_ON_PURPOSE]
    # A table with no `id` is keyed by the one row that it points to.
    key = "id" if "id" in kept else next(column for column in kept if column.endswith("_id"))
    today = {row[key]: row for row in _rows(kept, tables.dump(archive.Table(table.name, kept, 0, None)))}

    for old in _rows(table.columns, lines):
        new = today.get(old[key])
        if new is None:
            yield f"{table.name} has lost row {old[key]}"
            continue
        for column in kept:
            if not _survives(old[column], new[column]):
                yield f"{table.name}.{column} of row {old[key]}: {old[column]!r:.200} is now {new[column]!r:.200}"


def _rows(columns, lines):
    return [dict(zip(columns, row, strict=True)) for line in lines for row in json.loads(line)]


def _survives(old, new):
    """Inside stored JSON, a migration may rename a key or add one, and must keep every value."""
    if old == new:
        return True
    is_json = isinstance(old, str) and isinstance(new, str) and old.startswith(("{", "["))
    return is_json and Counter(_values(json.loads(old))) <= Counter(_values(json.loads(new)))


def _values(node):
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _values(child)
    else:
        yield node
