"""Session after session: fluid gained, a dry weight prescribed, fluid removed."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from clinic.demo.body import Body, draw_body
from clinic.demo.circulation import (
    CUFF_ERROR_MMHG,
    STEP_MINUTES,
    Circulation,
    Course,
    cuff_values,
    draw_circulation,
    run_sessions,
)
from clinic.demo.clock import DAY, Clock
from clinic.demo.cohort import Cohort
from clinic.demo.episodes import Episodes
from clinic.demo.prescription import Prescriber
from clinic.demo.schedule import Schedule
from clinic.demo.weighing import weigh

DAILY_GAIN_SHARE = 0.0165
ADULT_UF_LIMIT_L_KG_H = 0.015
CHILD_UF_LIMIT_SHARE = 0.05
OVERLOAD_SPELL_THIRST = 1.3


@dataclass(frozen=True)
class Treatment:
    """Everything that happened, in the schedule's order.

    `sessions` is a faultless record: it holds what the scale showed, and the plan as it stood at the start.
    """

    schedule: Schedule
    body: Body
    circulation: Circulation
    course: Course
    sessions: pl.DataFrame
    truth: pl.DataFrame
    dry_weights: pl.DataFrame
    pulse_today: np.ndarray
    stopped_early: np.ndarray


def treat(
    cohort: Cohort, episodes: Episodes, schedule: Schedule, clock: Clock, rng: np.random.Generator
) -> Treatment:
    """Run every session. Each patient's are taken in turn, since one leaves the fluid that the next finds."""
    body = draw_body(cohort, episodes, rng)
    circulation = draw_circulation(cohort, rng)
    settings = _machine_settings(cohort, rng)[schedule.patient]
    dialysate_temp = settings["dialysate_temp"].to_numpy()
    prescriber = Prescriber(cohort, rng)

    dry_weight = body.dry_weight_kg[schedule.patient, schedule.day_index]
    left_on = episodes.fluid_left_on()[schedule.patient, schedule.day_index] * dry_weight
    gain = _fluid_gained(cohort, schedule, rng) * dry_weight * np.where(left_on > 0, OVERLOAD_SPELL_THIRST, 1)
    in_unit = ~schedule.away & (schedule.start <= clock.now)
    # Those still to finish run their full time, which the schedule relies on to keep the board busy.
    finished = schedule.end <= clock.now

    course, minutes = Course.blank(len(schedule)), schedule.minutes.copy()
    pre_oh, post_oh, pre_weight, uf_goal, removed, prescribed = np.zeros((6, len(schedule)))
    oh, pressure_spell = prescriber.bias_kg.copy(), np.zeros(len(cohort))

    for turn in range(schedule.turn.max() + 1):
        rows = np.flatnonzero(schedule.turn == turn)
        patient, dry, hours = schedule.patient[rows], dry_weight[rows], schedule.planned_minutes[rows] / 60
        # Outside a spell, someone left well overloaded drinks less, so that overload levels off.
        gain[rows] *= np.exp(-15 * np.maximum((oh[patient] - left_on[rows]) / dry - 0.02, 0))
        pre_oh[rows] = oh[patient] + gain[rows]
        pre_weight[rows] = weigh(dry + pre_oh[rows], rng)

        prescribed[rows] = prescriber.review(patient, schedule.start[rows], dry, in_unit[rows])
        limit = dry * np.where(cohort.child[patient], CHILD_UF_LIMIT_SHARE, ADULT_UF_LIMIT_L_KG_H * hours)
        excess = pre_weight[rows] - prescribed[rows] - left_on[rows]
        uf_goal[rows] = excess.clip(0, np.floor(limit * 10) / 10).round(1)

        pressure_spell[patient] = rng.normal(0.9 * pressure_spell[patient], 0.022)
        overload = pre_oh[rows] / dry - 0.038
        pressure = rng.lognormal(1.6 * overload + pressure_spell[patient], 0.085)
        part, minutes[rows] = run_sessions(
            circulation,
            patient,
            rng,
            pre_sbp=circulation.usual_sbp[patient] * pressure,
            oh_l=pre_oh[rows],
            dry_weight_kg=dry,
            uf_rate_l_h=uf_goal[rows] / hours,
            minutes=schedule.minutes[rows],
            dialysate_temp=dialysate_temp[rows],
            has_feed=cohort.has_feed[patient],
            may_stop_early=finished[rows],
        )

        course.store(rows, part)
        removed[rows] = part.removed_l()[:, -1]
        oh[patient] = post_oh[rows] = pre_oh[rows] - removed[rows]
        lows = (part.cuff_sbp < circulation.hypotension_sbp[patient, None]).sum(axis=1)
        prescriber.note(patient, lows > 0)

    stopped_early = minutes < schedule.minutes
    schedule = replace(schedule, minutes=minutes)
    pulse_today = rng.normal(circulation.usual_pulse[schedule.patient], 5.5)
    key = {"patient_id": cohort.patient_id[schedule.patient], "started_at": clock.timestamps(schedule.start)}
    sessions = pl.DataFrame(
        {
            **key,
            "ended_at": clock.timestamps(schedule.end),
            "planned_minutes": schedule.planned_minutes,
            "pre_weight_kg": pre_weight,
            "post_weight_kg": weigh(dry_weight + post_oh, rng),
            **_charted_pressures(schedule, circulation, course, pulse_today, rng),
            "body_temp_c": rng.normal(36.4, 0.28, len(schedule)).round(1),
            "uf_goal_ml": np.rint(uf_goal * 1000).astype(int),
            "uf_removed_ml": np.rint(removed * 1000).astype(int),
        }
    ).hstack(settings)

    truth = pl.DataFrame(
        {
            **key,
            "true_dry_weight_kg": dry_weight,
            "prescribed_dry_weight_kg": prescribed,
            "true_gain_l": gain,
            "true_pre_oh_l": pre_oh,
            "true_post_oh_l": post_oh,
            "starting_uf_goal_ml": sessions["uf_goal_ml"],
            "starting_planned_minutes": schedule.planned_minutes,
            "stopped_for_hypotension": stopped_early,
            "has_feed": cohort.has_feed[schedule.patient],
        }
    )

    dry_weights = prescriber.table(cohort, clock)
    return Treatment(
        schedule, body, circulation, course, sessions, truth, dry_weights, pulse_today, stopped_early
    )


