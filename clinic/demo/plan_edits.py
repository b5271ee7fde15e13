"""Plans that staff rewrite during a session, after hypotension, to match what the patient could take."""

import numpy as np
import polars as pl

from clinic.demo.circulation import STEP_MINUTES, STEPS
from clinic.demo.clock import Clock
from clinic.demo.treatment import Treatment
from predictors.schema.kinds import KINDS, PLAN


def draw_plan_edits(
    treatment: Treatment, share: float, clock: Clock, rng: np.random.Generator
) -> pl.DataFrame:
    """A row for each edit, made just after the session's last low reading.

    `share` of the finished sessions with a low are chosen. Only the record changes, so the same seed
    gives the same pressures and fluid at any share.
    """
    schedule = treatment.schedule
    low = treatment.course.cuff_sbp < treatment.circulation.hypotension_sbp[schedule.patient, None]
    last_low_step = STEPS - 1 - low[:, ::-1].argmax(axis=1)
    finished_here = ~schedule.away & (schedule.end <= clock.now)
    chosen = finished_here & low.any(axis=1) & (rng.random(len(schedule)) < share)

    edits = treatment.sessions.select(
        "patient_id",
        "started_at",
        edited_at=clock.timestamps(schedule.start + (last_low_step + 1) * STEP_MINUTES),
        uf_goal_ml_before="uf_goal_ml",
        uf_goal_ml_after=pl.col("uf_removed_ml") // 100 * 100,
        planned_minutes_before="planned_minutes",
        planned_minutes_after=np.where(treatment.stopped_early, schedule.minutes, schedule.planned_minutes),
    )
    changed = pl.any_horizontal(pl.col(f"{name}_after") != pl.col(f"{name}_before") for name in PLAN)
    return edits.filter(chosen).filter(changed)


def as_last_edited(sessions: pl.DataFrame, edits: pl.DataFrame) -> pl.DataFrame:
    """The sessions as a record system exports them, with no trace of the plan that each began with."""
    edited = sessions.join(edits, on=KINDS["sessions"].key, how="left", maintain_order="left")
    plan = (pl.coalesce(f"{name}_after", name).alias(name) for name in PLAN)
    return edited.with_columns(plan).select(sessions.columns)
