"""Held-out predictions of hypotension, and the figures, tables and charts that a report makes of them."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from predictors.hypotension.definitions import ACTED_ON, DEFINITIONS, EVENTS, NEXT_LOW
from predictors.metrics import bootstrap
from predictors.metrics import classification as metrics
from predictors.numerics.interval import Interval
from predictors.reporting.report import Axis, Chart, Series, Table
from predictors.reporting.wording import number, with_interval

# With fewer patients than this, resampling them gives intervals that are too narrow.
MIN_PATIENTS_TO_RESAMPLE = 15
CURVE_POINTS = 120
# The definitions of a low systolic, which are the ones acted on, and the column with each one's limit.
LIMIT_COLUMNS = {NEXT_LOW: "low_limit", ACTED_ON: "nadir_limit"}


def held_out_table(
    rows: pl.DataFrame,
    predicted: np.ndarray,
    baseline: np.ndarray,
    definitions: Sequence[str] = tuple(DEFINITIONS),
) -> pl.DataFrame:
    """`patient_id, at, definition, observed, predicted, baseline, chance`, wherever all the values exist.

    `rows` has a label column for each definition, and the arrays have a column for each, in that order.
    `chance` is the best score if readings were pure noise: a high start still makes a fall of 20 likely,
    and a child's lower limit makes a low unlikely.
    """
    return pl.concat(
        rows.select(
            "patient_id",
            "at",
            definition=pl.lit(definition),
            observed=pl.col(definition).cast(pl.Float64).fill_nan(None).cast(pl.Int8),
            predicted=pl.Series(predicted[:, column], dtype=pl.Float64).fill_nan(None),
            baseline=pl.Series(baseline[:, column], dtype=pl.Float64).fill_nan(None),
            chance=LIMIT_COLUMNS.get(definition, "pre_sbp"),
        ).drop_nulls()
        for column, definition in enumerate(definitions)
    )


def scorable(table: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    """Each definition's rows, where they hold both outcomes."""
    for definition in EVENTS:
        rows = table.filter(definition=definition)
        if rows["observed"].n_unique() == 2:
            yield definition, rows


def figures(table: pl.DataFrame, column: str = "predicted", *, probability: bool = True) -> dict[str, float]:
    """Metrics by name, such as `auroc_fall20`. A score that is no `probability` has no calibration."""
    found = {}
    for definition, rows in scorable(table):
        observed, score = rows["observed"], rows[column]
        found[f"auroc_{definition}"] = metrics.auroc(observed, score)
        found[f"within_patient_auroc_{definition}"] = metrics.auroc_within(observed, score, _patients(rows))
        found[f"auprc_{definition}"] = metrics.auprc(observed, score)
        if probability:
            found[f"brier_{definition}"] = metrics.brier(observed, score)
            found[f"calibration_slope_{definition}"] = metrics.calibration_slope(observed, score).value
    return found


def leading(table: pl.DataFrame) -> tuple[str, pl.DataFrame] | None:
    """The definition that a report leads with, and its rows: the one acted on, if it can be scored."""
    return min(scorable(table), key=lambda scored: scored[0] not in LIMIT_COLUMNS, default=None)


def _patients(rows: pl.DataFrame) -> pl.Series:
    return rows["patient_id"].rank("dense")


def areas(rows: pl.DataFrame, against: str = "baseline") -> bootstrap.Areas:
    """For one definition's rows: the model's AUROC and AUPRC, and their paired gains, resampling patients."""
    return bootstrap.areas(rows["observed"], rows["predicted"], rows[against], groups=_patients(rows))


def calibration_slope(rows: pl.DataFrame) -> Interval:
    return metrics.calibration_slope(rows["observed"], rows["predicted"], _patients(rows))


def too_few_patients(rows: pl.DataFrame) -> str:
    """Why one definition's rows support no interval, as a sentence; empty where they do."""
    patients = round(bootstrap.effective_groups(_patients(rows)))
    if patients >= MIN_PATIENTS_TO_RESAMPLE:
        return ""

    who = "one patient" if patients == 1 else f"about {patients} patients"
    return f"These figures rest on {who}: too few to say how far they would hold for others."


