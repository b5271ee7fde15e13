"""Finds weights that a body cannot have had, such as a slip of the finger or a wheelchair on the scale.

A change of weight is read as water, so one wrong weight becomes litres of overload. Each weighing is set
against the last one that was trusted. The limits are Euvolem's own, set wide of ordinary gains and losses.
"""

from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import polars as pl

from predictors.dialysis.ultrafiltration import USUAL_MINUTES
from predictors.history import History
from predictors.reporting.wording import day
from predictors.timeline import latest

BEFORE, AFTER, BCM = "pre-dialysis weight", "post-dialysis weight", "BCM weight"

# Weighings closer than this belong to one visit.
VISIT_GAP_HOURS = 12
# A BCM measurement this close to a session's start is of the same body as its pre-dialysis weight.
SAME_BODY_HOURS = 2
# After this long, any weight is possible.
MAX_GAP_DAYS = 90
# A doubtful latest weight stops estimates for this long. Then it is simply missing.
DOUBT_DAYS = 14

# Clothes, a meal, the rinse-back and another scale.
SLACK_SHARE, MAX_SLACK_KG = 0.04, 2.0
# All of these are shares of body weight.
REMOVED_AN_HOUR, MAX_REMOVED, USUAL_REMOVED = 0.02, 0.08, 0.05
GAIN, GAIN_A_DAY, MAX_GAIN = 0.03, 0.022, 0.13
LOSS, LOSS_A_DAY, MAX_LOSS = 0.02, 0.003, 0.15
# A bad weekend is real, and is what an estimate must show. It adds no more than this to the usual weight.
ABOVE_USUAL, MAX_ABOVE_USUAL_KG = 0.08, 6.0
# Under the lightest wheelchair.
MAX_GAIN_KG = 9.0

col = pl.col


class Weighing(NamedTuple):
    number: int
    patient_id: str
    hour: float
    source: str
    kg: float
    # After a session: the weight before it, less the fluid removed. For a BCM: its weight − OH.
    implied_kg: float | None


@dataclass(frozen=True)
class Screened:
    """A history without its doubtful weights, and every weighing with the reason to doubt it, if any."""

    # A BCM measurement goes with its weight, from which the device calculates OH.
    history: History
    weighings: pl.DataFrame

    def doubt(self, prediction_times: pl.DataFrame, *, on_arrival: bool = False) -> pl.Series:
        """Why the latest weight, or the latest taken `on_arrival`, cannot be used; null where it can."""
        weighings = self.weighings.filter("on_arrival") if on_arrival else self.weighings
        doubts = weighings.select("patient_id", "weighed_at", "doubt")
        found = latest(prediction_times.select("patient_id", "at"), doubts, "weighed_at")

        is_recent = col("at") - col("weighed_at") <= pl.duration(days=DOUBT_DAYS)
        return found.select(pl.when(is_recent).then("doubt")).to_series()

    def with_skipped_bcm(self, prediction_times: pl.DataFrame) -> pl.DataFrame:
        """Add the time and weight of the latest BCM measurement left out, as `skipped_at` and `skipped_kg`."""
        skipped = self.weighings.filter(source=BCM).drop_nulls("doubt")
        skipped = skipped.select("patient_id", skipped_at="weighed_at", skipped_kg="kg")
        return latest(prediction_times, skipped, "skipped_at")


def skipped_bcm_reason(row: dict[str, Any], used_at: datetime) -> str:
    """Say so where a row of `with_skipped_bcm` left out a later measurement than the one that it used."""
    if row["skipped_at"] is None or row["skipped_at"] < used_at:
        return ""
    return (
        f"The BCM measurement of {day(row['skipped_at'])} is left out, because its weight of "
        f"{row['skipped_kg']:.1f} kg does not fit the others."
    )


