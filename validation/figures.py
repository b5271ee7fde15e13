"""What the parts share: a row of the table, and how the hypotension families fill theirs."""

from typing import NamedTuple

import polars as pl

from predictors.evaluation import Trained
from predictors.hypotension import scoring
from predictors.hypotension.definitions import ACTED_ON
from predictors.reporting.wording import number, with_interval


class Figure(NamedTuple):
    family: str
    data: str
    measure: str
    ours: str
    baseline: str = "–"


def hypotension_figures(
    family: str, data: str, predictions: pl.DataFrame, definitions: tuple[str, ...] = (ACTED_ON, "fall20")
) -> list[Figure]:
    """Each held-out figure with its interval by patient, or with words where the patients are too few."""
    found = []
    for definition in definitions:
        rows = predictions.filter(definition=definition)
        too_few = scoring.too_few_patients(rows)
        areas = scoring.areas(rows)

        measures = {
            f"AUROC, {rows['observed'].sum():,} events in {len(rows):,}": areas.auroc,
            "AUROC gain": areas.auroc_gain,
            "calibration slope": scoring.calibration_slope(rows),
        }
        for measure, figure in measures.items():
            shown = f"{number(figure.value, 3)}; too few patients" if too_few else with_interval(figure)
            found.append(Figure(family, data, f"`{definition}` {measure}", shown))
    return found


def ranking_figures(family: str, data: str, trained: Trained, prefix: str = "") -> list[Figure]:
    """A report's AUROCs beside the simple rule's, overall and within a patient."""
    ours, rule = trained.report.held_out, trained.report.baseline
    measures = {
        f"{prefix}{metric}_{definition}": f"`{definition}` {label}"
        for definition in (ACTED_ON, "fall20")
        for metric, label in (("auroc", "AUROC"), ("within_patient_auroc", "AUROC within a patient"))
    }
    return [
        Figure(family, data, measure, f"{ours[key]:.3f}", f"{rule[key]:.3f}")
        for key, measure in measures.items()
    ]
