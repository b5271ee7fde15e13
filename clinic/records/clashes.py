"""Rules between records: a key given twice, sessions that overlap, a second death."""

import polars as pl

from clinic.frames import frame
from clinic.models import Outcome, Session, Unit
from clinic.records import columns
from clinic.records.comparing import around, blocks
from clinic.records.rules import FINDINGS, LONGEST_SESSION, Rule, findings
from predictors import clock


def merge_repeats(kind: str, rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """One row for each key, and a problem for each row that contradicts another.

    Rows of one key that agree wherever both have a value, such as a cuff row and a machine row, are one
    record. Where they disagree, nothing says which is right, so none is kept.
    """
    key, cells = columns.key(kind), columns.cells(kind, rows.columns)
    repeated = rows.select(pl.len().over(key) > 1).to_series()
    if not repeated.any():
        return rows, FINDINGS.to_frame()
    repeats, number = rows.filter(repeated), pl.col("row")
    other = pl.when(number == number.min()).then(number.max()).otherwise(number.min()).over(key)
    problems = findings(
        repeats.with_columns(other=other).with_columns(
            (_content(name).drop_nulls().n_unique().over(key) > 1).alias(f"disputed {name}") for name in cells
        ),
        (
            Rule(
                name,
                pl.col(f"disputed {name}"),
                pl.format("Row {} is the same record, with another value.", "other"),
            )
            for name in cells
        ),
    )
    first_given = {
        column: pl.col(column).sort_by(_content(name).is_null(), "row").first()
        for name, together in cells.items()
        for column in together
    }
    merged = (
        repeats.join(problems, on="row", how="anti", maintain_order="left")
        .group_by(key)
        .agg(pl.exclude([*key, *first_given]).first(), **first_given)
    )
    return pl.concat([rows.filter(~repeated), merged.select(rows.columns)]), problems


def _content(name: str) -> pl.Expr:
    if name != "value":
        return pl.col(name)
    return pl.coalesce(pl.col("qualifier").fill_null("") + pl.col("value").cast(pl.String), "original_text")


def with_other_records(kind: str, records: pl.DataFrame, unit: Unit) -> pl.DataFrame:
    """Problems with whole `records` (`pk` is null for a new one), among themselves and beside those stored."""
    if kind == "sessions" and records.height:
        return _overlaps(records, unit)
    if kind == "outcomes" and (deaths := records.filter(outcome="death")).height:
        return _second_deaths(deaths)
    return FINDINGS.to_frame()


def _overlaps(sessions: pl.DataFrame, unit: Unit) -> pl.DataFrame:
    """The same treatment, charted at 07:02 and imported as 07:00, must not count twice."""
    span = {name: (name, sessions.schema[name]) for name in ("pk", "patient", "started_at", "ended_at")}
    nearby = pl.concat(
        frame(Session.objects.filter(around(block, "started_at", LONGEST_SESSION)), span)
        for block in blocks(sessions)
    )
    others = nearby.unique("pk").join(sessions, on="pk", how="anti")
    start, end = pl.col("started_at"), pl.coalesce("ended_at", "started_at")
    busy_until = end.cum_max().shift().over("patient")
    busy_since = pl.when(end == end.cum_max()).then(start).forward_fill().shift().over("patient")
    following = start.shift(-1).over("patient")
    timeline = (
        pl.concat([sessions.select("row", *span), others], how="diagonal")
        .sort("patient", "started_at")
        .with_columns(
            other=pl.when(start < busy_until).then(busy_since).when(following < end).then(following)
        )
        .drop_nulls("row")
    )
    when = clock.wall_clock(pl.col("other"), unit.time_zone).dt.strftime("%-d %b %Y, %H:%M")
    message = pl.format("This overlaps the patient's session of {}.", when)
    return findings(timeline, [Rule("started_at", pl.col("other").is_not_null(), message)])


def _second_deaths(deaths: pl.DataFrame) -> pl.DataFrame:
    keys = {name: (name, pl.Int64()) for name in ("pk", "patient")}
    others = frame(Outcome.objects.filter(outcome="death"), keys).join(deaths, on="pk", how="anti")
    twice = pl.col("patient").is_duplicated() | pl.col("patient").is_in(others["patient"].implode())
    return findings(deaths, [Rule("date", twice, "The patient's death is also recorded on another date.")])
