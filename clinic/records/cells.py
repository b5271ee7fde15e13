"""A cell is one value of a record as a person sees it, though it may take several columns to store."""

from dataclasses import dataclass

import polars as pl

from clinic.models import Unit
from clinic.records.rules import number_text
from predictors import clock

# Beside an arriving row, the stored record's columns have names that begin with this.
STORED = "stored "


@dataclass(frozen=True)
class Cell:
    name: str
    dtype: pl.DataType

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that change together."""
        return (self.name,)

    def content(self) -> pl.Expr:
        """What two arriving rows must agree on. Null where the cell is empty."""
        return pl.col(self.name)

    def fills(self) -> pl.Expr:
        """Whether the arriving cell adds to the stored one, without contradicting it."""
        return pl.col(self.name).is_not_null() & pl.col(STORED + self.name).is_null()

    def differs(self) -> pl.Expr:
        """Whether the arriving cell contradicts the stored one."""
        incoming, stored = pl.col(self.name), pl.col(STORED + self.name)
        return ~incoming.is_close(stored, rel_tol=1e-9) if self.dtype == pl.Float64 else incoming != stored

    def file_text(self, time_zone: str, prefix: str = "") -> pl.Expr:
        """The cell as files spell it. `prefix` begins the names of its columns."""
        value = pl.col(prefix + self.name)
        if isinstance(self.dtype, pl.Datetime):
            return clock.csv_text(value, time_zone)
        if self.dtype == pl.Boolean:
            return value.replace_strict({True: "yes", False: "no"}, return_dtype=pl.String)
        return number_text(value) if self.dtype == pl.Float64 else value.cast(pl.String)

    def shown(self, unit: Unit, prefix: str = "") -> pl.Expr:
        """The cell as the unit's staff read it."""
        value = pl.col(prefix + self.name)
        if isinstance(self.dtype, pl.Datetime):
            return clock.wall_clock(value, unit.time_zone).dt.strftime("%F %R")
        if self.dtype == pl.Float64:
            return number_text(value.round(4))
        return self.file_text(unit.time_zone, prefix)

    @property
    def holds_free_text(self) -> bool:
        return self.dtype == pl.String
