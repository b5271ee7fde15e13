"""The machines' feed. Good rows are stored whatever else is in the batch, and sending one again does no harm."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from operator import attrgetter
from typing import NamedTuple

import polars as pl
from django.utils import timezone

from clinic import records
from clinic.accounts import access
from clinic.accounts.actors import Actor
from clinic.care.live_scoring import FAST_CLOCK
from clinic.intake import fed_sessions
from clinic.models import Unit
from clinic.records import identity
from clinic.records.kind import Value
from clinic.records.kinds import readings

MAX_READINGS = 5000
ROW_SCHEMA = {"row": pl.Int64(), "patient_id": pl.String(), **readings.KIND.fields}


class Remark(NamedTuple):
    # Counted from 1.
    row: int
    column: str
    message: str


class SentReading(NamedTuple):
    row: int
    # The patient's unit, and the reading's values by column. Its time has a zone.
    unit: Unit
    values: Mapping[str, Value]


@dataclass
class Receipt:
    new: int = 0
    unchanged: int = 0
    conflicting: int = 0
    rejected: int = 0
    skipped: int = 0
    problems: list[Remark] = field(default_factory=list)
    warnings: list[Remark] = field(default_factory=list)


def units_of(identifiers: Collection[str], actor: Actor) -> dict[str, Unit]:
    """The unit of each of these patients for whom the actor may send readings."""
    sent = pl.Series(list(identifiers), dtype=pl.String)
    current = identity.current_identifiers(access.patients(actor), sent).to_list()

    patients = access.patients(actor).filter(identifier__in=current).select_related("unit")
    units = {patient.identifier: patient.unit for patient in patients}
    return {asked: units[found] for asked, found in zip(sent, current, strict=True) if found in units}


def receive(sent: Sequence[SentReading], unreadable: Sequence[Remark], actor: Actor) -> Receipt:
    """Store the readings, and account for them and for the rows that could not be read."""
    by_unit = defaultdict(list)
    for reading in sent:
        by_unit[reading.unit].append(_row(reading))

    receipt = Receipt(rejected=len({problem.row for problem in unreadable}), problems=list(unreadable))
    for unit, rows in by_unit.items():
        _account_for(_store(pl.from_dicts(rows, ROW_SCHEMA), actor, unit), receipt)

    receipt.warnings += _dated_ahead(sent, {problem.row for problem in receipt.problems})
    receipt.problems.sort(key=attrgetter("row"))
    return receipt


def _store(rows: pl.DataFrame, actor: Actor, unit: Unit) -> records.Checked:
    if not unit.feed_opens_sessions:
        return records.feed(rows, actor, unit)

    # The session comes first, so that its very first reading is judged and scored as part of it.
    fed_sessions.open_for(rows, actor, unit)
    checked = records.feed(rows, actor, unit)
    fed_sessions.add_pre_dialysis_pressures(checked.pending)
    return checked


def _dated_ahead(sent: Sequence[SentReading], refused_rows: Collection[int]) -> list[Remark]:
    """A warning for each stored row that shows the sender's clock to be fast."""
    message = (
        "This time is ahead of the server's clock, and its risk must wait for it. Check the sender's clock."
    )
    latest = timezone.now() + FAST_CLOCK
    return [
        Remark(reading.row, "measured_at", message)
        for reading in sent
        if isinstance(at := reading.values["measured_at"], datetime)
        and at > latest
        and reading.row not in refused_rows
    ]


def _row(reading: SentReading) -> dict[str, Value]:
    # Polars would read a zoned time by its own, older rules.
    times = {name: at.astimezone(UTC) for name, at in reading.values.items() if isinstance(at, datetime)}
    return {**reading.values, **times, "row": reading.row}


def _account_for(checked: records.Checked, receipt: Receipt) -> None:
    counts = checked.counts
    receipt.new += counts.new
    receipt.unchanged += counts.unchanged
    receipt.conflicting += counts.conflicting
    receipt.rejected += counts.rejected
    receipt.skipped += counts.skipped

    # The stored value is not repeated back, since a device token may not read.
    conflicts = checked.conflicts.select("row", "column", message=pl.lit("Another value is stored."))
    receipt.problems += map(Remark._make, checked.problems.rows() + conflicts.rows())
    receipt.warnings += map(Remark._make, checked.warnings.rows())
