"""One record at a time, by the same rules as a batch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import polars as pl
from django.db import IntegrityError, transaction
from django.db.models import Model, ProtectedError

from clinic.accounts import access, audit
from clinic.accounts.actors import Actor
from clinic.models import BcmMeasurement, Correction, Patient, Unit
from clinic.models.clinical import TABLES
from clinic.records import clashes, columns, identity, rules
from clinic.records.batches import authorise, check, is_empty
from clinic.records.corrections import KIND_OF, amend, fingerprint, json_values, keep, patient_key, values_of
from clinic.records.following import follow, lock
from clinic.records.storing import write
from clinic.refusal import Refusal
from predictors.schema.kinds import KINDS
from predictors.schema.variables import VARIABLES

NO_VALUES = "There is no value to store. A pressure of 0/0 is a failed reading."
LONGEST_REASON = VARIABLES["reason"].max_length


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
class Saved:
    record: Any
    warnings: list[str]
    # "new", "filled", "corrected" or "unchanged".
    status: str
    # What a person should confirm first. A form asks, and rolls the change back until they have.
    questions: list[str] = field(default_factory=list)


@transaction.atomic
def add(kind: str, values: Mapping[str, Any], actor: Actor, unit: Unit, **extra: Any) -> Saved:
    """Store a record, or fill its empty cells. `extra` sets a new record's fields that no file has."""
    row = columns.shaped(kind, _row(values), unit.time_zone)
    lock(identity.with_patients(row, actor)["patient"].drop_nulls().to_list())
    checked = check(kind, row, actor, unit)
    _refuse(checked.problems)
    status = checked.statuses["status"].item()
    if status == "skipped":
        raise Invalid(("sbp", NO_VALUES))
    if status in ("new", "filled"):
        patients, _ = write(checked, checked.pending)
        changed(kind, patients, actor, "added")
    stored = _same_key(kind, row.row(0, named=True))
    if status == "conflicting":
        problems = checked.conflicts.select(
            "column", pl.format("This is already on record, as {}.", "stored")
        )
        raise Conflict(stored.get(), *problems.iter_rows())
    if extra and status == "new":
        stored.update(**extra)
    return Saved(stored.get(), checked.warnings["message"].to_list(), status)


@transaction.atomic
def correct(
    record: Model, changes: Mapping[str, Any], actor: Actor, reason: str = "", seen: str | None = None
) -> Saved:
    """Set any of a record's values; None empties one. Overwriting a value needs a reason."""
    kind = KIND_OF[type(record)]
    record, patient = locked(record, actor, seen)
    before = values_of(record)
    values = before | _whole_cells(kind, changes)
    # The patient is found by the ID that they have now, which a correction of the patient may change.
    row = columns.shaped(kind, _row(values | {"patient_id": patient.identifier}), patient.unit.time_zone)
    row, cuff_warnings = rules.without_failed_cuffs(identity.with_patients(row, actor))
    row = row.with_columns(pk=pl.lit(record.pk, pl.Int64))
    on_row = [*rules.on_cells(kind, row.columns, patient.unit), *rules.on_records(kind, patient.unit)]
    if kind == "patients":
        row = row.with_columns(columns.shaped(kind, _row(values), patient.unit.time_zone)["patient_id"])
        on_row += [identity.on_unit(actor), rules.Rule("unit", pl.col("unit").is_null(), "Unit is required.")]
    _refuse(rules.findings(row, [*on_row, rules.Rule("sbp", is_empty(kind), NO_VALUES)]))
    _refuse(clashes.with_other_records(kind, row, patient.unit))

    after = {name: row[name].item() for name in [*before, *columns.spectrum(row.columns)]}
    overwrites = any(
        value not in (None, json_values(after)[name]) for name, value in json_values(before).items()
    )
    action = Correction.Action.CORRECTED if overwrites else Correction.Action.COMPLETED
    try:
        with transaction.atomic():
            differed = amend(record, after, action, actor, _reason(reason, needed=overwrites))
    except IntegrityError:
        taken = (
            identity.TAKEN if kind == "patients" else "Another record of this patient has this date or time."
        )
        raise Invalid((KINDS[kind].dated_by or "patient_id", taken)) from None
    if differed:
        changed(kind, [patient.pk], actor, action)
        record.refresh_from_db()
    warnings = pl.concat([cuff_warnings, rules.findings(row, rules.cautions(kind, patient.unit))])
    status = "corrected" if overwrites else "filled" if differed else "unchanged"
    return Saved(record, warnings["message"].to_list(), status)