def performance(table: pl.DataFrame, title: str, key: str = "") -> Table:
    """A column for each definition: discrimination beside the simple rule, and calibration."""
    columns = {EVENTS[definition]: _measures(rows) for definition, rows in scorable(table)}
    measures = next(iter(columns.values()), {})
    cells = [[measure, *(column[measure] for column in columns.values())] for measure in measures]

    too_few = next(filter(None, (too_few_patients(rows) for _, rows in scorable(table))), "")
    note = (
        f"{too_few or 'Brackets hold 95% intervals, which treat each patient as one observation.'} "
        "AUROC within a patient counts only pairs from the same patient; 0.5 is a guess. "
        "A calibration slope of 1 is ideal; under 1, the risks are too extreme."
    )
    return Table(title, ["Measure", *columns], cells, note, key)


def _measures(rows: pl.DataFrame) -> dict[str, str]:
    observed, predicted, baseline = (rows[name].to_numpy() for name in ("observed", "predicted", "baseline"))
    found, patients = areas(rows), _patients(rows)
    has_intervals = not too_few_patients(rows)

    def shown(figure: Interval, decimals: int = 3) -> str:
        return with_interval(figure, decimals) if has_intervals else number(figure.value, decimals)

    return {
        "Events": f"{observed.sum():,} of {len(rows):,}",
        "AUROC": shown(found.auroc),
        "Simple rule's AUROC": number(metrics.auroc(observed, baseline), 3),
        "AUROC gain": shown(found.auroc_gain),
        "AUROC within a patient": number(metrics.auroc_within(observed, predicted, patients), 3),
        "Simple rule's AUROC within a patient": number(metrics.auroc_within(observed, baseline, patients), 3),
        "AUPRC": shown(found.auprc),
        "Simple rule's AUPRC": number(metrics.auprc(observed, baseline), 3),
        "AUPRC gain": shown(found.auprc_gain),
        "Calibration slope": shown(calibration_slope(rows), 2),
        "Mean predicted risk": f"{predicted.mean():.1%}",
        "Observed rate": f"{observed.mean():.1%}",
        "Brier score": number(metrics.brier(observed, predicted), 3),
    }


def events_caught(table: pl.DataFrame, rows_are: str) -> list[Chart]:
    """The first screen's chart: the share of events caught by watching the highest risks, beside the rule."""
    if not (lead := leading(table)):
        return []

    definition, rows = lead
    observed = rows["observed"].to_numpy()

    def curve(column: str) -> tuple[np.ndarray, np.ndarray]:
        false_alarms, caught = metrics.roc_curve(observed, rows[column])
        flagged = observed.mean() * caught + (1 - observed.mean()) * false_alarms
        return _thinned(flagged, caught)

    series = [
        Series("This model", *curve("predicted"), "line", "predicted"),
        Series("The simple rule", *curve("baseline"), "line", "baseline"),
    ]
    return [
        Chart(
            f"Events caught: {EVENTS[definition]}",
            _share(f"{rows_are.capitalize()} flagged, highest risk first"),
            _share("Events caught"),
            series,
            note="A higher line is better. Guessing would catch a tenth of the events by flagging a tenth.",
            key="events-caught",
        )
    ]


def curves(table: pl.DataFrame, subject: str) -> list[Chart]:
    """ROC, precision-recall and calibration charts; `subject` ends their titles, as in "later sessions"."""
    roc: list[Series] = []
    precision: list[Series] = []
    calibration: list[Series] = []

    for position, (definition, rows) in enumerate(scorable(table)):
        name, observed = EVENTS[definition], rows["observed"].to_numpy()
        for chart, curve in ((roc, metrics.roc_curve), (precision, metrics.precision_recall_curve)):
            chart.append(Series(name, *_thinned(*curve(observed, rows["predicted"])), "line"))
            if position == 0:
                points = _thinned(*curve(observed, rows["baseline"]))
                chart.append(Series(f"Simple rule: {name}", *points, "line", "baseline"))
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
