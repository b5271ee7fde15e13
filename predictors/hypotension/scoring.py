"""Held-out predictions of hypotension, and the figures, tables and charts that a report makes of them."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from predictors import clock
from predictors.hypotension.definitions import DEFINITIONS
from predictors.metrics import bootstrap
from predictors.metrics import classification as metrics
from predictors.numerics.interval import Interval
from predictors.reporting.report import Axis, Chart, Series, Table
from predictors.reporting.verdicts import Verdict
from predictors.reporting.wording import p_value, with_interval

# With fewer patients than this, resampling them gives intervals that cannot be trusted.
MIN_PATIENTS_TO_RESAMPLE = 20
MIN_EVENTS_TO_JUDGE = 5
# Staff act on a low systolic. A fall of 20 from a high start is common and mostly harmless.
ACTED_ON = "nadir90"
CURVE_POINTS = 120


def held_out_table(
    rows: pl.DataFrame,
    predicted: np.ndarray,
    baseline: np.ndarray,
    definitions: Sequence[str] = tuple(DEFINITIONS),
) -> pl.DataFrame:
    """`patient_id, at, definition, observed, predicted, baseline`, wherever all three values exist.

    `rows` has a label column for each definition, and the arrays have a column for each, in that order.
    """
    return pl.concat(
        rows.select(
            "patient_id",
            "at",
            definition=pl.lit(definition),
            observed=pl.col(definition).cast(pl.Float64).fill_nan(None).cast(pl.Int8),
            predicted=pl.Series(predicted[:, column], dtype=pl.Float64).fill_nan(None),
            baseline=pl.Series(baseline[:, column], dtype=pl.Float64).fill_nan(None),
        ).drop_nulls()
        for column, definition in enumerate(definitions)
    )


def scorable(table: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    """Each definition's rows, where they hold both outcomes."""
    for definition in DEFINITIONS:
        rows = table.filter(definition=definition)
        if rows["observed"].n_unique() == 2:
            yield definition, rows


def figures(table: pl.DataFrame, column: str = "predicted", *, probability: bool = True) -> dict[str, float]:
    """Metrics by name, such as `auroc_fall20`. A score that is no `probability` has no calibration."""
    found = {}
    for definition, rows in scorable(table):
        observed, score = rows["observed"], rows[column]
        found[f"auroc_{definition}"] = metrics.auroc(observed, score)
        found[f"auprc_{definition}"] = metrics.auprc(observed, score)
        if probability:
            found[f"brier_{definition}"] = metrics.brier(observed, score)
            found[f"calibration_slope_{definition}"] = metrics.calibration_slope(observed, score).value
    return found


def areas(rows: pl.DataFrame, time_zone: str) -> bootstrap.Areas:
    """For one definition's rows: the model's AUROC and AUPRC, and their paired gains over the baseline."""
    day = clock.local_date(pl.col("at"), time_zone)
    unit = pl.col("patient_id") if _by_patient(rows) else pl.struct("patient_id", day)
    groups = rows.select(unit.rank("dense")).to_series()
    return bootstrap.areas(rows["observed"], rows["predicted"], rows["baseline"], groups=groups)


def _by_patient(rows: pl.DataFrame) -> bool:
    return rows["patient_id"].n_unique() >= MIN_PATIENTS_TO_RESAMPLE


def verdicts(table: pl.DataFrame, time_zone: str) -> list[Verdict]:
    """A verdict for each definition, by AUROC."""
    found = []
    for definition, label in DEFINITIONS.items():
        rows = table.filter(definition=definition)
        events = int(rows["observed"].sum())

        skill = gain = None
        if min(events, len(rows) - events) >= MIN_EVENTS_TO_JUDGE:
            scored = areas(rows, time_zone)
            skill = Interval(scored.auroc.value - 0.5, scored.auroc.low - 0.5, scored.auroc.high - 0.5)
            gain = scored.auroc_gain
        found.append(
            Verdict.judge(definition, label, skill=skill, gain=gain, acted_on=definition == ACTED_ON)
        )
    return found


