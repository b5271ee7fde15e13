"""The moments at which a forecast is made, a session's start and each cuff reading, and what came next."""

from datetime import date

import polars as pl

from predictors.dialysis.session_span import with_spans
from predictors.families.idh_live.forecast_inputs import LATEST, MACHINE_CHANNELS, meets
from predictors.families.idh_live.inputs import CHANNELS, window
from predictors.families.idh_live.windows import cuff_readings, features
from predictors.history import History
from predictors.hypotension.definitions import FORECASTS
from predictors.hypotension.labels import SESSION_KEY
from predictors.timeline import following, latest


def moments(history: History, since: date = date.min, earlier: int = 0) -> pl.DataFrame:
    """The features at each moment, in order of time, with its session's `day` and the next reading.

    That is `next_at`, `next_sbp` and a label for each forecast, all null after a session's last reading.
    It gives every moment `since` that day, and at most so many `earlier` ones.
    """
    sessions = with_spans(history.sessions).drop_nulls("pre_sbp")
    starts = sessions.select(*SESSION_KEY, at="started_at", sbp="pre_sbp")
    readings = cuff_readings(history).select(*SESSION_KEY, at="measured_at", sbp="sbp")

    times = (
        pl.concat([starts, readings])
        .unique([*SESSION_KEY, "at"], keep="last")
        .join(sessions.select(*SESSION_KEY, "closed_at"), on=SESSION_KEY)
        .sort("started_at", "patient_id", "at")
        .with_columns(pl.col("at", "sbp").shift(-1).over(SESSION_KEY).name.prefix("next_"))
        .filter(pl.col("at") < pl.col("closed_at"))
        .with_columns(day=history.local_date(pl.col("started_at")))
    )
    times = times.tail(earlier + len(times.filter(pl.col("day") >= since)))

    unused = [window(channel) for channel in CHANNELS if channel not in MACHINE_CHANNELS]
    return (
        features(history, times)
        .drop(unused)
        .with_columns(times.select("day", "closed_at", "next_at", "next_sbp"))
        .with_columns(meets(name, pl.col("next_sbp")).alias(name) for name in FORECASTS)
    )


def latest_moments(history: History, prediction_times: pl.DataFrame) -> pl.DataFrame:
    """For each prediction time, in order, when its standing forecast was made."""
    starts = history.sessions.select("patient_id", moment="started_at")
    readings = history.readings.drop_nulls("sbp").select("patient_id", moment="measured_at")

    found = latest(prediction_times, pl.concat([starts, readings]), "moment")
    return found.select("patient_id", at=pl.coalesce("moment", "at"))


def next_systolic(history: History, made_at: pl.DataFrame) -> pl.Series:
    """For each moment, in order, the next cuff systolic of the same session; null until there is one."""
    cuff = cuff_readings(history).select(*SESSION_KEY, "measured_at", "sbp")
    just_after = made_at.select("patient_id", made_at="at", at=pl.col("at") + pl.duration(microseconds=1))

    found = following(just_after, cuff, "measured_at")
    return found.select(pl.when(pl.col("started_at") <= pl.col("made_at")).then("sbp")).to_series()


def not_yet_met(rows: pl.DataFrame) -> pl.DataFrame:
    """The moments, with each label kept only where the latest reading did not already meet it."""
    return rows.with_columns(pl.when(~meets(name, LATEST)).then(name).alias(name) for name in FORECASTS)
