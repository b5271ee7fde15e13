"""What each BCM measurement means: whether it was from before dialysis, and the weight that goes with it."""

from datetime import timedelta

import polars as pl

from predictors.dialysis.age import ADULT_AGE, age_in_years
from predictors.dialysis.ultrafiltration import USUAL_MINUTES
from predictors.history import History
from predictors.timeline import following, in_force, latest

col = pl.col

# A measurement this soon after the recorded start was taken before any fluid to speak of came off.
CONNECTING = timedelta(minutes=20)
# One this soon after the end is still a post-dialysis measurement.
AFTER_SESSION = timedelta(hours=3)
# One this soon before a session can take that session's weight and pressure.
BEFORE_SESSION = timedelta(hours=2)
# Measurements this close belong to one visit.
ONE_VISIT = timedelta(hours=12)

# A rough normal ECW where none is recorded: litres a kilogram, and for an adult of unknown weight.
NORMAL_ECW_L_PER_KG = 0.22
NORMAL_ADULT_ECW_L = 15.0


def measurements(history: History) -> pl.DataFrame:
    """The history's BCM measurements, in order of patient and time, with these columns added.

    - `day`: the local day, and the patient's `age` on it.
    - `pre_dialysis`: not taken during or just after a session. Only these can show overload.
    - `sbp`: its own or, before dialysis, its session's.
    - `normal_weight_kg`: weight − OH, for the first of a visit to have a weight. Later ones often copy it.
    - `oh_percent`: OH as a share of ECW, where that was measured.
    - `normal_ecw_l`: ECW − OH, or else a rough guess. Null for a child of unknown weight.
    """
    rows = history.bcm.with_columns(at="measured_at", day=history.local_date(col("measured_at")))
    rows = rows.with_columns(pre_dialysis=_is_pre_dialysis(rows, history))

    session = _coming_session(rows, history)
    weight = pl.coalesce("weight_kg", pl.when("pre_dialysis").then(session["pre_weight_kg"]))
    rows = rows.with_columns(
        weight_kg=weight,
        sbp=pl.coalesce("sbp", pl.when("pre_dialysis").then(session["pre_sbp"])),
        oh_percent=100 * col("oh_l") / col("ecw_l"),
    )

    last_weighed_at = pl.when(col("weight_kg").is_not_null()).then("at").shift().forward_fill()
    begins_visit = (col("at") - last_weighed_at.over("patient_id") >= ONE_VISIT).fill_null(True)
    rows = rows.with_columns(normal_weight_kg=pl.when(begins_visit).then(col("weight_kg") - col("oh_l")))
    return _with_normal_ecw(rows, history)


def _is_pre_dialysis(rows: pl.DataFrame, history: History) -> pl.Series:
    planned_end = col("started_at") + pl.duration(minutes=col("planned_minutes").fill_null(USUAL_MINUTES))
    sessions = history.sessions.select("patient_id", "started_at", end=pl.coalesce("ended_at", planned_end))
    is_drained = col("at").is_between(col("started_at") + CONNECTING, col("end") + AFTER_SESSION)

    # With no session on record that day, only the day's first measurement is surely from before one.
    patient_day = pl.struct("patient_id", "day")
    session_days = sessions.select("patient_id", day=history.local_date(col("started_at"))).to_struct()
    is_placed = patient_day.is_in(session_days.implode()) | patient_day.is_first_distinct()

    with_session = latest(rows.select("patient_id", "at", "day"), sessions, "started_at")
    return with_session.select(is_placed & ~is_drained.fill_null(False)).to_series()


def _coming_session(rows: pl.DataFrame, history: History) -> pl.DataFrame:
    """For each measurement, the weight and pressure of the session that was about to begin, or just had."""
    sessions = history.sessions.select("patient_id", "started_at", "pre_weight_kg", "pre_sbp")
    earliest_starts = rows.select("patient_id", at=col("at") - CONNECTING)
    within = f"{(CONNECTING + BEFORE_SESSION).seconds}s"
    return following(earliest_starts, sessions, "started_at", within)


def _with_normal_ecw(rows: pl.DataFrame, history: History) -> pl.DataFrame:
    dry_weights = history.dry_weights.select("patient_id", "set_on", "dry_weight_kg")
    births = history.patients.select("patient_id", "birth_date")
    known = in_force(rows, dry_weights, "set_on", history.time_zone)
    known = known.join(births, on="patient_id", how="left", maintain_order="left")

    body_weight = pl.coalesce("dry_weight_kg", col("normal_weight_kg").forward_fill().over("patient_id"))
    age = age_in_years(col("birth_date"), col("day"))
    normal_ecw = pl.coalesce(
        col("ecw_l") - col("oh_l"),
        NORMAL_ECW_L_PER_KG * body_weight,
        pl.when(age >= ADULT_AGE).then(NORMAL_ADULT_ECW_L),
    )
    return known.select(*rows.columns, age=age, normal_ecw_l=normal_ecw)
