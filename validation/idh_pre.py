"""Hypotension before a session: the HEMOBP figures, and simulated units on seeds that no test uses."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from clinic.demo.simulation import simulate
from predictors.evaluation import train
from predictors.families import idh_pre
from predictors.history import History
from predictors.hypotension import scoring
from predictors.hypotension.definitions import DEFINITIONS
from predictors.metrics.classification import calibration_slope

SEEDS = range(10_000, 10_005)
NOW = datetime(2026, 11, 4, 10, tzinfo=UTC)
Row = tuple[str, str, str, str]


def run(data: Path) -> list[str]:
    return [f"| idh-pre | {' | '.join(row)} |" for row in (*_real(data), *_simulated())]


def _real(data: Path) -> list[Row]:
    trained = train(idh_pre, History.read(data / "hemobp"))
    ours, baseline = trained.report.held_out, trained.report.baseline
    found = []
    for name, rows in scoring.scorable(trained.predictions):
        later = f"hemobp, {len(rows)} later sessions ({rows['observed'].sum()} events)"
        area, gain = (scoring.show(scoring.interval(rows, "auroc", gain=gain)) for gain in (False, True))
        slope = scoring.show(calibration_slope(rows["observed"], rows["predicted"]), 2)
        unseen = f"unseen_auroc_{name}"
        found += [
            (later, f"`{name}` AUROC", area, f"{baseline[f'auroc_{name}']:.3f}, rate over 12 sessions"),
            (later, f"`{name}` paired AUROC gain", gain, "0"),
            (later, f"`{name}` calibration slope", slope, "1 is ideal"),
            ("hemobp, unseen patients", f"`{name}` AUROC", f"{ours[unseen]:.3f}", f"{baseline[unseen]:.3f}"),
        ]
    return found


def _simulated() -> list[Row]:
    reports = [train(idh_pre, History.of(simulate(seed=seed, now=NOW).tables)).report for seed in SEEDS]
    ours, baseline = [report.held_out for report in reports], [report.baseline for report in reports]

    def spread(figures: list[dict[str, float]], metric: str) -> str:
        values = [unit[metric] for unit in figures]
        return f"mean {np.mean(values):.3f}, from {min(values):.3f} to {max(values):.3f}"

    data, found = f"{len(SEEDS)} simulated units, later sessions", []
    for name in DEFINITIONS:
        found += [
            (data, f"`{name}` AUROC", spread(ours, f"auroc_{name}"), spread(baseline, f"auroc_{name}")),
            (data, f"`{name}` calibration slope", spread(ours, f"calibration_slope_{name}"), "1 is ideal"),
        ]
    return found
