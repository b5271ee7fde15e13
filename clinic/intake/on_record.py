"""What the record tells of arriving rows: when in a session a sample was taken, and what was sent before."""

from collections.abc import Mapping
from datetime import timedelta

import polars as pl

from clinic.accounts.actors import Actor
from clinic.frames import frame
from clinic.models import Session, Unit
from clinic.records import identity
from clinic.records.comparing import compare
from clinic.records.kind import RecordKind, Value
from clinic.records.lookups import around, blocks
from clinic.records.single import one_row
from predictors import clock
from predictors.dialysis.session_span import LONGEST_SESSION

# A sample belongs to a session's start or end from this long outside the session, to this long inside it.
OUTSIDE, INSIDE = timedelta(hours=2), timedelta(minutes=30)


def placed(
    kind: RecordKind, values: Mapping[str, Value], actor: Actor, unit: Unit
) -> tuple[dict[str, Value], list[str]]:
    """One record's values, read beside the record as a file's row would be, and a note of what that changed."""
    values = dict(values)
    notes: list[str] = []
    if not _is_timed(kind):
        return values, notes

    row = identity.with_patients(kind.shaped(one_row(values), unit.time_zone), actor).drop_nulls("patient")
    if row.is_empty():
        return values, notes

    # A timing of null says that there is none.
    if "timing" in kind.fields and "timing" not in values:
        patients = row.select("patient_id", pk="patient")
        row, notes = with_timings(row.drop("patient"), patients, unit)
        row = row.with_columns(patient=patients["pk"])
        values["timing"] = row["timing"].item()

    if (keys := keys_sent_before(kind, compare(kind, row).new, pl.Series(dtype=pl.Int64), unit)).height:
        values |= keys.drop("row").row(0, named=True)
        notes.append("This is on record with a more or less exact time.")
    return values, notes


def with_timings(results: pl.DataFrame, patients: pl.DataFrame, unit: Unit) -> tuple[pl.DataFrame, list[str]]:
    """Mark results as pre- or post-dialysis where they were sampled at a recorded session's start or end.

    Otherwise the models would take a post-dialysis potassium for the patient's usual one. Notes say what was done.
    """
    at = pl.col("sampled_at")
    has_time = clock.wall_clock(at, unit.time_zone).dt.time() != pl.time(0)
    samples = (
        results.filter(pl.col("timing").is_null(), has_time)
        .join(patients.select("patient_id", patient="pk"), on="patient_id")
        .select("row", "patient_id", "patient", "sampled_at", started_at=at + OUTSIDE)
        .sort("patient_id", "sampled_at")
    )
    if samples.is_empty():
        return results, []

    paths = {
        "patient": pl.Int64(),
        "started_at": clock.INSTANT,
        "ended_at": clock.INSTANT,
        "planned_minutes": pl.Float64(),
    }
    sessions = pl.concat(
        frame(
            Session.objects.filter(around(block, "started_at", before=LONGEST_SESSION + 2 * OUTSIDE)),
            {name: (name, dtype) for name, dtype in paths.items()},
        )
        for block in blocks(samples)
    )
    start = pl.col("start")
    end = pl.coalesce("ended_at", start + pl.duration(minutes=pl.col("planned_minutes").cast(pl.Int64)))
    timing = (
        pl.when(at <= start + INSIDE)
        .then(pl.lit("pre"))
        .when(at.is_between(end - INSIDE, end + OUTSIDE))
        .then(pl.lit("post"))
        .when(at < end)
        .then(pl.lit("during"))
    )
    timed = samples.join_asof(
        sessions.with_columns(start="started_at").sort("patient", "started_at"),
        on="started_at",
        by="patient",
        check_sortedness=False,
    ).select("row", inferred=timing)

    notes = []
    counts = dict(timed["inferred"].value_counts().iter_rows())
    if counts.keys() & {"pre", "post"}:
        notes.append(
            f"By the times of their sessions, results are marked pre-dialysis ({counts.get('pre', 0):,}) "
            f"and post-dialysis ({counts.get('post', 0):,})."
        )
    if "during" in counts:
        notes.append(f"Results sampled in mid-session, and stored with no timing: {counts['during']:,}.")

    timed = timed.filter(pl.col("inferred") != "during")
    marked = results.join(timed, on="row", how="left", maintain_order="left")
    return marked.with_columns(timing=pl.coalesce("timing", "inferred")).drop("inferred"), notes


def _is_timed(kind: RecordKind) -> bool:
    return kind.fields.get(kind.schema.dated_by or "") == clock.INSTANT


def keys_sent_before(kind: RecordKind, new: pl.DataFrame, repeated: pl.Series, unit: Unit) -> pl.DataFrame:
    """For new rows that are a stored record with a coarser or finer time: their `row`, and that record's key.

    A spreadsheet drops seconds when it saves, and a laboratory sends a result again with its date alone.
    `repeated` are the records that other rows of the batch already stand for.
    """
    time = kind.schema.dated_by
    if time is None or not _is_timed(kind):
        return pl.DataFrame()
    is_labs = kind.name == "labs"
    grain = timedelta(days=1) if is_labs else timedelta(minutes=1)

    # A day may have 25 hours.
    reach = timedelta(hours=25) if is_labs else grain

    def period(column: str) -> pl.Expr:
        return clock.wall_clock(pl.col(column), unit.time_zone).dt.truncate(grain)

    def is_coarse(column: str) -> pl.Expr:
        return period(column) == clock.wall_clock(pl.col(column), unit.time_zone)

    # One is the other with less said: a time cut short, or a result with no timing.
    values = ["value", "qualifier", "timing"] if is_labs else [cell.name for cell in kind.cells()]
    agree = [(pl.col(value) == pl.col(f"{value} stored")).fill_null(True) for value in values]
    close = (pl.col(time) - pl.col(f"{time} stored")).abs() < reach
    same_time = (pl.col(time) == pl.col(f"{time} stored")) | (
        close & (is_coarse(time) | is_coarse(f"{time} stored"))
    )

    found = []
    for block in blocks(new):
        stored = kind.stored(kind.records.filter(around(block, time, reach, reach)))
        if stored.is_empty():
            continue
        stored = stored.filter(~pl.col("pk").is_in(repeated.implode())).with_columns(period=period(time))
        on = ["patient", "period", *(["test"] if is_labs else [])]
        pairs = block.with_columns(period=period(time)).join(
            stored, on=on, suffix=" stored", maintain_order="left"
        )
        keys = {key: f"{key} stored" for key in kind.key_fields if key not in on}
        found.append(pairs.filter(same_time, *agree).select("row", "pk", **keys))

    if not found:
        return pl.DataFrame()
    one_to_one = pl.concat(found).unique("row", keep="first", maintain_order=True).unique("pk", keep="first")
    return one_to_one.drop("pk")
