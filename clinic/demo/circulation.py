"""Blood pressure through a session, and what the nurses do when it falls.

Ultrafiltration drains the blood, and the tissues refill it, faster when they are overloaded. Pressure follows
the shortfall, steeply once it passes what the patient tolerates. Sudden dips come at random, more often then.
"""

from dataclasses import dataclass

import numpy as np

from clinic.demo.cohort import Cohort
from clinic.demo.schedule import LONGEST_MINUTES

STEP_MINUTES = 5
STEPS = LONGEST_MINUTES // STEP_MINUTES + 1
STEP_HOURS = STEP_MINUTES / 60
BLOOD_L_PER_KG = 0.07
CUFF_ERROR_MMHG = 5.0
LOWEST_SBP, HIGHEST_SBP = 50, 245
# Steps between cuff readings: half an hour in a chair with a feed, and an hour in one without.
FED_CUFF_STEPS, UNFED_CUFF_STEPS = 6, 12
# A repeated low this near the end stops the session.
LAST_MINUTES = 60
# Adults whose systolic is about 100 before dialysis. They have most of a unit's lows.
CHRONIC_HYPOTENSION_SHARE = 0.11


@dataclass(frozen=True)
class Circulation:
    """One element a patient. Falls in pressure are shares of the pre-dialysis systolic."""

    usual_sbp: np.ndarray
    usual_dbp: np.ndarray
    usual_pulse: np.ndarray
    hypotension_sbp: np.ndarray
    refill_per_hour: np.ndarray
    early_fall: np.ndarray
    susceptibility: np.ndarray
    tolerated_shortfall: np.ndarray


