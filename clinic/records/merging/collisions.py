"""Records that both patients have, such as a result of one test at one time. The survivor's always stays."""

from dataclasses import dataclass

import polars as pl

from clinic.models import Patient
from clinic.records import identity
from clinic.records.cells import STORED, Cell
from clinic.records.kind import RecordKind
from clinic.records.rules import remarks


@dataclass(frozen=True)
class Collisions:
    """The collisions within one kind of record."""

    kind: RecordKind
    cells: list[Cell]
    # The retired patient's records, each beside the survivor's as `stored NAME`. For each cell there are
    # `fills NAME` and `differs NAME`, and for the record `differs` and `fills`.
    pairs: pl.DataFrame
    # The records of either patient that the other's disprove.
    disproved: list[int]

    @property
    def differing(self) -> pl.DataFrame:
        return self.pairs.filter("differs")

    @property
    def filling(self) -> pl.DataFrame:
        return self.pairs.filter("fills")

    @property
    def equal(self) -> pl.DataFrame:
        return self.pairs.filter(differs=False, fills=False)


def collisions(kind: RecordKind, retired: Patient, survivor: Patient) -> Collisions:
    both = Patient.objects.filter(pk__in=[retired.pk, survivor.pk])
    extra = kind.extra_columns(kind.export_columns(both))
    theirs, ours = (kind.stored(kind.of_patients([each.pk]), extra) for each in (retired, survivor))

    disproved = kind.disproved_by_merge([retired, survivor])
    theirs, ours = (rows.filter(~pl.col("pk").is_in(disproved)) for rows in (theirs, ours))
    twins = kind.twins(theirs, ours).sort("pk", "twin").unique("pk", keep="first", maintain_order=True)
    pairs = theirs.join(twins.rename({"twin": f"{STORED}pk"}), on="pk").join(
        ours.select(pl.all().name.prefix(STORED)), on=f"{STORED}pk"
    )

    cells = kind.cells(extra)
    fills = {f"fills {cell.name}": cell.fills().fill_null(False) for cell in cells}
    differs = {f"differs {cell.name}": cell.differs().fill_null(False) for cell in cells}
    pairs = pairs.with_columns(**fills, **differs).with_columns(
        fills=pl.any_horizontal(False, *fills), differs=pl.any_horizontal(False, *differs)
    )
    if dated_by := kind.schema.dated_by:
        pairs = _without_doubtful_fills(kind, pairs, survivor, extra).sort(dated_by, "pk")
    return Collisions(kind, cells, pairs, disproved)


def _without_doubtful_fills(
    kind: RecordKind, pairs: pl.DataFrame, survivor: Patient, extra: list[str]
) -> pl.DataFrame:
    """Two records complete each other only if they agree, and make a possible record together."""
    facts = identity.facts_of(Patient.objects.all(), pl.Series([survivor.identifier])).drop("patient")
    joined = pairs.filter("fills").with_columns(
        pl.when(f"fills {cell.name}").then(column).otherwise(STORED + column)
        for cell in kind.cells(extra)
        for column in cell.columns
    )
    joined = joined.with_columns(row="pk", **{name: STORED + name for name in kind.key_fields})
    impossible = remarks(joined.join(facts, how="cross"), kind.record_rules(survivor.unit))["row"]

    # Only one of several can complete the same record, since they may not agree with each other.
    differs = (
        pl.col("differs")
        | pl.col("pk").is_in(impossible.implode())
        | ~pl.col(f"{STORED}pk").is_first_distinct()
    )
    # A record of another time may still complete this one, but the history must keep that time.
    other_key = [pl.col(name).ne_missing(pl.col(STORED + name)) for name in kind.key_fields]
    return pairs.with_columns(
        differs=pl.any_horizontal(differs, *other_key), fills=pl.col("fills") & ~differs
    )
