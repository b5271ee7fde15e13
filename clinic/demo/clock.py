"""The simulation counts in whole numbers: days from today, and minutes from the Unix epoch."""

from datetime import datetime, time

import numpy as np
import polars as pl

from predictors.clock import INSTANT, local_date, to_instant

DAY = 24 * 60
YEAR_DAYS = 365.25


class Clock:
    """Turns those numbers into the unit's own dates, and instants in UTC."""

    def __init__(self, now: datetime) -> None:
        if now.tzinfo is None:
            raise ValueError("`now` needs the unit's time zone.")
        self.zone = str(now.tzinfo)
        self.today = now.date()
        self.now = int(now.timestamp()) // 60

    def dates(self, days: np.ndarray) -> pl.Series:
        return pl.Series(np.datetime64(self.today) + days.astype("timedelta64[D]"))

    def minutes(self, days: np.ndarray, minute_of_day: np.ndarray | int) -> np.ndarray:
        """A daytime hour on the ward's clock. Counted from noon, since clocks change at night."""
        noon = pl.select(to_instant(pl.lit(self.dates(days).dt.combine(time(12))), self.zone)).to_series()
        return noon.dt.epoch("s").to_numpy() // 60 + minute_of_day - DAY // 2

    def timestamps(self, minutes: np.ndarray) -> pl.Series:
        microseconds = pl.Series(minutes.astype(np.int64) * 60_000_000)
        return microseconds.cast(INSTANT)

    def local_dates(self, minutes: np.ndarray) -> pl.Series:
        return pl.select(local_date(pl.lit(self.timestamps(minutes)), self.zone)).to_series()

    def is_past(self, column: str) -> pl.Expr:
        return pl.col(column).dt.epoch("s") <= self.now * 60
