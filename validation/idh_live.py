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

# No choice of input or setting was made on this.
SEED = 32_001
NOW = datetime(2026, 6, 2, 9, tzinfo=UTC)
SIZE = Size(past_patients=0)


def run(data: Path) -> list[Figure]:
    hemobp = History.read(data / "hemobp")
    simulated = History.of(simulate(SIZE, seed=SEED, now=NOW).tables)
    return [
        *_figures("HEMOBP", hemobp),
        *_figures("HEMOBP", hemobp, "cnn"),
        *_figures(f"Simulated, seed {SEED}", simulated),
    ]


def _figures(source: str, history: History, method: str | None = None) -> list[Figure]:
    trained = train(idh_live, history, Options(method=method))
    family = f"idh-live, {'forced' if method else 'proposed'}: {trained.label}"
    onsets = f"{source}, first onsets"
    return [
        *ranking_figures(family, onsets, trained, "onset_"),
        *hypotension_figures(family, onsets, _first_onsets(trained)),
        *ranking_figures(family, f"{source}, all windows", trained),
    ]


def _first_onsets(trained: Trained) -> pl.DataFrame:
    """The held-out predictions made while the latest reading did not yet meet the definition."""
    not_yet_low = pl.concat(
        trained.examples.filter(~already_low(name)).select("patient_id", "at", definition=pl.lit(name))
        for name in idh_live.OUTCOME
    )
    return trained.predictions.join(not_yet_low, on=not_yet_low.columns, how="semi")
