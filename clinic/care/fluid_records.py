"""One patient's sessions, BCM measurements and dry weights over a period, as frames."""

from dataclasses import dataclass
from datetime import datetime

import polars as pl
from django.utils import timezone

from clinic.care import bcm
from clinic.care.session_figures import MEASUREMENTS
from clinic.care.summaries import sessions
from clinic.frames import frame
from clinic.models import Patient
from predictors import doubtful_weights
from predictors.history import History, dtype
from predictors.schema.variables import VARIABLES

col = pl.col

# Only what the plots are made from is read.
COLUMNS = {
    "sessions": ("started_at", "ended_at", "pre_sbp", "pre_dbp", "post_sbp", "post_dbp", *MEASUREMENTS),
    "readings": ("measured_at", "sbp", "dbp", "map"),
    "bcm": ("measured_at", "oh_l", "ecw_l", "weight_kg", "sbp", "lti", "fti"),
    "dry_weights": ("set_on", "dry_weight_kg"),
}


@dataclass(frozen=True)
class FluidRecords:
    """Each frame is in order of time. Sessions and measurements have their local time as `wall_clock`."""

    sessions: pl.DataFrame
    bcm: pl.DataFrame
    dry_weights: pl.DataFrame
    # The weighings that the frames above leave out, with their `source` and `kg`.
    doubtful: pl.DataFrame


def load(patient: Patient, since: datetime, bcm_since: datetime) -> FluidRecords:
    """Read sessions from `since`, and measurements from `bcm_since`, which is no later."""
    screened = doubtful_weights.screen(_history(patient, since, bcm_since))
    history = screened.history
    doubtful = screened.weighings.filter(
        col("doubt").is_not_null(), col("weighed_at") >= history.instant(since)
    )

    labelled = sessions.with_pressures(history, patient.unit)
    finished = sessions.figures(labelled, history, patient.unit, timezone.now())
    # Today's weight matters most, though its session may still be running.
    running = history.sessions.join(finished, on="started_at", how="anti")
    every = pl.concat([finished, running], how="diagonal").sort("started_at")
    shown = every.filter(col("started_at") >= history.instant(since))

    return FluidRecords(
        shown.with_columns(wall_clock=history.wall_clock(col("started_at"))),
        bcm.measurements(history).with_columns(wall_clock=history.wall_clock(col("measured_at"))),
        history.dry_weights,
        doubtful.with_columns(wall_clock=history.wall_clock(col("weighed_at"))),
    )


def _history(patient: Patient, since: datetime, bcm_since: datetime) -> History:
    records = {
        "sessions": patient.sessions.filter(started_at__gte=bcm_since),
        "readings": patient.readings.filter(measured_at__gte=since, sbp__isnull=False),
        "bcm": patient.bcm.usable().filter(measured_at__gte=bcm_since),
        "dry_weights": patient.dry_weights.in_force(patient.unit.today()),
    }

    tables = {
        "patients": pl.DataFrame({"patient_id": [patient.identifier], "birth_date": [patient.birth_date]})
    }
    for kind, rows in records.items():
        columns = {code: (code, dtype(VARIABLES[code])) for code in COLUMNS[kind]}
        tables[kind] = frame(rows, columns).with_columns(patient_id=pl.lit(patient.identifier))
    return History.of(tables, patient.unit.time_zone)
