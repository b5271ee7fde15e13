"""One record at a time, by the same rules as a batch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Generic

import polars as pl
from django.db import IntegrityError, transaction
from django.db.models import Model, QuerySet

from clinic.accounts import access
from clinic.accounts.actors import Actor
from clinic.models import Correction, Patient, Unit
from clinic.models.merges import known_as
from clinic.records import identity
from clinic.records.batches import check
from clinic.records.corrections import amend, delete, fingerprint, finish_write, json_values, values_of
from clinic.records.kind import Change, R, RecordKind, Value
from clinic.records.locking import lock
from clinic.records.registry import kind_named, kind_of
from clinic.records.rules import remarks
from clinic.records.storing import write
from clinic.refusal import Refusal
from predictors.schema.variables import VARIABLES

MAX_REASON_LENGTH = VARIABLES["reason"].max_length


class Invalid(Refusal):
    def __init__(self, *problems: tuple[str, str]) -> None:
        """Each problem is a column and a message."""
        super().__init__(" ".join(message for _, message in problems))
        self.problems = list(problems)


class Conflict(Invalid):
    """The record is already stored, with other values."""

    def __init__(self, record: Model, *problems: tuple[str, str]) -> None:
        super().__init__(*problems)
        self.record = record


class StaleEdit(Refusal):
    """The record is no longer as the actor saw it."""


@dataclass(frozen=True)
class Saved(Generic[R]):
    record: R
    warnings: list[str]
    # "new", "filled", "corrected", "unchanged" or "removed".
    status: str
    # What a person should confirm first. A form asks, and rolls the change back until they have.
    questions: list[str] = field(default_factory=list)

    @property
    def warnings_and_questions(self) -> list[str]:
        """What a program is told, since it has nobody to ask."""
        return self.warnings + self.questions


@transaction.atomic
def add(kind_name: str, values: Mapping[str, Value], actor: Actor, unit: Unit, **extra: object) -> Saved:
    """Store a record, or fill its empty cells. `extra` sets a new record's fields that no file has."""
    kind = kind_named(kind_name)
    row = kind.shaped(one_row(values), unit.time_zone)
    lock(identity.with_patients(row, actor)["patient"].drop_nulls().to_list())

    checked = check(kind_name, row, actor, unit, typed=True)
    _refuse(checked.problems)
    status = checked.statuses["status"].item()
    if status == "skipped":
        raise Invalid((kind.cells()[0].name, kind.empty_message))

    stored = _same_key(kind, row.row(0, named=True))
    if status == "conflicting":
        message = pl.format("This is already on record, as {}.", "stored")
        raise Conflict(stored.get(), *checked.conflicts.select("column", message).iter_rows())

    cautions, questions = _messages(checked.cautions), _messages(checked.questions)
    if status != "unchanged":
        patients, _ = write(checked, checked.pending)
        if status == "new":
            stored.update(**extra)
            kind.after_change(Change(None, stored.get(), actor, cautions=cautions, questions=questions))
        finish_write(kind, patients, actor, "added")
    return Saved(stored.get(), cautions, status, questions)


@transaction.atomic
def correct(
    record: R, changes: Mapping[str, Value], actor: Actor, reason: str = "", seen: str | None = None
) -> Saved[R]:
    """Set any of a record's values; None empties one. Overwriting a value needs a reason."""
    kind = kind_of(record)
    record, patient = locked(record, actor, seen)
    unit, before = patient.unit, values_of(record)

    row, cautions = _as_row(record, before | _whole_cells(kind, changes), patient, actor)
    rules = [
        *kind.cell_rules(row.columns, unit),
        *kind.record_rules(unit),
        *kind.correction_rules(row, actor),
    ]
    _refuse(remarks(row, rules))
    _refuse(kind.clashes(row, unit))

    questions = _messages(kind.questions(row, unit))
    if questions:
        # What the stored values already gave rise to was settled when they were entered.
        stored_row, _ = _as_row(record, before, patient, actor)
        settled = _messages(kind.questions(stored_row, unit))
        questions = [question for question in questions if question not in settled]

    after = {name: row[name].item() for name in [*before, *kind.extra_columns(row.columns)]}
    old, new = json_values(before), json_values(after)
    overwrites = any(value not in (None, new[name]) for name, value in old.items())
    action = Correction.Action.CORRECTED if overwrites else Correction.Action.COMPLETED
    try:
        with transaction.atomic():
            change = amend(record, after, action, actor, checked_reason(reason, needed=overwrites))
    except IntegrityError:
        taken = "Another record of this patient has this date or time."
        raise Invalid((kind.schema.dated_by or "patient_id", taken)) from None
    if change is None:
        return Saved(record, _messages(cautions), "unchanged")

    finish_write(kind, [patient.pk], actor, action)
    record.refresh_from_db()
    status = "corrected" if overwrites else "filled"
    return Saved(record, _messages(cautions) + change.cautions, status, questions + change.questions)


