"""The live hypotension figures: the proposed method and the CNN, on real patients and on simulated units."""

from datetime import UTC, datetime
from pathlib import Path

from clinic.demo.simulation import Size, simulate
from predictors.evaluation import Trained, train
from predictors.families import idh_live
from predictors.family import Options
from predictors.history import History
from predictors.hypotension import scoring
from predictors.metrics.classification import calibration_slope

# No choice of input or setting was made on these.
SEEDS = (9401, 9402)
NOW = datetime(2026, 6, 2, 9, tzinfo=UTC)
SIZE = Size(past_patients=0, minute_days=180)


def _figures(trained: Trained, definitions: tuple[str, ...]) -> list[tuple[str, str, str]]:
    ours, baseline = trained.report.held_out, trained.report.baseline
    figures = []
    for name in definitions:
        rows = trained.predictions.filter(definition=name)
        onset = f"onset_auroc_{name}"
        figures += [
            (
                f"`{name}` AUROC ({rows['observed'].sum():,} events)",
                scoring.show(scoring.interval(rows, "auroc")),
                f"{baseline[f'auroc_{name}']:.3f}",
            ),
            (f"`{name}` paired AUROC gain", scoring.show(scoring.interval(rows, "auroc", gain=True)), "–"),
            (f"`{name}` AUROC, first onsets", f"{ours[onset]:.3f}", f"{baseline[onset]:.3f}"),
            (
                f"`{name}` calibration slope",
                scoring.show(calibration_slope(rows["observed"], rows["predicted"]), 2),
                f"{baseline[f'calibration_slope_{name}']:.2f}",
            ),
        ]
    return figures


def run(data: Path) -> list[str]:
    hemobp = History.read(data / "hemobp")
    runs = [("HEMOBP", hemobp, method, ("fall20", "nadir90")) for method in (None, "cnn")]
    runs += [
        (f"Simulated, seed {seed}", History.of(simulate(SIZE, seed=seed, now=NOW).tables), None, ("fall20",))
        for seed in SEEDS
    ]
    rows = []
    for source, history, method, definitions in runs:
        trained = train(idh_live, history, Options(method=method))
        family = f"idh-live, {'forced' if method else 'proposed'}: {trained.label}"
        rows += [f"| {' | '.join([family, source, *figure])} |" for figure in _figures(trained, definitions)]
    return rows