def screen(history: History) -> Screened:
    """Judge every weight on record by the patient's earlier ones."""
    weighings = _weighings(history)
    listed = map(Weighing._make, weighings.select(Weighing._fields).iter_rows())

    expected: dict[int, float] = {}
    for _, of_one_patient in groupby(listed, attrgetter("patient_id")):
        course = _Course(expected)
        for weighing in of_one_patient:
            course.add(weighing)

    expected_kg = col("number").replace_strict(expected, default=None, return_dtype=pl.Float64)
    weighings = weighings.with_columns(expected_kg=expected_kg)
    doubted = weighings.drop_nulls("expected_kg")
    sentences = doubted.select("number", doubt=_sentence(history))

    def is_doubted(source: str) -> pl.Expr:
        return pl.int_range(pl.len(), dtype=pl.UInt32).is_in(doubted.filter(source=source)["row"].implode())

    sessions = history.sessions.with_columns(
        pl.when(~is_doubted(BEFORE)).then("pre_weight_kg"), pl.when(~is_doubted(AFTER)).then("post_weight_kg")
    )
    return Screened(
        replace(history, sessions=sessions, bcm=history.bcm.filter(~is_doubted(BCM))),
        weighings.join(sentences, on="number", how="left", maintain_order="left"),
    )


def _weighings(history: History) -> pl.DataFrame:
    """Every weight in order of time, with its `row` in its own table."""
    sessions, bcm = history.sessions.with_row_index("row"), history.bcm.with_row_index("row")
    planned = pl.duration(minutes=col("planned_minutes").fill_null(USUAL_MINUTES).cast(pl.Int64))

    def listed(table: pl.DataFrame, source: str, **columns: str | pl.Expr) -> pl.DataFrame:
        return table.select("row", "patient_id", source=pl.lit(source), **columns)

    parts = [
        listed(bcm, BCM, weighed_at="measured_at", kg="weight_kg", implied_kg=col("weight_kg") - col("oh_l")),
        listed(sessions, BEFORE, weighed_at="started_at", kg="pre_weight_kg"),
        listed(
            sessions,
            AFTER,
            weighed_at=pl.coalesce("ended_at", col("started_at") + planned),
            kg="post_weight_kg",
            implied_kg=col("pre_weight_kg") - col("uf_removed_ml") / 1000,
        ),
    ]
    weighings = pl.concat(parts, how="diagonal").drop_nulls("kg")
    weighings = weighings.sort("patient_id", "weighed_at", maintain_order=True).with_row_index("number")

    hour = col("weighed_at").dt.epoch("s") / 3600
    opens_visit = (hour.diff().over("patient_id") >= VISIT_GAP_HOURS).fill_null(True)
    return weighings.with_columns(
        hour=hour, on_arrival=(col("source") == BEFORE) | ((col("source") == BCM) & opens_visit)
    )


def _sentence(history: History) -> pl.Expr:
    return pl.format(
        "The {} of {} kg on {} does not fit this patient's other weights (about {} kg). Check that "
        "visit's weights for a typing slip or a wheelchair. A real change counts by its third visit.",
        "source",
        col("kg").round(1),
        history.local_date(col("weighed_at")).dt.strftime("%-d %b %Y"),
        col("expected_kg").round(1),
    )


def _slack(kg: float) -> float:
    return min(SLACK_SHARE * kg, MAX_SLACK_KG)


