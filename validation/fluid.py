"""The fluid families' figures: dry weight on real patients, and both families on simulated units."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

from clinic.demo.simulation import Size, simulate
from predictors.catalogue import FAMILIES
from predictors.dialysis.age import ADULT_AGE
from predictors.evaluation import Trained, run_trial, train
from predictors.families import dry_weight, hydration
from predictors.families.dry_weight.models import LATEST_WEIGHT
from predictors.family import BASELINE, Options
from predictors.history import History
from predictors.metrics.agreement import rmse, rmse_interval
from predictors.reporting.wording import number, span
from predictors.timeline import in_force, with_patient
from validation.figures import Figure

# No choice of input, limit, grid or method was made on these.
SEEDS = (9201, 9202, 9203)
NOW = datetime(2026, 6, 2, 9, tzinfo=UTC)
SIZE = Size(
    current_patients=150, children=8, past_patients=0, session_days=365, minute_days=0, dense_children=6
)
DENSE_MEASUREMENTS = 100

col = pl.col


def hemobp(data: Path) -> pl.DataFrame:
    """Nested 10-fold predictions by each method. Each patient is weighed weekly at their mean in the table."""
    year = 2016
    table = pl.read_csv(data / "hemobp" / "dry-weight-table.csv").with_columns(
        birth_date=pl.date(year - col("age"), 7, 1),
        first_dialysis_date=pl.date(year - col("years_on_dialysis"), 7, 1),
        set_on=pl.date(year, 7, 1),
        pre_sbp="sbp",
        pre_dbp="dbp",
    )
    sessions = pl.concat(table.with_columns(started_at=datetime(year, 7, day, 8)) for day in (1, 8))
    history = History.of({"patients": table, "sessions": sessions, "dry_weights": table})

    family, examples = FAMILIES["dry-weight"].load(), dry_weight.examples(history, Options())
    trial = run_trial(family, history, examples, Options())
    return trial.held_out.select(
        patient="patient_id",
        observed="dry_weight",
        predicted=trial.proposed,
        baseline=trial.predicted[BASELINE],
        **{name: trial.out_of_fold(trial.fold_models(name)) for name in ("slaprvfl", "linear")},
    )


def _unit(seed: int) -> tuple[History, dict[str, pl.DataFrame]]:
    """A simulated unit without its failed measurements, and its truth."""
    unit = simulate(SIZE, seed=seed, now=NOW)
    sound = ~unit.truth["bcm"]["failed"]
    history = History.of({**unit.tables, "bcm": unit.tables["bcm"].filter(sound)})

    # The device's steady bias for a patient can be learned, so only the scatter around it is noise.
    measured = (
        unit.truth["bcm"]
        .with_columns(unit.tables["bcm"]["oh_l"])
        .filter(sound, col("weight_error").is_null())
    )
    off = col("oh_l") - col("true_oh_l")
    return history, {
        "noise": measured.select("patient_id", at="measured_at", noise=off - off.mean().over("patient_id")),
        "weights": unit.truth["sessions"].group_by("patient_id").agg(col("true_dry_weight_kg").last()),
    }


def _hydration(history: History, noise: pl.DataFrame, *, personal: bool) -> pl.DataFrame:
    """Held-out predictions of default training: for each densely measured patient, or for the pool."""
    counts = history.bcm["patient_id"].value_counts()
    dense = counts.filter(col("count") >= DENSE_MEASUREMENTS)["patient_id"].sort()
    histories = [history.only([patient]) for patient in dense] if personal else [history]

    parts = []
    for records in histories:
        trained = train(hydration, records, Options(personal=personal))
        parts.append(trained.predictions.with_columns(covered=trained.report.held_out["coverage"]))
    return pl.concat(parts).join(noise, on=["patient_id", "at"], how="left")


def _dry_weight(trained: Trained, history: History) -> pl.DataFrame:
    """What a model suggests for each adult of another unit, beside their prescription and both rules."""
    now = with_patient(history, history.everyone_at(NOW)).filter(col("age") >= ADULT_AGE)
    answers = [answer.values.get("dry_weight") for answer in dry_weight.estimate(trained.model, history, now)]
    suggested = {
        part: pl.Series([answer and getattr(answer, part) for answer in answers], dtype=pl.Float64)
        for part in ("value", "low", "high")
    }

    features, candidates = dry_weight.features(history, now), dry_weight.candidates(Options())
    prescribed = in_force(now, history.dry_weights, "set_on", history.time_zone)["dry_weight_kg"]
    return now.select(
        "patient_id",
        observed=prescribed,
        predicted=suggested["value"],
        covered=prescribed.is_between(suggested["low"], suggested["high"]),
        **{
            name: candidates[name].fit(trained.examples).predict(features)
            for name in (BASELINE, LATEST_WEIGHT, "slaprvfl")
        },
    )


def simulated() -> dict[str, pl.DataFrame]:
    """Predictions for unseen rows, by the name of their group of figures."""
    units = [_unit(seed) for seed in SEEDS]

    parts = []
    for position, (history, truth) in enumerate(units):
        of_another_unit = train(dry_weight, units[position - 1][0])
        unmeasured = replace(history, bcm=history.bcm.clear())
        found = {
            "personal": _hydration(history, truth["noise"], personal=True),
            "pooled": _hydration(history, truth["noise"], personal=False),
            "as recorded": _dry_weight(of_another_unit, history),
            "BCM hidden": _dry_weight(of_another_unit, unmeasured),
        }
        patient = pl.format("{} {}", position, "patient_id")
        parts.append(
            {
                name: rows.join(truth["weights"], on="patient_id").with_columns(patient=patient)
                for name, rows in found.items()
            }
        )
    return {name: pl.concat(part[name] for part in parts) for name in parts[0]}


def _error(rows: pl.DataFrame, method: str, against: str = "observed") -> str:
    return number(rmse(rows[against], rows[method]), 3)


def _difference(rows: pl.DataFrame, method: str, other: str = BASELINE) -> str:
    """One method's RMSE minus another's, with a 95% interval over patients."""
    errors, theirs = (rows[name] - rows["observed"] for name in (method, other))
    difference = rmse(rows["observed"], rows[method]) - rmse(rows["observed"], rows[other])
    return f"{number(difference, 3)} ({span(rmse_interval(errors, rows['patient'], minus=theirs), 3)})"


def _coverage(rows: pl.DataFrame) -> list[str]:
    return ["Coverage of 90% intervals", f"{rows['covered'].to_numpy().mean():.1%}"]


def _hydration_figures(tier: str, rows: pl.DataFrame) -> list[Figure]:
    floor = float(np.sqrt(np.mean(rows["noise"].drop_nulls().to_numpy() ** 2)))
    figures = [
        ["Held-out RMSE (L)", _error(rows, "predicted"), _error(rows, BASELINE)],
        ["RMSE minus the baseline's (L)", _difference(rows, "predicted")],
        _coverage(rows),
        ["Noise floor: the device's scatter around the true OH (L)", number(floor, 3)],
    ]
    data = f"Simulated, {rows['patient'].n_unique()} patients"
    return [Figure(f"hydration, {tier}", data, *figure) for figure in figures]


def _dry_weight_figures(records: str, everyone: pl.DataFrame) -> list[Figure]:
    rows, truth = everyone.drop_nulls("predicted"), "true_dry_weight_kg"
    figures = [
        ["Given a number", f"{len(rows) / len(everyone):.1%}"],
        ["RMSE against the prescription (kg)", _error(rows, "predicted"), _error(rows, BASELINE)],
        ["SLapRVFL's RMSE minus the baseline's (kg)", _difference(rows, "slaprvfl")],
        [
            "RMSE minus that of the latest weight × mean ratio (kg)",
            _difference(rows, "predicted", LATEST_WEIGHT),
        ],
        _coverage(rows),
        [
            "RMSE against the true dry weight (kg)",
            _error(rows, "predicted", truth),
            _error(rows, BASELINE, truth),
        ],
        ["The same for the latest weight × mean ratio (kg)", _error(rows, LATEST_WEIGHT, truth)],
    ]
    data = f"Simulated, {len(everyone)} adults; {records}"
    return [Figure("dry-weight", data, *figure) for figure in figures]


def _hemobp_figures(rows: pl.DataFrame) -> list[Figure]:
    figures = [
        ["Nested 10-fold RMSE of default training (kg)", _error(rows, "predicted"), _error(rows, BASELINE)],
        ["SLapRVFL's RMSE minus the baseline's (kg)", _difference(rows, "slaprvfl")],
        ["Linear regression's RMSE minus the baseline's (kg)", _difference(rows, "linear")],
    ]
    return [Figure("dry-weight", f"HEMOBP, {len(rows)} patients", *figure) for figure in figures]


def run(data: Path) -> list[Figure]:
    unseen = simulated()
    return [
        *_hydration_figures("personal", unseen["personal"]),
        *_hydration_figures("pooled", unseen["pooled"]),
        *_hemobp_figures(hemobp(data)),
        *_dry_weight_figures("as recorded", unseen["as recorded"]),
        *_dry_weight_figures("BCM hidden", unseen["BCM hidden"]),
    ]
