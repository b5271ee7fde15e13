"""The live hypotension figures: the proposed method and the CNN, on real patients and on simulated units."""

from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from clinic.demo.simulation import Size, simulate
from predictors.evaluation import Trained, train
from predictors.families import idh_live
from predictors.families.idh_live.estimates import already_low
from predictors.family import Options
from predictors.history import History
from validation.figures import Figure, hypotension_figures, ranking_figures

# No choice of input or setting was made on these.
SEEDS = (32_001, 32_002)
NOW = datetime(2026, 6, 2, 9, tzinfo=UTC)
SIZE = Size(past_patients=0)


def run(data: Path) -> list[Figure]:
    hemobp = History.read(data / "hemobp")
    runs: list[tuple[str, History, str | None]] = [("HEMOBP", hemobp, None), ("HEMOBP", hemobp, "cnn")]
    runs += [
        (f"Simulated, seed {seed}", History.of(simulate(SIZE, seed=seed, now=NOW).tables), None)
        for seed in SEEDS
    ]

    found = []
    for source, history, method in runs:
        trained = train(idh_live, history, Options(method=method))
        family = f"idh-live, {'forced' if method else 'proposed'}: {trained.label}"
        onsets = f"{source}, first onsets"

        found += ranking_figures(family, onsets, trained, "onset_")
        found += hypotension_figures(family, onsets, _first_onsets(trained))
        found += ranking_figures(family, f"{source}, all windows", trained)
    return found


def _first_onsets(trained: Trained) -> pl.DataFrame:
    """The held-out predictions made while the latest reading did not yet meet the definition."""
    not_yet_low = pl.concat(
        trained.examples.filter(~already_low(name)).select("patient_id", "at", definition=pl.lit(name))
        for name in idh_live.OUTCOME
    )
    return trained.predictions.join(not_yet_low, on=not_yet_low.columns, how="semi")