def counts(table: pl.DataFrame, rows_are: str) -> list[str]:
    """How many lows fall among the tenth of rows with the highest risk, by the model and by the baseline."""
    rows = table.filter(definition=ACTED_ON)
    if not (lows := rows["observed"].sum()):
        return []

    flagged = max(1, len(rows) // 10)
    ours, theirs = (rows.top_k(flagged, by=name)["observed"].sum() for name in ("predicted", "baseline"))
    return [
        f"Of {len(rows):,} {rows_are}, the {flagged:,} with the highest risk held {ours:,} of the {lows:,} "
        f"lows; the simple rule's {flagged:,} held {theirs:,}."
    ]


def summary(table: pl.DataFrame, held_out: str, baseline: str, time_zone: str) -> str:
    """A report's summary, for the first definition that can be scored.

    `held_out` and `baseline` are noun phrases: "later sessions", "the patient's recent rate".
    """
    for definition, rows in scorable(table):
        gain = areas(rows, time_zone).auroc_gain
        ours, theirs = (metrics.auroc(rows["observed"], rows[name]) for name in ("predicted", "baseline"))
        finding = "better" if gain.low > 0 else "worse" if gain.high < 0 else "not clearly better"
        event = DEFINITIONS[definition]
        return (
            f"On {len(rows):,} {held_out}, the model ranked the risk of a {event[0].lower()}{event[1:]} "
            f"{finding} than {baseline}: AUROC {ours:.3f} against {theirs:.3f}, a gain of {with_interval(gain)}."
        )
    return f"The {held_out} all had the same outcome, so the model could not be scored."


def performance(table: pl.DataFrame, title: str, time_zone: str, key: str = "") -> Table:
    """A column for each definition: discrimination beside the baseline, and calibration, with intervals."""
    columns = {}
    for definition, rows in scorable(table):
        observed, predicted, baseline = (
            rows[name].to_numpy() for name in ("observed", "predicted", "baseline")
        )
        found = areas(rows, time_zone)
        columns[DEFINITIONS[definition]] = {
            "Events": f"{observed.sum():,} of {len(rows):,}",
            "AUROC": with_interval(found.auroc),
            "Baseline AUROC": f"{metrics.auroc(observed, baseline):.3f}",
            "AUROC gain": with_interval(found.auroc_gain),
            "DeLong p": p_value(metrics.delong(observed, predicted, baseline).p),
            "AUPRC": with_interval(found.auprc),
            "Baseline AUPRC": f"{metrics.auprc(observed, baseline):.3f}",
            "AUPRC gain": with_interval(found.auprc_gain),
            "Calibration slope": with_interval(metrics.calibration_slope(observed, predicted), 2),
            "Mean predicted risk": f"{predicted.mean():.1%}",
            "Observed rate": f"{observed.mean():.1%}",
            "Brier score": f"{metrics.brier(observed, predicted):.3f}",
        }

    measures = next(iter(columns.values()), {})
    note = (
        "Brackets hold 95% intervals. Those of the areas resample whole patients, or days of treatment "
        f"with fewer than {MIN_PATIENTS_TO_RESAMPLE} patients. DeLong's test and the slope's interval "
        "treat rows as independent. A slope of 1 is ideal; under 1, the risks are too extreme."
    )
    cells = [[measure, *(column[measure] for column in columns.values())] for measure in measures]
    return Table(title, ["Measure", *columns], cells, note, key)


def curves(table: pl.DataFrame, subject: str) -> list[Chart]:
    """ROC, precision-recall and calibration charts; `subject` ends their titles, as in "later sessions"."""
    roc: list[Series] = []
    precision: list[Series] = []
    calibration: list[Series] = []

    for number, (definition, rows) in enumerate(scorable(table)):
        name, observed = DEFINITIONS[definition], rows["observed"].to_numpy()
        for chart, curve in ((roc, metrics.roc_curve), (precision, metrics.precision_recall_curve)):
            chart.append(Series(name, *_thinned(*curve(observed, rows["predicted"])), "line"))
            if number == 0:
                points = _thinned(*curve(observed, rows["baseline"]))
                chart.append(Series(f"Baseline: {name}", *points, "line", "baseline"))
        bins = int(np.clip(observed.sum() // 5, 3, 10))
        calibration.append(
            Series(name, *metrics.calibration_curve(observed, rows["predicted"], bins), "line+points")
        )

    if not roc:
        return []

    ideal = Series("Ideal", [0, 1], [0, 1], "line", "baseline")
    return [
        Chart(f"ROC, {subject}", _share("False alarm rate"), _share("Events caught"), roc),
        Chart(
            f"Precision-recall, {subject}", _share("Events caught"), _share("Flags that were true"), precision
        ),
        Chart(
            f"Calibration, {subject}",
            _share("Predicted risk"),
            _share("Observed rate"),
            [*calibration, ideal],
            key="calibration",
        ),
    ]


def _share(title: str) -> Axis:
    return Axis(title, (0, 1), percent=True)


def _thinned(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points evenly spaced along the curve, so that a report's size does not grow with the data."""
    length = np.r_[0, np.hypot(np.diff(x), np.diff(y)).cumsum()]
    kept = np.unique(np.searchsorted(length, np.linspace(0, length[-1], CURVE_POINTS)))
    return x[kept].round(4), y[kept].round(4)
