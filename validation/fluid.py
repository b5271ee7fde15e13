"""The fluid families' figures: dry weight on real patients, and both families on simulated units."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

from clinic.demo.simulation import Size, simulate
from predictors.catalogue import FAMILIES
from predictors.evaluation import run_trial, train
from predictors.families import dry_weight, hydration
from predictors.family import BASELINE, Options
from predictors.history import History
from predictors.metrics.agreement import rmse, rmse_interval
from predictors.reporting.wording import number, span
from validation.figures import Figure

# No choice of input, grid or method was made on these.
SEEDS = (9101, 9102, 9103)
NOW = datetime(2026, 6, 2, 9, tzinfo=UTC)
SIZE = Size(
    current_patients=150, children=8, past_patients=0, session_days=365, minute_days=0, dense_children=6
)


def hemobp_rmse(data: Path) -> dict[str, float]:
    """Nested 10-fold RMSE in kg of default training, on a unit where each row of the table is one session."""
    year, col = 2016, pl.col
    table = pl.read_csv(data / "hemobp" / "dry-weight-table.csv").with_columns(
        birth_date=pl.date(year - col("age"), 7, 1),
        first_dialysis_date=pl.date(year - col("years_on_dialysis"), 7, 1),
        started_at=datetime(year, 7, 1, 8),
        set_on=pl.date(year, 7, 1),
        pre_sbp="sbp",
        pre_dbp="dbp",
    )
    history = History.of(dict.fromkeys(("patients", "sessions", "dry_weights"), table))

    examples, figures = dry_weight.examples(history, Options()), {}
    for name in ("slaprvfl", "linear"):
        trial = run_trial(FAMILIES["dry-weight"].load(), history, examples, Options(method=name))
        figures[name] = rmse(trial.held_out["dry_weight"], trial.proposed)
    return figures | {BASELINE: rmse(trial.held_out["dry_weight"], trial.predicted[BASELINE])}


def simulated() -> dict[str, pl.DataFrame]:
    """Held-out predictions of default training, for personal and pooled hydration and for dry weight."""
    found: dict[str, list[pl.DataFrame]] = {"personal": [], "pooled": [], "dry-weight": []}
    for seed in SEEDS:
        unit = simulate(SIZE, seed=seed, now=NOW)
        # The device's steady bias for a patient can be learned, so only the scatter around it is noise.
        off = pl.col("oh_l") - pl.col("true_oh_l")
        truth = unit.truth["bcm"].with_columns(unit.tables["bcm"]["oh_l"]).filter(~pl.col("failed"))
        truth = truth.select("patient_id", at="measured_at", noise=off - off.mean().over("patient_id"))
        true_weights = unit.truth["sessions"].group_by("patient_id").agg(pl.col("true_dry_weight_kg").last())
        history = History.of({**unit.tables, "bcm": unit.tables["bcm"].filter(~unit.truth["bcm"]["failed"])})
        dense = history.bcm["patient_id"].value_counts().filter(pl.col("count") >= 100)["patient_id"].sort()
        runs = [("personal", hydration, history.only([patient])) for patient in dense]
        for name, family, records in [
            *runs,
            ("pooled", hydration, history),
            ("dry-weight", dry_weight, history),
        ]:
            trained = train(family, records, Options(personal=name == "personal"))
            rows = trained.predictions.join(truth, on=["patient_id", "at"], how="left")
            rows = rows.join(true_weights, on="patient_id")
            patient = pl.format("{} {}", seed, "patient_id")
            found[name].append(
                rows.with_columns(patient=patient, coverage=trained.report.held_out["coverage"])
            )
    return {name: pl.concat(parts) for name, parts in found.items()}


def _rows(family: str, rows: pl.DataFrame, unit: str) -> list[Figure]:
    data = f"Simulated, {rows['patient'].n_unique()} patients"
    errors, baseline = (rows[column] - rows["observed"] for column in ("predicted", "baseline"))
    ours, theirs = (rmse(rows["observed"], rows[column]) for column in ("predicted", "baseline"))
    paired = f"{number(ours - theirs, 3)} ({span(rmse_interval(errors, rows['patient'], minus=baseline), 3)})"

    figures = [
        [f"Held-out RMSE ({unit})", number(ours, 3), number(theirs, 3)],
        [f"RMSE minus the baseline's, with 95% interval ({unit})", paired, "–"],
        ["Coverage of 90% intervals", f"{rows['coverage'].to_numpy().mean():.1%}", "–"],
    ]
    if family.startswith("hydration"):
        floor = float(np.sqrt(np.mean(rows["noise"].to_numpy() ** 2)))
        figures.append(["Noise floor: the device's scatter around the true OH (L)", number(floor, 3), "–"])
    else:
        true = (number(rmse(rows["true_dry_weight_kg"], rows[name]), 3) for name in ("predicted", "baseline"))
        figures.append(["RMSE against the true dry weight, not the prescribed (kg)", *true])
    return [Figure(family, data, *figure) for figure in figures]


def run(data: Path) -> list[Figure]:
    real, held_out = hemobp_rmse(data), simulated()
    rows = [
        Figure(
            "dry-weight",
            "HEMOBP, 432 patients",
            f"Nested 10-fold RMSE of {label} (kg)",
            number(real[name], 3),
            number(real["baseline"], 3),
        )
        for name, label in (("slaprvfl", "SLapRVFL"), ("linear", "linear regression"))
    ]

    rows += _rows("hydration, personal", held_out["personal"], "L")
    rows += _rows("hydration, pooled", held_out["pooled"], "L")
    rows += _rows("dry-weight", held_out["dry-weight"], "kg")
    return rows
