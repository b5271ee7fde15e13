"""What the cuff and the dialysis machine record during a session."""

import numpy as np
import polars as pl

from clinic.demo.circulation import STEP_MINUTES, STEPS, cuff_values
from clinic.demo.clock import Clock
from clinic.demo.cohort import Cohort
from clinic.demo.treatment import Treatment

KEY = ["session", "minute"]


def readings_table(
    cohort: Cohort, treatment: Treatment, machine_feed_from: int, clock: Clock, rng: np.random.Generator
) -> pl.DataFrame:
    """A row a minute where and when there is a feed. Otherwise, nurses chart the machine with each cuff."""
    schedule = treatment.schedule
    fed = np.flatnonzero(
        ~schedule.away & cohort.has_feed[schedule.patient] & (schedule.end > machine_feed_from)
    )
    row, minute = np.nonzero(np.arange(STEPS * STEP_MINUTES) <= schedule.minutes[fed, None])
    feed = pl.DataFrame({"session": fed[row], "minute": minute})

    cuffs = _cuff_readings(treatment, rng).join(feed, on=KEY, how="full", coalesce=True).sort(KEY)
    session, minute = (cuffs[name].to_numpy() for name in KEY)
    return cuffs.select(
        treatment.sessions["patient_id"][session],
        clock.timestamps(schedule.start[session] + minute).alias("measured_at"),
        pl.exclude(KEY),
    ).hstack(_machine_readings(treatment, session, minute, rng))


def _cuff_readings(treatment: Treatment, rng: np.random.Generator) -> pl.DataFrame:
    schedule, course = treatment.schedule, treatment.course
    session, step = np.nonzero(~np.isnan(course.cuff_sbp) & ~schedule.away[:, None])
    values = cuff_values(
        treatment.circulation,
        schedule.patient[session],
        course.cuff_sbp[session, step],
        course.shortfall[session, step],
        treatment.pulse_today[session],
        rng,
    )
    # Anywhere within its step, so still before the nurse's response in the next.
    minute = step * STEP_MINUTES + rng.integers(0, STEP_MINUTES, len(step))
    return pl.DataFrame({"session": session, "minute": minute} | _whole(values))


def _machine_readings(
    treatment: Treatment, session: np.ndarray, minute: np.ndarray, rng: np.random.Generator
) -> pl.DataFrame:
    schedule, course = treatment.schedule, treatment.course
    step, into_step = np.divmod(minute, STEP_MINUTES)

    def between_steps(track: np.ndarray) -> np.ndarray:
        here, following = track[session, step], track[session, np.minimum(step + 1, STEPS - 1)]
        return here + (following - here) * into_step / STEP_MINUTES

    def wander(sd: float) -> np.ndarray:
        return between_steps(rng.standard_normal(course.sbp.shape, np.float32).cumsum(axis=1)) * sd

    def resistance() -> np.ndarray:
        """Of the patient's vascular access, and of today's needle."""
        access = rng.lognormal(0, 0.16, schedule.patient.max() + 1)
        return access[schedule.patient[session]] * rng.lognormal(0, 0.1, len(schedule))[session]

    def prescribed(name: str) -> np.ndarray:
        return treatment.sessions[name].to_numpy()[session]

    uf_rate = 1000 * course.uf_rate_l_h[session, step]
    paused = (uf_rate == 0) & (prescribed("uf_goal_ml") > 0) & (minute < schedule.minutes[session])
    blood_flow = prescribed("blood_flow") * np.minimum(0.6 + 0.1 * minute, 1) * np.where(paused, 0.8, 1)
    # Blood thickens as water leaves it, and both lines carry a little of the patient's own pressure.
    viscosity = 0.93 + 0.8 * between_steps(course.shortfall)
    fall = course.sbp[session, 0] - between_steps(course.sbp)
    suction = 0.5 * blood_flow * resistance() * viscosity + 0.12 * fall + wander(0.9)
    venous = 0.47 * blood_flow * resistance() * viscosity - 0.15 * fall + wander(0.9)
    filtration = np.where((treatment.sessions["modality"] == "HDF").to_numpy()[session], 130, 30)
    measured = {
        "arterial_pressure": -rng.normal(suction, 2.5).clip(5, 300),
        "venous_pressure": rng.normal(venous, 2.5).clip(5, 300),
        "tmp": rng.normal((filtration + uf_rate / 25) * viscosity + 0.04 * minute, 2),
        "blood_flow": blood_flow,
        "dialysate_flow": prescribed("dialysate_flow"),
        "uf_rate": uf_rate,
        "uf_volume": 1000 * between_steps(course.removed_l()),
    }
    return pl.DataFrame(
        {
            **_whole(measured),
            "dialysate_temp": rng.normal(prescribed("dialysate_temp"), 0.04).round(1),
            "dialysate_sodium": prescribed("dialysate_sodium"),
            "conductivity": rng.normal(prescribed("dialysate_sodium") / 10, 0.04).round(1),
        }
    )


def _whole(columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: np.rint(values).astype(np.int32) for name, values in columns.items()}
