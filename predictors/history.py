"""What is on record for a group of patients: the one input of every model."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import polars as pl

from predictors import clock
from predictors.dialysis.failed_bcm import with_failed
from predictors.schema.kinds import CLOSING_COLUMNS, KINDS, SPECTRUM_COLUMN
from predictors.schema.variables import Variable


def dtype(variable: Variable) -> pl.DataType:
    """The type of the variable's column in a frame."""
    match variable.type:
        case "number":
            return pl.Float64()
        case "flag":
            return pl.Boolean()
        case "date":
            return pl.Date()
        case "time":
            return clock.INSTANT
        case _:
            return pl.String()


def conform(kind: str, frame: pl.DataFrame | None, time_zone: str) -> pl.DataFrame:
    """The frame with every column of its kind, typed and in key order. Absent columns are null."""
    frame = pl.DataFrame() if frame is None else frame
    columns = []
    for variable in KINDS[kind].variables:
        wanted, found = dtype(variable), frame.schema.get(variable.code)
        column = pl.col(variable.code)
        if found is None:
            column = pl.repeat(None, pl.len(), dtype=wanted)
        elif variable.type == "time" and getattr(found, "time_zone", None):
            column = column.dt.convert_time_zone("UTC")
        elif variable.type == "time":
            column = pl.lit(_from_wall_clock(frame[variable.code], time_zone))
        columns.append(column.cast(wanted).alias(variable.code))
    return frame.select(*columns, pl.col(SPECTRUM_COLUMN).cast(pl.Float64)).sort(KINDS[kind].key)


def _from_wall_clock(times: pl.Series, time_zone: str) -> pl.Series:
    """Read times with no offset as the ward's. In the hour that the clock repeats, the first is meant."""
    instants = pl.select(clock.to_instant(pl.lit(times), time_zone)).to_series()
    skipped = times.filter(instants.is_null()).drop_nulls()
    if len(skipped):
        raise ValueError(f"{times.name} holds {skipped[0]}, a time that the clocks skipped in {time_zone}.")
    return instants


@dataclass(frozen=True)
class History:
    """A frame for each kind of record, in stored units, sorted by patient and then time.

    Times are instants in UTC; `local_date` and `wall_clock` read them as the ward does, in `time_zone`.
    Failed BCM measurements and lab results with no number are left out.
    """

    patients: pl.DataFrame
    sessions: pl.DataFrame
    readings: pl.DataFrame
    labs: pl.DataFrame
    bcm: pl.DataFrame
    dry_weights: pl.DataFrame
    outcomes: pl.DataFrame
    time_zone: str
    # By patient, the systolic under which their unit calls an adult's pressure low. By default, 90.
    adult_limits: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, tables: Mapping[str, pl.DataFrame], time_zone: str = "UTC") -> Self:
        """Build a history from frames by kind. A time with no zone is the ward's, and an absent kind is empty."""
        return cls(
            **{kind: conform(kind, tables.get(kind), time_zone) for kind in KINDS},
            time_zone=time_zone,
            adult_limits={},
        )

    @classmethod
    def read(cls, folder: str | Path, time_zone: str = "UTC") -> Self:
        """Read KIND.csv files, as `export_data` writes them. Untidy files need the application's importer."""
        tables = {}
        for kind in KINDS.values():
            if (path := Path(folder, f"{kind.name}.csv")).exists():
                text = pl.read_csv(path, infer_schema=False)
                tables[kind.name] = text.with_columns(
                    _parsed(text[variable.code], variable)
                    for variable in kind.variables
                    if variable.code in text
                )

        if "labs" in tables:
            tables["labs"] = tables["labs"].drop_nulls("value")
        if "review" in tables.get("bcm", ()) and not tables["bcm"]["review"].has_nulls():
            # The application has judged them already, and a person may have overruled it.
            usable = tables["bcm"].filter(pl.col("review").is_in(["sound", "accepted"]))
            return cls.of(tables | {"bcm": usable}, time_zone)

        bcm = with_failed(conform("bcm", tables.get("bcm"), time_zone))
        return cls.of(tables | {"bcm": bcm.filter(~pl.col("failed"))}, time_zone)

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        return {kind: getattr(self, kind) for kind in KINDS}

    def only(self, patient_ids: Collection[str]) -> Self:
        """The history of these patients alone."""
        wanted = pl.col("patient_id").is_in(list(patient_ids))
        theirs = {kind: frame.filter(wanted) for kind, frame in self.tables.items()}
        return replace(self.of(theirs, self.time_zone), adult_limits=self.adult_limits)

    def until(self, at: datetime) -> Self:
        """The history as it was known at that time. A session then running has no closing values yet."""
        cutoff = self.instant(at)

        known = self.tables
        for kind in KINDS.values():
            if kind.dated_by:
                is_date = known[kind.name].schema[kind.dated_by] == pl.Date
                limit = self.local_date(cutoff) if is_date else cutoff
                known[kind.name] = known[kind.name].filter(pl.col(kind.dated_by) <= limit)

        over = (pl.col("ended_at") <= cutoff).fill_null(True)
        sessions = known["sessions"].with_columns(pl.when(over).then(pl.col(CLOSING_COLUMNS)))
        return replace(self.of(known, self.time_zone), sessions=sessions, adult_limits=self.adult_limits)

    def instant(self, at: datetime) -> pl.Expr:
        """The time as the frames hold it. One with no zone is taken as UTC."""
        return pl.lit(at.astimezone(UTC) if at.tzinfo else at.replace(tzinfo=UTC), clock.INSTANT)

    def local_date(self, instant: pl.Expr) -> pl.Expr:
        """The ward's day at each instant."""
        return clock.local_date(instant, self.time_zone)

    def wall_clock(self, instant: pl.Expr) -> pl.Expr:
        """What the ward's clock showed at each instant, as a naive time."""
        return clock.wall_clock(instant, self.time_zone)

    def everyone_at(self, at: datetime) -> pl.DataFrame:
        """Prediction times (`patient_id`, `at`) that put every patient at one time."""
        return self.patients.select("patient_id").with_columns(at=self.instant(at))


def _parsed(text: pl.Series, variable: Variable) -> pl.Series:
    match variable.type:
        case "number":
            return text.str.strip_chars_start("<>=").cast(pl.Float64, strict=variable.code != "value")
        case "flag":
            return text.replace_strict({"yes": True, "no": False})
        case "date":
            # A year alone stands for its middle, and so does a month.
            return (
                text.str.replace(r"^(\d{4}-\d\d)$", "${1}-15")
                .str.replace(r"^(\d{4})$", "${1}-07-01")
                .str.to_date("%F")
            )
        case "time" if text.null_count() < len(text):
            return text.str.to_datetime()
        case _:
            return text
