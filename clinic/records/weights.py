"""Asks about a weight that is far from the patient's own recent weights, in whichever kind of record."""

from collections.abc import Sequence
from datetime import datetime, timedelta

import polars as pl
from django.db.models import Model

from clinic.models import BcmMeasurement, DryWeight, Session
from clinic.records.kind import RecordKind
from clinic.records.lookups import of_patients
from clinic.records.rules import REMARKS, Rule, number_text, remarks
from predictors import clock
from predictors.schema.variables import VARIABLES

# Well above what a patient gains between sessions, and under a slip in the tens digit for most adults.
MAX_SHARE_FROM_USUAL = 0.12
RECENT = timedelta(days=90)
RECENT_RECORDS = 5

# Each table that holds weights, with its date and its weights.
WEIGHED: dict[type[Model], tuple[str, pl.DataType, tuple[str, ...]]] = {
    Session: ("started_at", clock.INSTANT, ("pre_weight_kg", "post_weight_kg")),
    BcmMeasurement: ("measured_at", clock.INSTANT, ("weight_kg",)),
    DryWeight: ("set_on", pl.Date(), ("dry_weight_kg",)),
}


def unusual_weights(kind: RecordKind, rows: pl.DataFrame) -> pl.DataFrame:
    """A question for each weight far from the median of the patient's last few, stored or in the batch."""
    dated_by, dtype, names = WEIGHED[kind.table]
    arriving = rows.select("row", "patient", *names, **_weighing(dated_by, dtype, names)).drop_nulls("kg")
    if arriving.is_empty():
        return REMARKS.to_frame()

    first, last = arriving.select(first=pl.col("at").min() - RECENT, last=pl.col("at").max()).row(0)
    stored = [_stored_weighings(table, kind, rows, first, last) for table in WEIGHED]

    median_before = pl.col("kg").rolling_median(RECENT_RECORDS, min_samples=1).shift()
    usual = pl.when(pl.col("at").diff() <= RECENT).then(median_before).over("patient")
    weighings = pl.concat([*stored, arriving], how="diagonal").sort("patient", "at", maintain_order=True)
    return remarks(weighings.with_columns(usual=usual).drop_nulls("row"), map(_far_from_usual, names))


def _far_from_usual(name: str) -> Rule:
    weight, usual = pl.col(name), pl.col("usual")
    message = pl.format(
        f"A {VARIABLES[name].label.lower()} of {{}} kg is far from this patient's recent weights, of about {{}} kg.",
        number_text(weight.round(2)),
        number_text(usual.round()),
    )
    return Rule(name, (weight / usual - 1).abs() > MAX_SHARE_FROM_USUAL, message)


def _stored_weighings(
    table: type[Model], kind: RecordKind, rows: pl.DataFrame, first: datetime, last: datetime
) -> pl.DataFrame:
    dated_by, dtype, names = WEIGHED[table]
    span = (first.date(), last.date()) if dtype == pl.Date else (first, last)
    columns = {
        "pk": ("pk", pl.Int64()),
        dated_by: (dated_by, dtype),
        **{name: (name, pl.Float64()) for name in names},
    }
    found = of_patients(table._default_manager.filter(**{f"{dated_by}__range": span}), rows, columns)

    # A record is no evidence for its own new values.
    if table is kind.table:
        found = found.join(rows.select("pk"), on="pk", how="anti")
    return found.select("patient", **_weighing(dated_by, dtype, names)).drop_nulls("kg")


def _weighing(dated_by: str, dtype: pl.DataType, names: Sequence[str]) -> dict[str, pl.Expr]:
    at = pl.col(dated_by)
    if dtype == pl.Date:
        # Late enough that the day's weighings come before its dry weight, in any time zone.
        at = at.cast(clock.WALL_CLOCK).dt.replace_time_zone("UTC") + timedelta(hours=36)
    return {"at": at, "kg": pl.mean_horizontal(names)}
