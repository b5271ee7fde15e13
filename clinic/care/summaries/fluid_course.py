"""How each patient's weights, pressures and BCM stand, how they stood, and what followed their last step."""

from datetime import date, timedelta

import polars as pl

from clinic.models.fluid import COMPARED_WITH, FluidCourse
from predictors.reporting.json_values import as_json

col = pl.col

# A week, so that one long interval is always among them.
WEIGHED_SESSIONS = 3
# Pressure varies more from day to day.
PRESSURE_SESSIONS = 6
# From one session to the next, this is two or more missed.
LONG_GAP = timedelta(days=7)


def by_patient(
    finished: pl.DataFrame, measurements: pl.DataFrame, dry_weights: pl.DataFrame, today: date
) -> dict[str, FluidCourse]:
    """Each patient's `Summary.fluid_course`."""
    steps = _last_steps(dry_weights, today)
    sessions = finished.join(steps, on="patient_id", how="left", maintain_order="left")
    bcm = measurements.join(steps, on="patient_id", how="left", maintain_order="left")

    periods = {
        "now": col("day") <= today,
        "earlier": col("day") <= today - COMPARED_WITH,
        "before_step": col("day") < col("step_on"),
        "after_step": col("day") >= col("step_on"),
    }
    parts = [_levels(sessions.filter(days), bcm.filter(days), name) for name, days in periods.items()]

    courses = pl.concat([*parts, steps, _last_gaps(finished)], how="align")
    return {
        patient: as_json(course)
        for patient, course in courses.rows_by_key("patient_id", named=True, unique=True).items()
    }


def _levels(sessions: pl.DataFrame, measurements: pl.DataFrame, name: str) -> pl.DataFrame:
    """Each patient's `FluidLevels` at the end of these records, as one column."""
    is_low = col("is_low").tail(PRESSURE_SESSIONS)
    of_sessions = sessions.group_by("patient_id").agg(
        last_session_on=col("day").last(),
        arrives_kg=col("pre_weight_kg").drop_nulls().tail(WEIGHED_SESSIONS).mean(),
        leaves_kg=col("post_weight_kg").drop_nulls().tail(WEIGHED_SESSIONS).mean(),
        pre_sbp=col("pre_sbp").tail(PRESSURE_SESSIONS).mean(),
        low_sessions=is_low.sum(),
        cuff_sessions=is_low.count(),
    )

    of_bcm = (
        measurements.filter("pre_dialysis")
        .group_by("patient_id")
        .agg(col("oh_l", "normal_weight_kg").last(), bcm_on=col("day").last())
    )
    levels = pl.concat([of_sessions, of_bcm], how="align")
    return levels.select("patient_id", pl.struct(pl.exclude("patient_id")).alias(name))


def _last_steps(dry_weights: pl.DataFrame, today: date) -> pl.DataFrame:
    steps = dry_weights.filter(col("set_on") <= today).select(
        "patient_id",
        step_on="set_on",
        step_from_kg=col("dry_weight_kg").shift().over("patient_id"),
        step_to_kg="dry_weight_kg",
    )
    return steps.filter(col("step_from_kg") != col("step_to_kg")).unique("patient_id", keep="last")


def _last_gaps(finished: pl.DataFrame) -> pl.DataFrame:
    gaps = finished.select("patient_id", back_on="day", gap=col("day").diff().over("patient_id"))
    last = gaps.filter(col("gap") >= LONG_GAP).unique("patient_id", keep="last")
    return last.select("patient_id", "back_on", gap_days=col("gap").dt.total_days())
