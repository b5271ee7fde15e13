"""The live hypotension figures: the proposed method and the CNN, on real patients and on simulated units."""

from datetime import UTC, datetime
from pathlib import Path

from clinic.demo.simulation import Size, simulate
from predictors.evaluation import Trained, train
from predictors.families import idh_live
from predictors.family import Options
from predictors.history import History
from validation.figures import Figure, auroc_gain_and_slope

# No choice of input or setting was made on these.
SEEDS = (9401, 9402)
NOW = datetime(2026, 6, 2, 9, tzinfo=UTC)
SIZE = Size(past_patients=0, minute_days=180)


def _figures(family: str, data: str, trained: Trained, definition: str, time_zone: str) -> list[Figure]:
    ours, baseline = trained.report.held_out, trained.report.baseline
    rows, onset = trained.predictions.filter(definition=definition), f"onset_auroc_{definition}"
    area, gain, slope = auroc_gain_and_slope(rows, time_zone)
    measures = {
        f"AUROC ({rows['observed'].sum():,} events)": (area, f"{baseline[f'auroc_{definition}']:.3f}"),
        "paired AUROC gain": (gain, "–"),
        "AUROC, first onsets": (f"{ours[onset]:.3f}", f"{baseline[onset]:.3f}"),
        "calibration slope": (slope, f"{baseline[f'calibration_slope_{definition}']:.2f}"),
    }
    return [Figure(family, data, f"`{definition}` {measure}", *cells) for measure, cells in measures.items()]


def run(data: Path) -> list[Figure]:
    hemobp = History.read(data / "hemobp")
    runs: list[tuple[str, History, str | None, tuple[str, ...]]]
    runs = [("HEMOBP", hemobp, method, ("fall20", "nadir90")) for method in (None, "cnn")]
    runs += [
        (f"Simulated, seed {seed}", History.of(simulate(SIZE, seed=seed, now=NOW).tables), None, ("fall20",))
        for seed in SEEDS
    ]
    rows = []
    for source, history, method, definitions in runs:
        trained = train(idh_live, history, Options(method=method))
        family = f"idh-live, {'forced' if method else 'proposed'}: {trained.label}"
        for definition in definitions:
            rows += _figures(family, source, trained, definition, history.time_zone)
    return rows
