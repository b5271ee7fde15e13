"""What the record tells of a file's rows: when in a session a sample was taken, and what was sent before."""

from datetime import timedelta

import polars as pl

from clinic import records
from clinic.frames import frame
from clinic.intake.files.doubts import Doubts
from clinic.models import Session, Unit
from clinic.records.lookups import around, blocks
from predictors import clock
from predictors.dialysis.session_span import LONGEST_SESSION
from predictors.schema.kinds import FILE_KINDS

# A sample belongs to a session's start or end from this long outside the session, to this long inside it.
OUTSIDE, INSIDE = timedelta(hours=2), timedelta(minutes=30)


def with_timings(results: pl.DataFrame, patients: pl.DataFrame, doubts: Doubts, unit: Unit) -> pl.DataFrame:
    """Mark results as pre- or post-dialysis where they were sampled at a recorded session's start or end.

    Otherwise the models would take a post-dialysis potassium for the patient's usual one.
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
        return results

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

    counts = dict(timed["inferred"].value_counts().iter_rows())
    if counts.keys() & {"pre", "post"}:
        doubts.notes.append(
            f"By the times of their sessions, results are marked pre-dialysis ({counts.get('pre', 0):,}) "
            f"and post-dialysis ({counts.get('post', 0):,})."
        )
    if "during" in counts:
        doubts.notes.append(
            f"Results sampled in mid-session, and stored with no timing: {counts['during']:,}."
        )

    timed = timed.filter(pl.col("inferred") != "during")
    marked = results.join(timed, on="row", how="left", maintain_order="left")
    return marked.with_columns(timing=pl.coalesce("timing", "inferred")).drop("inferred")


def keys_sent_before(checked: records.Checked, name: str, unit: Unit) -> pl.DataFrame:
    """For new rows that are a stored record with a coarser or finer time: their `row`, and that record's key.

    A spreadsheet drops seconds when it saves, and a laboratory sends a result again with its date alone.
    """
    kind, time = records.kind_named(name), FILE_KINDS[name].dated_by
    if time is None or kind.fields[time] != clock.INSTANT:
        return pl.DataFrame()
    is_labs = name == "labs"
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
    for block in blocks(checked.pending.filter(status="new")):
        stored = kind.stored(kind.records.filter(around(block, time, reach, reach)))
        if stored.is_empty():
            continue
        stored = stored.join(checked.repeated, on="pk", how="anti").with_columns(period=period(time))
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
