"""Makes the starter models again, from simulated sessions alone: `python -m clinic.demo.starters`.

A starter is given pressures and nothing else, because what the simulator supposes about ultrafiltration, labs
and machines should not reach a real patient.
"""

import json
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from clinic.demo.simulation import Size, simulate
from predictors import evaluation, storage
from predictors.families import idh_live, idh_pre
from predictors.families.idh_live.forecast_training import LINEAR
from predictors.family import BASELINE, Assessment, Options
from predictors.history import History
from predictors.reporting.json_values import as_json
from predictors.reporting.report import Chart, Report, Section

FOLDER = Path(__file__).parents[1] / "modelling" / "starters"
SEED = 16_001
NOW = datetime(2026, 6, 2, 3, tzinfo=UTC)
SIZE = Size(
    current_patients=150, children=24, past_patients=0, session_days=150, minute_days=0, dense_children=0
)
NOT_FOR = [
    "Anyone, without your own judgement: it learned from simulated patients, and is not yet validated here.",
    "The effect of fluid removal, illness or medicines: it knows only blood pressures.",
    "A fall between two cuff readings, which it never sees.",
]


def pressures_only() -> History:
    tables = simulate(SIZE, seed=SEED, now=NOW).tables
    kept = {
        "patients": tables["patients"].select("patient_id", "birth_date"),
        "sessions": tables["sessions"].select("patient_id", "started_at", "ended_at", "pre_sbp", "pre_dbp"),
        "readings": tables["readings"].select("patient_id", "measured_at", "sbp", "dbp").drop_nulls("sbp"),
    }
    return History.of(kept)


def before_a_session(history: History) -> tuple[Assessment, pl.DataFrame]:
    options = Options("logistic")
    trial = evaluation.run_trial(idh_pre, history, idh_pre.examples(history, options), options)
    return idh_pre.assess(trial), trial.examples.drop(idh_pre.OUTCOME)


def during_a_session(history: History) -> tuple[Assessment, pl.DataFrame]:
    """The linear forecast, with the simple rule for the ten-minute risks."""
    options = Options(BASELINE)
    trial = evaluation.run_trial(idh_live, history, idh_live.examples(history, options), options)
    assessment = idh_live.assess(replace(trial, options=Options(LINEAR)))
    return assessment, trial.examples.drop(*idh_live.OUTCOME, "^.*_window$")


def as_shipped(report: Report, label: str) -> dict[str, object]:
    """The report's first screen and its main section, with no claim about any real unit."""
    key = report.first_screen.chart_key
    main = next(
        section
        for section in report.sections
        if any(getattr(block, "key", "") == key for block in section.blocks)
    )
    blocks = [block for block in main.blocks if not isinstance(block, Chart) or block.key == key]

    version = {
        "method_label": f"Starter: {label}",
        "summary": f"In simulation: {report.summary[0].lower()}{report.summary[1:]}",
        "verdicts": [replace(verdict, finding="too_few") for verdict in report.verdicts if verdict.acted_on],
        "held_out": report.held_out,
        "baseline": report.baseline,
    }
    first, *others = report.first_screen.counts
    counts = [f"In simulation: {first[0].lower()}{first[1:]}", *others]
    stored_report = {
        "first_screen": replace(report.first_screen, counts=counts, not_for=NOT_FOR),
        "sections": [Section(f"{main.title}, in simulation", blocks)],
        "details": report.details,
    }
    return {"version": as_json(version), "report": as_json(stored_report)}


def main() -> None:
    history = pressures_only()
    for family, label, fit in [
        ("idh-pre", "logistic regression on simulated pressures", before_a_session),
        ("idh-live", "ridge regression on simulated pressures", during_a_session),
    ]:
        assessment, features = fit(history)
        (FOLDER / f"{family}.safetensors").write_bytes(storage.dumps(assessment.model, features.tail(1)))
        (FOLDER / f"{family}.json").write_text(json.dumps(as_shipped(assessment.report, label)) + "\n")


if __name__ == "__main__":
    main()
