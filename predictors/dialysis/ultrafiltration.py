"""The ward's fluid arithmetic: the gain between sessions, the ultrafiltration rate, and its limits."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal, NamedTuple, TypeVar, overload

import polars as pl

from predictors.dialysis.age import ADULT_AGE

# After a longer gap the patient was probably dialysed elsewhere, so the last weight says nothing of the gain.
LONGEST_INTERVAL = timedelta(days=4, hours=12)
# A session's length where none was planned.
USUAL_MINUTES = 240
# A shorter session is a slip in the record, and has no rate.
MIN_MINUTES = 10
# What-if curves, and the slider that reads them, run to a goal of this share of body weight.
LARGEST_GOAL_SHARE = 0.06
# Nobody sets a machine to remove less, and no volume in litres reaches it: a smaller one was meant as litres.
MIN_MILLILITRES = 10
# A plan made exactly to a limit must not cross it by a rounding error.
ROUNDING = 1e-9

Number = TypeVar("Number", float, pl.Expr)


def rate(millilitres: Number, minutes: Number, weight_kg: Number) -> Number:
    """Ultrafiltration rate in mL/kg/h, of numbers or of Polars expressions."""
    return millilitres / (minutes / 60) / weight_kg


def with_figures(sessions: pl.DataFrame) -> pl.DataFrame:
    """The sessions, with what their weights and volumes come to. A figure that lacks an input is null.

    Beside a session's own columns, each row needs the `dry_weight_kg` in force on its day, and the
    `last_started_at` and `last_post_weight_kg` of the patient's session before. It gains:

    - `gain_kg` since that session, and `gain_percent` of the reference weight.
    - `reference_kg`: the dry weight, or else the nearest weight after dialysis, or else the weight before.
    - `removed_ml`: as recorded, or else the weight lost. The goal never stands in, since it may not have been met.
    - `treated_minutes`: from start to end, or as planned where no end was recorded.
    - `uf_rate`, in mL/kg/h, from those three.
    """
    before, after = pl.col("pre_weight_kg"), pl.col("post_weight_kg")
    is_unbroken = pl.col("started_at") - pl.col("last_started_at") <= LONGEST_INTERVAL
    after_last = pl.when(is_unbroken).then("last_post_weight_kg")
    lost_ml = (1000 * (before - after)).clip(lower_bound=0)
    lasted = (pl.col("ended_at") - pl.col("started_at")).dt.total_seconds() / 60

    rows = sessions.lazy().with_columns(
        gain_kg=before - after_last,
        reference_kg=pl.coalesce("dry_weight_kg", after, after_last, before),
        removed_ml=pl.coalesce("uf_removed_ml", lost_ml),
        treated_minutes=pl.coalesce(lasted, "planned_minutes"),
    )

    minutes, weight = pl.col("treated_minutes"), pl.col("reference_kg")
    return rows.with_columns(
        gain_percent=100 * pl.col("gain_kg") / weight,
        uf_rate=pl.when(minutes >= MIN_MINUTES).then(rate(pl.col("removed_ml"), minutes, weight)),
    ).collect()


class Flag(NamedTuple):
    """How a rate stands against the unit's limits."""

    # The stylesheet's class for a badge or notice.
    level: Literal["warning", "danger"]
    text: str


class Caps(NamedTuple):
    """The most that one patient's session may remove, and how fast. None sets no cap."""

    goal_ml: float | None = None
    # In mL/kg/h.
    rate: float | None = None

    def are_exceeded(self, goal_ml: float | None, rate: float | None) -> bool:
        pairs = [(goal_ml, self.goal_ml), (rate, self.rate)]
        return any(value is not None and cap is not None and above(value, cap) for value, cap in pairs)

    def tightened(self, other: "Caps") -> "Caps":
        """The lower of each pair of caps."""
        pairs = zip(self, other, strict=True)
        return Caps(*(min((cap for cap in pair if cap is not None), default=None) for pair in pairs))


@dataclass(frozen=True)
class Limits:
    """A unit's limits: an adult's in mL/kg/h, and a child's in per cent of weight, an hour and a session."""

    note: float
    warning: float
    child_hourly: float
    child_session: float

    @overload
    def too_fast(self, rate: float, minutes: float, age: float) -> bool: ...
    @overload
    def too_fast(self, rate: pl.Expr, minutes: pl.Expr, age: pl.Expr) -> pl.Expr: ...
    def too_fast(
        self, rate: float | pl.Expr, minutes: float | pl.Expr, age: float | pl.Expr
    ) -> bool | pl.Expr:
        """Whether a rate in mL/kg/h is over the warning limit for that age."""
        hourly_percent = rate / 10
        session_percent = hourly_percent * minutes / 60

        for_child = above(hourly_percent, self.child_hourly) | above(session_percent, self.child_session)
        for_adult = above(rate, self.warning)
        return ((age < ADULT_AGE) & for_child) | ((age >= ADULT_AGE) & for_adult)

    def as_caps(self, weight_kg: float, age: float) -> Caps:
        """The largest goal and rate that are not `too_fast` for a patient of that weight and age."""
        if age >= ADULT_AGE:
            return Caps(rate=self.warning)
        # One per cent of weight is 10 mL/kg.
        return Caps(10 * self.child_session * weight_kg, 10 * self.child_hourly)

    def flag(self, rate: float, minutes: float, age: float) -> Flag | None:
        """The highest limit that a rate is over."""
        is_adult = age >= ADULT_AGE
        if not self.too_fast(rate, minutes, age):
            if is_adult and above(rate, self.note):
                return Flag("warning", f"Over {self.note:g}")
            return None

        if is_adult:
            return Flag("danger", f"Over {self.warning:g}")
        if above(rate / 10, self.child_hourly):
            return Flag("danger", f"Over {self.child_hourly:g}% an hour")
        return Flag("danger", f"Over {self.child_session:g}% a session")


@overload
def above(value: pl.Expr, limit: float | pl.Expr) -> pl.Expr: ...
@overload
def above(value: float, limit: float) -> bool: ...
def above(value: float | pl.Expr, limit: float | pl.Expr) -> bool | pl.Expr:
    """Whether a value is over a limit by more than a rounding error."""
    return value > limit + ROUNDING
