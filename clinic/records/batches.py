"""Checks a batch whole, before any of it is written."""

from dataclasses import dataclass, field

import polars as pl

from clinic.accounts.actors import Actor
from clinic.models import Unit
from clinic.records import identity
from clinic.records.comparing import CONFLICTS, REPEATED, compare
from clinic.records.duplicates import merge_duplicates
from clinic.records.kind import RecordKind
from clinic.records.lookups import blocks
from clinic.records.registry import kind_named
from clinic.records.rules import remarks

STATUS = pl.Enum(["new", "filled", "unchanged", "conflicting", "rejected", "skipped"])


@dataclass(frozen=True)
class Counts:
    # Rows that bring something new. `filled` of them complete a stored record, as the close of a session does.
    new: int = 0
    filled: int = 0
    unchanged: int = 0
    conflicting: int = 0
    rejected: int = 0
    # Readings with no value in them.
    skipped: int = 0


@dataclass(frozen=True)
class Checked:
    kind: RecordKind
    actor: Actor
    unit: Unit
    # The rows that would write something, in key order, each with its `status`.
    pending: pl.DataFrame
    # `row` and `status`, for every row.
    statuses: pl.DataFrame
    # `row`, `column` and `message`.
    problems: pl.DataFrame
    cautions: pl.DataFrame
    questions: pl.DataFrame
    # `row`, `column`, `stored` and `incoming`.
    conflicts: pl.DataFrame
    # `pk` and `upload` of the stored records that rows only repeat.
    repeated: pl.DataFrame
    # How many rows lost a value that a machine only said again.
    machine_repeats: int

    @property
    def warnings(self) -> pl.DataFrame:
        """The cautions and the questions, for a way in that has nobody to ask."""
        return pl.concat([self.cautions, self.questions]).sort("row", maintain_order=True)

    @property
    def counts(self) -> Counts:
        found = dict(self.statuses["status"].value_counts().iter_rows())
        return Counts(**found | {"new": found.get("new", 0) + found.get("filled", 0)})


@dataclass
class _Verdicts:
    """What the blocks of a batch came to, beside the stored records."""

    statuses: list[pl.DataFrame] = field(default_factory=list)
    problems: list[pl.DataFrame] = field(default_factory=list)
    conflicts: list[pl.DataFrame] = field(default_factory=lambda: [CONFLICTS.to_frame()])
    repeated: list[pl.DataFrame] = field(default_factory=lambda: [REPEATED.to_frame()])


def check(kind_name: str, rows: pl.DataFrame, actor: Actor, unit: Unit, *, typed: bool = False) -> Checked:
    """Judge rows in the kind's columns and stored units. New patients join `unit` unless they name another.

    Each row has a number of its own in `row`, or else is numbered from 1. What a person has `typed` is never
    taken for a machine's repeat.
    """
    kind = kind_named(kind_name)
    kind.authorise(actor, unit)

    rows, cautions = kind.clean(kind.shaped(rows, unit.time_zone))
    rows = identity.with_patients(rows, actor)
    numbers = rows.select("row")
    empty = rows.filter(kind.is_empty()).select("row")

    rows, problems = _sound_rows(kind, rows, empty, actor, unit)
    rows, machine_repeats = (rows, 0) if typed else kind.without_repeats(rows)
    verdicts = _beside_stored(kind, rows, unit)

    problems = pl.concat([problems, *verdicts.problems]).sort("row", maintain_order=True)
    rejected = _status(problems.unique("row"), "rejected")
    accepted = _without(pl.concat([_status(empty, "skipped"), *verdicts.statuses]), rejected)
    statuses = numbers.join(pl.concat([rejected, accepted]), on="row", how="left", maintain_order="left")
    statuses = statuses.with_columns(pl.col("status").fill_null("unchanged"))

    rows = rows.hstack(rows.select("row").join(statuses, on="row", maintain_order="left").drop("row"))
    pending = rows.filter(pl.col("status").is_in(["new", "filled", "conflicting"]))
    questions = kind.questions(pending, unit) if pending.height else cautions.clear()
    if not typed:
        questions = pl.concat([questions, kind.side_effects(pending, unit)])
    return Checked(
        kind,
        actor,
        unit,
        pending=pending.drop("pk"),
        statuses=statuses.drop("pk"),
        problems=problems,
        cautions=_without(cautions, rejected).sort("row", maintain_order=True),
        questions=questions.sort("row", maintain_order=True),
        conflicts=_without(pl.concat(verdicts.conflicts), rejected).sort("row", maintain_order=True),
        repeated=pl.concat(verdicts.repeated),
        machine_repeats=machine_repeats,
    )


def _sound_rows(
    kind: RecordKind, rows: pl.DataFrame, empty: pl.DataFrame, actor: Actor, unit: Unit
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows that are possible in themselves, once each and in key order, and the others' problems."""
    rules = [
        *kind.cell_rules(rows.columns, unit),
        *kind.owner_rules(rows, actor),
        *kind.record_rules(unit),
    ]
    problems = [remarks(rows, rules)]
    rows = _without(rows, problems[0], empty)

    given = rows.height
    rows, disputes = merge_duplicates(kind, rows)
    if rows.height < given:
        # Two rows that are each possible may not be so together.
        problems += [disputes, remarks(rows, kind.record_rules(unit))]
        rows = _without(rows, *problems)
    return rows.sort(kind.schema.key), pl.concat(problems)


def _beside_stored(kind: RecordKind, rows: pl.DataFrame, unit: Unit) -> _Verdicts:
    # Only what `clashes` needs is kept from each block, so memory stays near the size of the batch.
    kept = ["row", "pk", "patient", *kind.schema.key, *(kind.clash_columns or ())]
    verdicts, records = _Verdicts(), []

    for block in blocks(rows):
        comparison = compare(kind, block)
        verdicts.repeated.append(comparison.repeated)
        verdicts.statuses.append(_status(comparison.new, "new"))
        records.append(comparison.new.select(kept))

        if comparison.changing.height:
            merged = comparison.merged()
            verdicts.problems.append(remarks(merged, kind.record_rules(unit)))
            verdicts.statuses.append(_status(merged.filter("conflicting"), "conflicting"))
            verdicts.statuses.append(_status(merged.filter(conflicting=False), "filled"))
            verdicts.conflicts.append(comparison.conflicts(unit))
            records.append(merged.select(kept))

    if kind.clash_columns is not None and records:
        sound = _without(pl.concat(records), *verdicts.problems)
        if sound.height:
            verdicts.problems.append(kind.clashes(sound, unit))
    return verdicts


def _status(rows: pl.DataFrame, status: str) -> pl.DataFrame:
    """`row`, `status`, and the `pk` of the stored record that each row changes."""
    pk = pl.col("pk") if "pk" in rows else pl.lit(None, pl.Int64)
    return rows.with_columns(pk=pk, status=pl.lit(status, STATUS)).select("row", "status", "pk")


def _without(rows: pl.DataFrame, *others: pl.DataFrame) -> pl.DataFrame:
    numbers = pl.concat([rows["row"].clear(), *(other["row"] for other in others)])
    return rows.filter(~pl.col("row").is_in(numbers.implode())) if len(numbers) else rows
