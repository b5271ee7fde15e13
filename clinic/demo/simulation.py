"""A seeded, simulated haemodialysis unit, as the tables that the importer takes."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

from clinic.demo import samples
from clinic.demo.bioimpedance import TRUTH_COLUMNS, bcm_table
from clinic.demo.clock import DAY, Clock
from clinic.demo.cohort import draw_cohort, patients_table
from clinic.demo.daily_truth import daily_truth
from clinic.demo.episodes import draw_episodes
from clinic.demo.hazards import true_hazards
from clinic.demo.labs import draw_levels, labs_table
from clinic.demo.outcomes import draw_outcomes
from clinic.demo.plan_edits import as_last_edited, draw_plan_edits
from clinic.demo.readings import readings_table
from clinic.demo.schedule import draw_schedule
from clinic.demo.size import TINY, Size
from clinic.demo.treatment import treat
from clinic.demo.weighing import with_wrong_weights
from predictors.clock import INSTANT, csv_text, wall_clock
from predictors.schema.kinds import CLOSING_COLUMNS

__all__ = ["TINY", "SimulatedUnit", "Size", "simulate"]

LAB_SHEET_PATIENTS = 12


@dataclass(frozen=True)
class SimulatedUnit:
    """A simulated unit's records, and the truth behind them.

    tables: the seven kinds, in an order in which they import. Nothing in them is later than `now`.
    truth: what no unit could know: `bcm`, `sessions` and `patients`, row for row with those tables, then
        `days` and `episodes`.
    plan_edits: the changes made to plans during sessions. `tables` holds each plan as last edited.
    upcoming: whole `sessions` that are running or start within 24 hours, and their `readings` after `now`.
    withheld: the `bcm`, `labs` and `sessions` rows of the sample files, which `tables` lacks.
    time_zone: the unit's. The frames hold instants in UTC, and the files local times.
    """

    tables: dict[str, pl.DataFrame]
    truth: dict[str, pl.DataFrame]
    plan_edits: pl.DataFrame
    upcoming: dict[str, pl.DataFrame]
    withheld: dict[str, pl.DataFrame]
    time_zone: str

    def write(self, folder: Path) -> dict[str, Path]:
        """Write a CSV file for each kind, and return their paths by kind."""
        folder.mkdir(parents=True, exist_ok=True)
        paths = {kind: folder / f"{kind}.csv" for kind in self.tables}
        flags = pl.col(pl.Boolean).replace_strict({True: "yes", False: "no"})
        for kind, path in paths.items():
            table = self.tables[kind]
            times = (csv_text(pl.col(name), self.time_zone) for name in table.select(pl.col(INSTANT)).columns)
            table.with_columns(flags, *times).write_csv(path)
        return paths

    def write_samples(self, folder: Path) -> dict[str, Path]:
        """Write files to upload, and return their paths by kind. A BCM export needs a child to spare."""
        folder.mkdir(parents=True, exist_ok=True)
        local_times = wall_clock(pl.col(INSTANT), self.time_zone)
        withheld = {kind: rows.with_columns(local_times) for kind, rows in self.withheld.items()}

        paths = {"labs": folder / "labs-si-units.csv", "sessions": folder / "sessions-semicolons.csv"}
        samples.write_lab_sheet(withheld["labs"], paths["labs"])
        samples.write_session_sheet(withheld["sessions"], paths["sessions"])
        if len(withheld["bcm"]):
            paths["bcm"] = folder / "bcm-export.csv"
            samples.write_bcm_export(withheld["bcm"], self.tables["patients"], paths["bcm"])
        return paths


def simulate(size: Size = Size(), *, seed: int, now: datetime) -> SimulatedUnit:  # noqa: B008 (it is frozen)
    """The same size, seed and `now` give the same unit. `now` has the unit's zone: a ZoneInfo, or UTC."""
    clock = Clock(now)
    # Apart, so that the patients and their outcomes stay the same whatever the hour.
    people_rng, rng = np.random.default_rng(seed).spawn(2)
    cohort = draw_cohort(size, people_rng)
    levels = draw_levels(cohort, people_rng)
    hazards = true_hazards(cohort, levels)
    outcomes, leaving_day = draw_outcomes(cohort, hazards, clock, people_rng)
    episodes = draw_episodes(size, cohort, people_rng)

    treatment = treat(cohort, episodes, draw_schedule(size, cohort, episodes, clock, rng), clock, rng)
    schedule = treatment.schedule
    readings = readings_table(cohort, treatment, clock.now - size.minute_days * DAY, clock, rng)
    archive_end = np.where(cohort.current, -size.session_days, leaving_day)
    labs = labs_table(cohort, levels, treatment, archive_end, clock, rng)

    # One more child follows the dense protocol, and those measurements become the sample export.
    children = np.flatnonzero(cohort.child)
    dense = np.isin(np.arange(len(cohort)), children[: size.dense_children + 1])
    bcm = bcm_table(cohort, treatment, dense, clock, rng)
    in_export = pl.col("patient_id").is_in(cohort.patient_id[children[size.dense_children :][:1]].to_list())

    plan_edits = draw_plan_edits(treatment, size.edited_plan_share, clock, rng)
    all_sessions, weight_truth = with_wrong_weights(as_last_edited(treatment.sessions, plan_edits), rng)

    in_lab_sheet = _latest_chemistry(cohort.patient_id[: min(LAB_SHEET_PATIENTS, size.current_patients)])
    charted = ~schedule.away & (schedule.start <= clock.now)
    sessions = all_sessions.filter(charted).with_columns(
        pl.when(clock.is_past("ended_at")).then(pl.col(CLOSING_COLUMNS))
    )

    return SimulatedUnit(
        tables={
            "patients": patients_table(cohort, clock),
            "sessions": sessions,
            "readings": readings.filter(clock.is_past("measured_at")),
            "labs": labs.filter(~in_lab_sheet),
            "bcm": bcm.filter(~in_export).drop(TRUTH_COLUMNS),
            "dry_weights": treatment.dry_weights,
            "outcomes": outcomes,
        },
        truth={
            "patients": hazards.table(cohort),
            "sessions": treatment.truth.hstack(weight_truth).filter(charted),
            "bcm": bcm.filter(~in_export).select("patient_id", "measured_at", *TRUTH_COLUMNS),
            "days": daily_truth(cohort, episodes, treatment, clock),
            "episodes": episodes.table(cohort, clock),
        },
        plan_edits=plan_edits,
        upcoming={
            "sessions": all_sessions.filter(~clock.is_past("ended_at")).sort("started_at", "patient_id"),
            "readings": readings.filter(~clock.is_past("measured_at")).sort("measured_at", "patient_id"),
        },
        withheld={
            "bcm": bcm.filter(in_export).drop(TRUTH_COLUMNS),
            "labs": labs.filter(in_lab_sheet),
            "sessions": all_sessions.filter(schedule.on_holiday),
        },
        time_zone=clock.zone,
    )


def _latest_chemistry(patient_ids: pl.Series) -> pl.Expr:
    """Picks these patients' latest pre-dialysis results for the tests on the sample lab sheet."""
    on_sheet = pl.col("test").is_in(list(samples.SI_DECIMALS)) & pl.col("timing").eq_missing("pre")
    latest = pl.col("sampled_at") == pl.col("sampled_at").filter(on_sheet).max().over("patient_id")
    return pl.col("patient_id").is_in(patient_ids.to_list()) & on_sheet & latest
