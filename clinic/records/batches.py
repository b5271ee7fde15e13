"""Checks a batch whole, before any of it is written."""

from dataclasses import dataclass

import polars as pl

from clinic.accounts import access
from clinic.accounts.actors import Actor, Device
from clinic.models import Unit
from clinic.records import clashes, columns, identity, rules
from clinic.records.comparing import CONFLICTS, REPEATED, blocks, compare
from clinic.refusal import Refusal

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
    kind: str
    actor: Actor
    unit: Unit
    # The rows that would write something, in key order, each with its `status`.
    pending: pl.DataFrame
    # `row` and `status`, for every row.
    statuses: pl.DataFrame
    # `row`, `column` and `message`.
    problems: pl.DataFrame
    warnings: pl.DataFrame
    # `row`, `column`, `stored` and `incoming`.
    conflicts: pl.DataFrame
    # `pk` and `upload` of the stored records that rows only repeat.
    repeated: pl.DataFrame

    @property
    def counts(self) -> Counts:
        found = dict(self.statuses["status"].value_counts().iter_rows())
        return Counts(**found | {"new": found.get("new", 0) + found.get("filled", 0)})


def authorise(kind: str, actor: Actor, unit: Unit) -> None:
    if not access.units(actor).filter(pk=unit.pk).exists():
        raise Refusal("You cannot change this unit's records.")
    if isinstance(actor, Device) and kind != "readings":
        raise Refusal("A device can only send readings.")
    if kind == "dry_weights" and not access.has_role(actor, access.NEPHROLOGISTS):
        raise Refusal("Only a nephrologist can change a dry weight.")


def check(kind: str, rows: pl.DataFrame, actor: Actor, unit: Unit) -> Checked:
    """Judge rows in the kind's columns and stored units. New patients join `unit` unless they name another.

    Each row has a number of its own in `row`, or else is numbered from 1.
    """
    authorise(kind, actor, unit)
    rows, cuff_warnings = rules.without_failed_cuffs(columns.shaped(kind, rows, unit.time_zone))
    rows = identity.with_patients(rows, actor)
    numbers = rows.select("row")
    on_each = [*rules.on_cells(kind, rows.columns, unit), *identity.on_identity(kind, rows, actor)]
    problems = [rules.findings(rows, [*on_each, *rules.on_records(kind, unit)])]
    empty = rows.filter(is_empty(kind)).select("row")
    rows = _without(rows, problems[0], empty)
    warnings = pl.concat([cuff_warnings, rules.findings(rows, rules.cautions(kind, unit))])
    given = rows.height
    rows, disputes = clashes.merge_repeats(kind, rows)
    if rows.height < given:
        # Two rows that are each possible may not be so together.
        problems += [disputes, rules.findings(rows, rules.on_records(kind, unit))]
        rows = _without(rows, *problems)
    rows = rows.sort(columns.key(kind))

    # Only what the later rules need is kept from each block, so memory stays near the size of the batch.
    statuses, conflicts, wholes = [_status(empty, "skipped")], [CONFLICTS.to_frame()], []
    repeated = [REPEATED.to_frame()]
    for block in blocks(rows):
        comparison = compare(kind, block)
        repeated.append(comparison.repeated)
        statuses.append(_status(comparison.new, "new"))
        wholes.append(comparison.new.select(_clash_columns(kind)))
        if comparison.changing.height:
            merged = comparison.merged()
            problems.append(rules.findings(merged, rules.on_records(kind, unit)))
            statuses.append(_status(merged.filter("conflicting"), "conflicting"))
            statuses.append(_status(merged.filter(conflicting=False), "filled"))
            conflicts.append(comparison.conflicts(unit.time_zone))
            wholes.append(merged.select(_clash_columns(kind)))
    if wholes:
        problems.append(clashes.with_other_records(kind, _without(pl.concat(wholes), *problems), unit))

    rejections = pl.concat(problems).sort("row", maintain_order=True)
    rejected = _status(rejections.unique("row"), "rejected")
    status = numbers.join(
        pl.concat([rejected, _without(pl.concat(statuses), rejected)]),
        on="row",
        how="left",
        maintain_order="left",
    ).with_columns(pl.col("status").fill_null("unchanged"))
    rows = rows.hstack(rows.select("row").join(status, on="row", maintain_order="left").drop("row"))
    return Checked(
        kind,
        actor,
        unit,
        pending=rows.filter(pl.col("status").is_in(["new", "filled", "conflicting"])),
        statuses=status,
        problems=rejections,
        warnings=_without(warnings, rejected).sort("row", maintain_order=True),
        conflicts=_without(pl.concat(conflicts), rejected).sort("row", maintain_order=True),
        repeated=pl.concat(repeated),
    )


def is_empty(kind: str) -> pl.Expr:
    """Other kinds say something by their key alone."""
    return (
        pl.all_horizontal(pl.col(*columns.cells(kind, ())).is_null()) if kind == "readings" else pl.lit(False)
    )


def _clash_columns(kind: str) -> list[str]:
    return ["row", "pk", "patient", *columns.key(kind), *(["ended_at"] if kind == "sessions" else [])]


def _status(rows: pl.DataFrame, status: str) -> pl.DataFrame:
    return rows.select("row").with_columns(status=pl.lit(status, STATUS))


def _without(rows: pl.DataFrame, *others: pl.DataFrame) -> pl.DataFrame:
    numbers = pl.concat(other["row"] for other in others)
    return rows.filter(~pl.col("row").is_in(numbers.implode())) if len(numbers) else rows
