"""When each current patient dialyses, from the start of the record to a day after now."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from clinic.demo.clock import DAY, Clock
from clinic.demo.cohort import Cohort
from clinic.demo.size import Size

SHIFT_STARTS = np.array([6 * 60 + 30, 11 * 60 + 45, 17 * 60])
SESSIONS_A_MONTH = 13
LONGEST_MINUTES = 270
MISSED_SHARE = 0.012
SHORTENED_SHARE = 0.04
RUNNING_NOW = 4
RUNNING_LATER = 2
MIN_REST_MINUTES = 6 * 60


@dataclass(frozen=True)
class Schedule:
    """One element a session, by patient and then time. `turn` counts a patient's sessions from 0.

    An `away` session happens at another unit: it moves fluid, but leaves a gap in this unit's record.
    """

    patient: np.ndarray
    turn: np.ndarray
    start: np.ndarray
    planned_minutes: np.ndarray
    minutes: np.ndarray
    away: np.ndarray

    def __len__(self) -> int:
        return len(self.patient)

    @property
    def end(self) -> np.ndarray:
        return self.start + self.minutes


def draw_schedule(size: Size, cohort: Cohort, clock: Clock, rng: np.random.Generator) -> Schedule:
    count = size.current_patients
    days = np.arange(-size.session_days, 3)
    weekday = (clock.today.weekday() + days) % 7
    number = np.arange(count)[:, None]
    due = (weekday < 6) & (weekday % 2 == number % 2) & (days >= cohort.admitted_day[:count, None])
    patient, column = np.nonzero(due & (rng.random(due.shape) >= MISSED_SHARE))
    day = days[column]

    usual_minutes = rng.choice([210, 240, LONGEST_MINUTES], count, p=[0.2, 0.72, 0.08])
    cut_short = 5 * rng.integers(3, 16, len(day)) * (rng.random(len(day)) < SHORTENED_SHARE)
    arrival = rng.integers(0, 35, count)[patient] + rng.integers(0, 15, len(day))
    regular = pl.DataFrame(
        {
            "patient": patient,
            "start": clock.minutes(day, SHIFT_STARTS[patient // 2 % 3] + arrival),
            "planned_minutes": usual_minutes[patient],
            "minutes": usual_minutes[patient] - cut_short,
            "away": _absences(size, cohort, rng, patient, day),
        }
    )
    extra = _extra_sessions(regular, count - size.children, clock, rng)
    sessions = (
        pl.concat([regular, extra])
        .filter(pl.col("start") <= clock.now + DAY)
        .sort("patient", "start")
        .with_columns(turn=pl.int_range(pl.len()).over("patient"))
    )
    return Schedule(**{column.name: column.to_numpy() for column in sessions})


def _absences(
    size: Size, cohort: Cohort, rng: np.random.Generator, patient: np.ndarray, day: np.ndarray
) -> np.ndarray:
    """A holiday or a hospital stay for a quarter of adults, over by last week."""
    count = size.current_patients
    back = -rng.integers(7, size.session_days + 1, count)
    length = rng.integers(5, 18, count) * (rng.random(count) < 0.25) * ~cohort.child[:count]
    # The first patient is always away, since the sample session sheet is made of such sessions.
    back[0], length[0] = -13, 17
    length[cohort.admitted_day[:count] > -size.session_days] = 0
    return (day < back[patient]) & (day >= (back - length)[patient])


def _extra_sessions(
    regular: pl.DataFrame, adults: int, clock: Clock, rng: np.random.Generator
) -> pl.DataFrame:
    """Keep the live board moving at night and on Sundays, with the adults furthest from another session."""
    nearby = regular.filter(pl.col("start") > clock.now - 4 * DAY, pl.col("patient") < adults)
    patient, start, minutes = (nearby[name].to_numpy() for name in ("patient", "start", "minutes"))
    end = start + minutes
    length, look_ahead = 210, 20
    extra = []
    for moment in range(clock.now, clock.now + DAY, look_ahead):
        # Those running now began long enough ago for the live model to have a full window.
        wanted, lead_in = (RUNNING_NOW, 45) if moment == clock.now else (RUNNING_LATER, 0)
        running = np.sum((start <= moment - lead_in) & (end > moment + look_ahead))
        for _ in range(wanted - running):
            begins = moment - lead_in - int(rng.integers(0, 2 * lead_in + look_ahead))
            rest = np.full(adults, 4 * DAY)
            np.minimum.at(rest, patient, np.maximum(begins - end, start - begins - length))
            chosen = int(rest.argmax())
            if rest[chosen] >= MIN_REST_MINUTES:
                extra.append((chosen, begins, length, length, False))
                patient, start = np.append(patient, chosen), np.append(start, begins)
                end = np.append(end, begins + length)
    return pl.DataFrame(extra, schema=regular.schema, orient="row")