@transaction.atomic
def remove(record: R, actor: Actor, reason: str, seen: str | None = None) -> Saved[R]:
    """Take out a record that was entered in error, with what belongs to it. The patient's history keeps it all."""
    record, patient = locked(record, actor, seen)
    change = delete(record, actor, checked_reason(reason, needed=True))
    finish_write(kind_of(record), [patient.pk], actor, "removed")
    return Saved(record, change.cautions, "removed", change.questions)


def locked(record: R, actor: Actor, seen: str | None = None) -> tuple[R, Patient]:
    """The record as it is now, and its patient. Nobody else can change either until the transaction ends."""
    kind = kind_of(record)
    patient_pk = kind.patient_pk(record)
    lock([patient_pk])

    patient = access.patients(actor).select_related("unit").filter(pk=patient_pk).first()
    current = kind.records.filter(pk=record.pk).first()
    if patient is None or current is None:
        raise StaleEdit("This record is no longer there. Nothing was saved.")

    kind.authorise(actor, patient.unit)
    if seen is not None and seen != fingerprint(current):
        raise StaleEdit("Someone else changed this record while you had it open. Nothing of yours was saved.")
    return current, patient


def _as_row(
    record: Model, values: Mapping[str, Value], patient: Patient, actor: Actor
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A stored record with these values, as a cleaned row with its `pk` and its patient; and any cautions."""
    kind = kind_of(record)
    row = kind.shaped(one_row({"patient_id": patient.identifier, **values}), patient.unit.time_zone)
    row, cautions = kind.clean(row)

    # The patient is found by the ID that they have now, which a correction of the patient may change.
    facts = identity.with_patients(pl.DataFrame({"patient_id": [patient.identifier]}), actor)
    return row.hstack(facts.drop("patient_id")).with_columns(pk=pl.lit(record.pk, pl.Int64)), cautions


def _messages(found: pl.DataFrame) -> list[str]:
    return found["message"].unique(maintain_order=True).to_list()


def one_row(values: Mapping[str, Value]) -> pl.DataFrame:
    cells = {name: [_in_utc(value)] for name, value in values.items()}
    return pl.DataFrame({"patient_id": [None], **cells})


def _in_utc(value: object) -> object:
    """Polars would read a zoned time by its own, older rules."""
    return value.astimezone(UTC) if isinstance(value, datetime) and value.tzinfo else value


def _whole_cells(kind: RecordKind, changes: Mapping[str, Value]) -> dict[str, Value]:
    """A new value does not inherit the old one's precision, qualifier or original text."""
    emptied = [column for cell in kind.cells() if cell.name in changes for column in cell.columns]
    return {**dict.fromkeys(emptied), **changes}


def _same_key(kind: RecordKind[R], row: Mapping[str, Value]) -> QuerySet[R]:
    key = {name: "" if row[name] is None else row[name] for name in kind.key_fields}
    return kind.of_patients(Patient.objects.filter(known_as([str(row["patient_id"])]))).filter(**key)


def _refuse(problems: pl.DataFrame) -> None:
    if problems.height:
        raise Invalid(*problems.select("column", "message").iter_rows())


def checked_reason(reason: str, *, needed: bool) -> str:
    if needed and not reason.strip():
        raise Invalid(("why", "Give a reason for the change."))
    if len(reason) > MAX_REASON_LENGTH:
        raise Invalid(("why", f"The reason is over {MAX_REASON_LENGTH} characters long."))
    return reason.strip()
