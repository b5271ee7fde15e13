"""When each current patient dialyses, from the start of the record to a day after now."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from clinic.demo.clock import DAY, Clock
from clinic.demo.cohort import Cohort
from clinic.demo.episodes import Episodes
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

    A session `on_holiday` or `in_hospital` moves fluid, but leaves a gap in this unit's record.
    `day_index` is its column in a grid of patients by days.
    """

    patient: np.ndarray
    turn: np.ndarray
    start: np.ndarray
    planned_minutes: np.ndarray
    minutes: np.ndarray
    day_index: np.ndarray
    on_holiday: np.ndarray
    in_hospital: np.ndarray

    def __len__(self) -> int:
        return len(self.patient)

    @property
    def end(self) -> np.ndarray:
        return self.start + self.minutes

    @property
    def away(self) -> np.ndarray:
        return self.on_holiday | self.in_hospital


def draw_schedule(
    size: Size, cohort: Cohort, episodes: Episodes, clock: Clock, rng: np.random.Generator
) -> Schedule:
    count, days = size.current_patients, episodes.days
    weekday = (clock.today.weekday() + days) % 7
    number = np.arange(count)[:, None]
    due = (weekday < 6) & (weekday % 2 == number % 2) & (days >= cohort.admitted_day[:count, None])
    patient, column = np.nonzero(due & (rng.random(due.shape) >= MISSED_SHARE))
    day = days[column]

    usual_minutes = rng.choice([210, 240, LONGEST_MINUTES], count, p=[0.2, 0.72, 0.08])
    cut_short = 5 * rng.integers(3, 16, len(day)) * (rng.random(len(day)) < SHORTENED_SHARE)
    arrival = rng.integers(0, 35, count)[patient] + rng.integers(0, 15, len(day))
    in_hospital = episodes.in_hospital()[patient, column]
    regular = pl.DataFrame(
        {
            "patient": patient,
            "start": clock.minutes(day, SHIFT_STARTS[patient // 2 % 3] + arrival),
            "planned_minutes": usual_minutes[patient],
            "minutes": usual_minutes[patient] - cut_short,
            "on_holiday": _holidays(size, cohort, rng, patient, day) & ~in_hospital,
            "in_hospital": in_hospital,
        }
    )

    fed_adults = np.flatnonzero(cohort.current & ~cohort.child & cohort.has_feed)
    extra = _extra_sessions(regular, fed_adults, clock, rng)
    sessions = (
        pl.concat([regular, extra])
        .filter(pl.col("start") <= clock.now + DAY)
        .sort("patient", "start")
        .with_columns(turn=pl.int_range(pl.len()).over("patient"))
    )

    days_from_today = clock.local_dates(sessions["start"].to_numpy()) - clock.today
    sessions = sessions.with_columns(day_index=days_from_today.dt.total_days() - days[0])
    return Schedule(**{column.name: column.to_numpy() for column in sessions})


def _holidays(
    size: Size, cohort: Cohort, rng: np.random.Generator, patient: np.ndarray, day: np.ndarray
) -> np.ndarray:
    """A holiday for a tenth of adults, over by last week."""
    count = size.current_patients
    back = -rng.integers(7, size.session_days + 1, count)
    length = rng.integers(5, 18, count) * (rng.random(count) < 0.1) * ~cohort.child[:count]
    # The first patient is always away, since the sample session sheet is made of such sessions.
    back[0], length[0] = -13, 17
    length[cohort.admitted_day[:count] > -size.session_days] = 0
    return (day < back[patient]) & (day >= (back - length)[patient])


def _extra_sessions(
    regular: pl.DataFrame, adults: np.ndarray, clock: Clock, rng: np.random.Generator
) -> pl.DataFrame:
    """Keep the live board moving at night and on Sundays, with the `adults` furthest from another session."""
    if not len(adults):
        return regular.clear()

    nearby = regular.filter(pl.col("start") > clock.now - 4 * DAY, pl.col("patient").is_in(adults))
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
            rest = np.full(adults.max() + 1, 4 * DAY)
            np.minimum.at(rest, patient, np.maximum(begins - end, start - begins - length))
            chosen = int(adults[rest[adults].argmax()])
            if rest[chosen] >= MIN_REST_MINUTES:
                extra.append((chosen, begins, length, length, False, False))
                patient, start = np.append(patient, chosen), np.append(start, begins)
                end = np.append(end, begins + length)

    return pl.DataFrame(extra, schema=regular.schema, orient="row")