@dataclass
class _Course:
    """One patient's weights, judged in order of time."""

    # For each doubted weighing, by its number, the weight that it should have been near.
    expected: dict[int, float]
    trusted: Weighing | None = None
    previous: Weighing | None = None
    # The first weight of each visit, trusted or not, so that a lasting change comes to be believed.
    arrivals: list[float] = field(default_factory=list)
    # The trusted pre-dialysis weight of the visit in hand, and whether its session has ended.
    starting_kg: float | None = None
    dialysed: bool = False
    # Weight − OH at each trusted BCM measurement.
    normohydration: list[float] = field(default_factory=list)

    def add(self, weighing: Weighing) -> None:
        previous, self.previous = self.previous, weighing
        arrives = previous is None or weighing.hour - previous.hour >= VISIT_GAP_HOURS
        if arrives:
            self.starting_kg = None

        # Nobody is weighed on the machine, so a BCM often carries a copy of the pre-dialysis weight.
        if weighing.source == BCM and weighing.kg == self.starting_kg:
            return

        expected_kg = self._expected_instead(weighing, arrives)
        if expected_kg is None or self._overrules_bcm(weighing):
            self._trust(weighing)
        else:
            self.expected[weighing.number] = expected_kg

        if arrives:
            self.arrivals.append(weighing.kg)

    def _trust(self, weighing: Weighing) -> None:
        same_visit = self.trusted is not None and weighing.hour - self.trusted.hour < VISIT_GAP_HOURS
        self.dialysed = weighing.source == AFTER or (self.dialysed and same_visit)
        self.trusted = weighing

        if weighing.source == BEFORE:
            self.starting_kg = weighing.kg
        elif weighing.source == BCM and weighing.implied_kg:
            self.normohydration.append(weighing.implied_kg)

    def _expected_instead(self, weighing: Weighing, arrives: bool) -> float | None:
        """The weight that this one is too far from; None where it is believable."""
        trusted, kg = self.trusted, weighing.kg
        if trusted is None:
            return None

        slack, hours = _slack(trusted.kg), weighing.hour - trusted.hour
        if weighing.source == AFTER and self.starting_kg and weighing.implied_kg:
            return None if abs(kg - weighing.implied_kg) <= slack else weighing.implied_kg

        if hours < VISIT_GAP_HOURS:
            removed = trusted.kg * min(REMOVED_AN_HOUR * hours, MAX_REMOVED)
            return None if -removed - slack <= kg - trusted.kg <= slack else trusted.kg

        if self._follows_last_visit(weighing, trusted, arrives):
            return None

        usual = _usual(self.arrivals if arrives else self.arrivals[:-1])
        near_usual = -slack <= kg - usual <= min(ABOVE_USUAL * usual, MAX_ABOVE_USUAL_KG)
        return None if near_usual or _is_measured_fluid(weighing, self.normohydration) else usual

    def _follows_last_visit(self, weighing: Weighing, trusted: Weighing, arrives: bool) -> bool:
        days = (weighing.hour - trusted.hour) / 24
        gain = min(trusted.kg * min(GAIN + GAIN_A_DAY * days, MAX_GAIN), MAX_GAIN_KG)

        loss = min(LOSS + LOSS_A_DAY * days, MAX_LOSS)
        if not self.dialysed or not (arrives or weighing.source == BEFORE):
            loss += USUAL_REMOVED

        return days > MAX_GAP_DAYS or -loss * trusted.kg <= weighing.kg - trusted.kg <= gain

    def _overrules_bcm(self, weighing: Weighing) -> bool:
        """Where a BCM and the scale disagree before a session, doubt the BCM if it is the less usual."""
        bcm = self.trusted
        if weighing.source != BEFORE or bcm is None or bcm.source != BCM or len(self.arrivals) < 2:
            return False

        usual = _usual(self.arrivals[:-1])
        if weighing.hour - bcm.hour > SAME_BODY_HOURS or abs(bcm.kg - usual) <= abs(weighing.kg - usual):
            return False

        if _is_measured_fluid(bcm, self.normohydration[:-1]):
            return False

        self.expected[bcm.number] = weighing.kg
        del self.normohydration[-1:]
        return True


def _is_measured_fluid(weighing: Weighing, earlier_normohydration: list[float]) -> bool:
    """Whether a BCM finds the whole change to be water, which no wheelchair is."""
    if weighing.source != BCM or weighing.implied_kg is None or not earlier_normohydration:
        return False
    return abs(weighing.implied_kg - earlier_normohydration[-1]) <= _slack(weighing.kg)


def _usual(arrivals: list[float]) -> float:
    """The median of the last three, or the latest of fewer."""
    return sorted(arrivals[-3:])[1] if len(arrivals) >= 3 else arrivals[-1]