@transaction.atomic
def remove(record: Model, actor: Actor, reason: str, seen: str | None = None) -> None:
    """Take out a record that was entered in error. The patient's history keeps its values."""
    if isinstance(record, Patient):
        raise Refusal("A patient cannot be removed. Record an outcome instead.")
    record, patient = locked(record, actor, seen)
    held = {name: value for name, value in json_values(values_of(record)).items() if value is not None}
    keep(record, Correction.Action.REMOVED, held, {}, actor, _reason(reason, needed=True))
    try:
        record.delete()
    except ProtectedError:
        raise Refusal("Other entries belong to this record. Remove them first.") from None
    changed(KIND_OF[type(record)], [patient.pk], actor, "removed")


@transaction.atomic
def review_bcm(measurement: BcmMeasurement, accept: bool, actor: Actor, reason: str = "") -> None:
    """Let a measurement into models and trends, or keep it out, whatever the rule for failures says."""
    measurement, patient = locked(measurement, actor)
    decision = BcmMeasurement.Review.ACCEPTED if accept else BcmMeasurement.Review.REJECTED
    if measurement.review != decision:
        old, new = {"review": measurement.review}, {"review": decision.value}
        keep(measurement, Correction.Action.REVIEWED, old, new, actor, _reason(reason, needed=False))
        BcmMeasurement.objects.filter(pk=measurement.pk).update(review=decision)
        changed("bcm", [patient.pk], actor, "reviewed")


def locked(record: Model, actor: Actor, seen: str | None = None) -> tuple[Any, Patient]:
    """The record as it is now, and its patient. Nobody else can change either until the transaction ends."""
    lock([patient_key(record)])
    patient = access.patients(actor).select_related("unit").filter(pk=patient_key(record)).first()
    current = type(record).objects.filter(pk=record.pk).first()
    if patient is None or current is None:
        raise StaleEdit("This record is no longer there. Nothing was saved.")
    authorise(KIND_OF[type(record)], actor, patient.unit)
    if seen is not None and seen != fingerprint(current):
        raise StaleEdit("Someone else changed this record while you had it open. Nothing of yours was saved.")
    return current, patient


def changed(kind: str, patients: list[int], actor: Actor, how: str) -> None:
    follow(kind, patients)
    label = KINDS[kind].label if kind in KINDS else kind.replace("_", " ").capitalize()
    audit.record(actor, audit.Action.CHANGE, f"{label}: {how}", patients)


def _row(values: Mapping[str, Any]) -> pl.DataFrame:
    cells = {name: [_in_utc(value)] for name, value in values.items()}
    return pl.DataFrame({"patient_id": [None]} | cells)


def _in_utc(value: object) -> object:
    """Polars would read a zoned time by its own, older rules."""
    return value.astimezone(UTC) if isinstance(value, datetime) and value.tzinfo else value


def _whole_cells(kind: str, changes: Mapping[str, Any]) -> dict[str, Any]:
    """A new value does not inherit the old one's precision, qualifier or original text."""
    cells = columns.cells(kind, ())
    return {column: None for name in changes for column in cells.get(name, ())} | dict(changes)


def _same_key(kind: str, row: Mapping[str, Any]) -> Any:
    whose = "identifier" if kind == "patients" else "patient__identifier"
    key = {name: "" if row[name] is None else row[name] for name in columns.key(kind)[1:]}
    return TABLES[kind].objects.filter(**{whose: row["patient_id"]}, **key)


def _refuse(problems: pl.DataFrame) -> None:
    if problems.height:
        raise Invalid(*problems.select("column", "message").iter_rows())


def _reason(reason: str, *, needed: bool) -> str:
    if needed and not reason.strip():
        raise Invalid(("why", "Give a reason for the change."))
    if len(reason) > LONGEST_REASON:
        raise Invalid(("why", f"The reason is over {LONGEST_REASON} characters long."))
    return reason.strip()