@dataclass(frozen=True)
class Course:
    """Sessions by steps. `shortfall` is the share of blood volume not yet refilled; `cuff_sbp` may be NaN."""

    sbp: np.ndarray
    cuff_sbp: np.ndarray
    shortfall: np.ndarray
    uf_rate_l_h: np.ndarray

    @classmethod
    def blank(cls, sessions: int) -> "Course":
        return cls(*np.zeros((4, sessions, STEPS), np.float32))

    def store(self, rows: np.ndarray, part: "Course") -> None:
        for name, values in vars(part).items():
            getattr(self, name)[rows] = values

    def removed_l(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The volume removed by the start of each step."""
        rate = self.uf_rate_l_h[rows]
        return (rate.cumsum(axis=1, dtype=float) - rate) * STEP_HOURS


def draw_circulation(cohort: Cohort, rng: np.random.Generator) -> Circulation:
    count, age, child = len(cohort), cohort.age_today, cohort.child
    pressure = rng.normal(size=count).clip(-2.2, 2.5)
    sbp = np.where(child, 96 + 1.6 * age + 7 * pressure, 141 + 18 * pressure + 5 * (cohort.diabetes - 0.26))
    always_low = ~child & (rng.random(count) < CHRONIC_HYPOTENSION_SHARE)
    sbp = np.where(always_low, rng.normal(100, 5, count), sbp)
    dbp = np.where(child, 0.6 * sbp, 65 + 0.3 * (sbp - 137) - 0.35 * (age - 61))

    return Circulation(
        usual_sbp=sbp,
        usual_dbp=np.minimum(dbp + rng.normal(0, 6, count), 0.7 * sbp),
        usual_pulse=np.where(child, 110 - 2 * age, 71) + rng.normal(0, 8, count),
        hypotension_sbp=np.minimum(90, 70 + 2 * np.floor(age)),
        refill_per_hour=1.2 * rng.lognormal(-0.08 * cohort.frailty, 0.18),
        early_fall=rng.normal(-0.04 + 0.016 * pressure, 0.035),
        susceptibility=0.55 * rng.lognormal(0.12 * cohort.frailty + 0.2 * (cohort.diabetes - 0.26), 0.35),
        tolerated_shortfall=rng.normal(0.135 - 0.008 * cohort.frailty, 0.02),
    )


def run_sessions(
    circulation: Circulation,
    patient: np.ndarray,
    rng: np.random.Generator,
    *,
    pre_sbp: np.ndarray,
    oh_l: np.ndarray,
    dry_weight_kg: np.ndarray,
    uf_rate_l_h: np.ndarray,
    minutes: np.ndarray,
    dialysate_temp: np.ndarray,
    has_feed: np.ndarray,
    may_stop_early: np.ndarray,
) -> tuple[Course, np.ndarray]:
    """Run one session for each of `patient`, side by side. Returns their course, and how long each lasted."""
    count = len(patient)
    course = Course.blank(count)
    blood_l = BLOOD_L_PER_KG * dry_weight_kg
    refill = circulation.refill_per_hour[patient] * rng.lognormal(0, 0.15, count)
    susceptibility = circulation.susceptibility[patient] * rng.lognormal(0.3 * (dialysate_temp - 36.1), 0.25)
    # A pressure that starts above the patient's usual one tends to give some of that back.
    early_fall = rng.normal(circulation.early_fall[patient], 0.03)
    early_fall += 0.4 * np.log(pre_sbp / circulation.usual_sbp[patient])
    tolerated, low_sbp = circulation.tolerated_shortfall[patient], circulation.hypotension_sbp[patient]

    sway_noise, cuff_noise = rng.normal(size=(2, STEPS, count))
    dip_chance, dip_depth = rng.random((2, STEPS, count))
    usual_interval = np.where(has_feed, FED_CUFF_STEPS, UNFED_CUFF_STEPS)
    cuff_interval = usual_interval + rng.choice([-1, 0, 1], (STEPS, count), p=[0.15, 0.7, 0.15])
    shortfall, sway, dip, paused_until = np.zeros((4, count))
    next_cuff = np.where(has_feed, 1, cuff_interval[0])

    for step in range(STEPS):
        running = step * STEP_MINUTES < minutes
        strain = np.maximum(shortfall - tolerated, 0)
        settled = early_fall * (1 - np.exp(-step / 8))
        sbp = pre_sbp * np.exp(sway - dip - settled - susceptibility * (shortfall + 2.5 * strain))
        sbp = sbp.clip(LOWEST_SBP, HIGHEST_SBP)
        rate = uf_rate_l_h * (running & (step >= paused_until))
        cuff = np.where(
            running & (step >= next_cuff), np.rint(sbp + CUFF_ERROR_MMHG * cuff_noise[step]), np.nan
        )
        course.sbp[:, step], course.cuff_sbp[:, step] = sbp, cuff
        course.shortfall[:, step], course.uf_rate_l_h[:, step] = shortfall, rate

        # Nurses know only what the cuff shows: they pause ultrafiltration, resume it lower, and check sooner.
        low = cuff < low_sbp
        uf_rate_l_h = np.where(low & (step >= paused_until), 0.75 * uf_rate_l_h, uf_rate_l_h)
        repeated = low & (paused_until > 0)
        stopping = repeated & may_stop_early & (minutes - step * STEP_MINUTES <= LAST_MINUTES)
        minutes = np.where(stopping, (step + 1) * STEP_MINUTES, minutes)
        paused_until[low] = step + 4
        next_cuff = np.where(np.isnan(cuff), next_cuff, step + np.where(low, 3, cuff_interval[step]))

        oh_l = oh_l - rate * STEP_HOURS
        refilling = refill * np.exp(12 * np.minimum(oh_l / dry_weight_kg - 0.015, 0.05)) * shortfall
        shortfall = shortfall + (rate / blood_l - refilling) * STEP_HOURS
        sway = 0.88 * sway + 0.022 * sway_noise[step]
        dips = dip_chance[step] < 0.001 + susceptibility * (0.03 * shortfall + 0.4 * strain)
        dip = 0.8 * dip + dips * (0.1 + 0.25 * dip_depth[step])

    return course, minutes


def cuff_values(
    circulation: Circulation,
    patient: np.ndarray,
    sbp: np.ndarray,
    shortfall: np.ndarray | float,
    pulse_today: np.ndarray,
    rng: np.random.Generator,
) -> dict[str, np.ndarray]:
    """The whole cuff reading that goes with a measured systolic."""
    dbp = circulation.usual_dbp[patient] * (sbp / circulation.usual_sbp[patient]) ** 0.55
    dbp = np.rint(dbp + rng.normal(0, 3.5, len(sbp))).clip(22, np.maximum(sbp - 12, 22))
    pulse = pulse_today * (1 + 0.5 * shortfall) + rng.normal(0, 3, len(sbp))
    return {
        "sbp": sbp,
        "dbp": dbp,
        "map": np.rint((sbp + 2 * dbp) / 3),
        "pulse": np.rint(pulse).clip(38, 180),
    }
