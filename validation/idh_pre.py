"""Hypotension before a session: the HEMOBP figures, and simulated units on seeds that no test uses."""

from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import numpy as np

from clinic.demo.simulation import simulate
from predictors.evaluation import train
from predictors.families import idh_pre
from predictors.history import History
from predictors.hypotension import scoring
from predictors.hypotension.definitions import DEFINITIONS
from validation.figures import Figure, auroc_gain_and_slope

SEEDS = range(10_000, 10_005)
NOW = datetime(2026, 11, 4, 10, tzinfo=UTC)

_figure = partial(Figure, "idh-pre")


def run(data: Path) -> list[Figure]:
    return [*_real(data), *_simulated()]


def _real(data: Path) -> list[Figure]:
    history = History.read(data / "hemobp")
    trained = train(idh_pre, history)
    ours, baseline = trained.report.held_out, trained.report.baseline

    found = []
    for name, rows in scoring.scorable(trained.predictions):
        later = f"hemobp, {len(rows)} later sessions ({rows['observed'].sum()} events)"
        area, gain, slope = auroc_gain_and_slope(rows, history.time_zone)
        unseen = f"unseen_auroc_{name}"
        found += [
            _figure(
                later, f"`{name}` AUROC", area, f"{baseline[f'auroc_{name}']:.3f}, rate over 12 sessions"
            ),
            _figure(later, f"`{name}` paired AUROC gain", gain, "0"),
            _figure(later, f"`{name}` calibration slope", slope, "1 is ideal"),
            _figure(
                "hemobp, unseen patients", f"`{name}` AUROC", f"{ours[unseen]:.3f}", f"{baseline[unseen]:.3f}"
            ),
        ]
    return found


def _simulated() -> list[Figure]:
    reports = [train(idh_pre, History.of(simulate(seed=seed, now=NOW).tables)).report for seed in SEEDS]
    ours, baseline = [report.held_out for report in reports], [report.baseline for report in reports]

    def spread(figures: list[dict[str, float]], metric: str) -> str:
        values = [unit[metric] for unit in figures]
        return f"mean {np.mean(values):.3f}, from {min(values):.3f} to {max(values):.3f}"

    data, found = f"{len(SEEDS)} simulated units, later sessions", []
    for name in DEFINITIONS:
        found += [
            _figure(
                data, f"`{name}` AUROC", spread(ours, f"auroc_{name}"), spread(baseline, f"auroc_{name}")
            ),
            _figure(
                data, f"`{name}` calibration slope", spread(ours, f"calibration_slope_{name}"), "1 is ideal"
            ),
        ]
    return found