def _fluid_gained(cohort: Cohort, schedule: Schedule, rng: np.random.Generator) -> np.ndarray:
    """Since the last session, as a share of dry weight. The gain slows over a long break."""
    days = np.where(schedule.turn == 0, 2, (schedule.start - np.roll(schedule.end, 1)) / DAY)
    thirst = DAILY_GAIN_SHARE * rng.lognormal(0, 0.22, len(cohort)) * np.where(cohort.child, 0.9, 1)
    return thirst[schedule.patient] * 9 * (1 - np.exp(-days / 8)) * rng.lognormal(0, 0.18, len(schedule))


def _machine_settings(cohort: Cohort, rng: np.random.Generator) -> pl.DataFrame:
    count, child = len(cohort), cohort.child
    blood_flow = np.where(child, np.minimum(5 * cohort.weight_kg, 220), rng.normal(260, 28, count))
    return pl.DataFrame(
        {
            "modality": np.where(~child & (rng.random(count) < 0.25), "HDF", "HD"),
            "dialyser": np.select(
                [child, cohort.weight_kg > 68], ["High-flux 1.0 m2", "High-flux 2.1 m2"], "High-flux 1.7 m2"
            ),
            "blood_flow": blood_flow.round(-1).astype(int),
            "dialysate_flow": np.where(child, 500, rng.choice([500, 600, 700], count, p=[0.55, 0.25, 0.2])),
            "dialysate_temp": rng.choice([35.5, 36.0, 36.5], count, p=[0.1, 0.55, 0.35]),
            "dialysate_sodium": np.rint(rng.normal(139.8, 1.3, count)).astype(int),
        }
    )


def _charted_pressures(
    schedule: Schedule,
    circulation: Circulation,
    course: Course,
    pulse_today: np.ndarray,
    rng: np.random.Generator,
) -> dict[str, np.ndarray]:
    last = np.arange(len(schedule)), schedule.minutes // STEP_MINUTES
    # Returning the blood in the circuit wins back part of the fall.
    after = 0.7 * course.sbp[last] + 0.3 * course.sbp[:, 0]
    charted: dict[str, np.ndarray] = {}
    for when, true_sbp, shortfall in (
        ("pre", course.sbp[:, 0], 0.0),
        ("post", after, course.shortfall[last]),
    ):
        sbp = np.rint(rng.normal(true_sbp, CUFF_ERROR_MMHG))
        cuff = cuff_values(circulation, schedule.patient, sbp, shortfall, pulse_today, rng)
        charted |= {f"{when}_{name}": cuff[name].astype(int) for name in ("sbp", "dbp", "pulse")}
    return charted
