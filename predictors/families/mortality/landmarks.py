"""Calibration by time on dialysis: held-out patients, predicted from what was known on each anniversary."""

from dataclasses import dataclass
from typing import cast

import polars as pl

from predictors.families.mortality.guards import first_to_refuse
from predictors.families.mortality.models import Prognosis
from predictors.family import Trial
from predictors.metrics.aalen_johansen import aalen_johansen
from predictors.numerics.interval import Interval
from predictors.prognosis.cohort import end_of_day, endings, features, horizon_days, with_care
from predictors.reporting.report import Table
from predictors.timeline import DAYS_PER_YEAR

LANDMARKS = {
    "Starting": 0.0,
    "6 months": 0.5,
    "1 year": 1.0,
    "2 years": 2.0,
    "5 years": 5.0,
    "10 years": 10.0,
}
# Someone who enters this soon after a landmark counts for it, as a first lab panel is seldom on the day.
GRACE_DAYS = 31
MIN_PATIENTS = 20


@dataclass(frozen=True)
class Landmark:
    """The mean predicted risk and the observed one, among those given a number at one time on dialysis."""

    name: str
    patients: int
    predicted: float
    observed: Interval


def still_followed(trial: Trial) -> pl.DataFrame:
    """A row for each landmark at which a held-out patient was followed, with `at` and `days` moved on to it."""
    landmarks = pl.DataFrame({"landmark": list(LANDMARKS), "years": list(LANDMARKS.values())})
    at_entry = pl.coalesce("years_on_dialysis", "years_on_record")
    wait = ((pl.col("years") - at_entry) * DAYS_PER_YEAR).round().cast(pl.Int64)
    waited = wait.clip(0)
    day = trial.history.local_date(pl.col("at")) + pl.duration(days=waited)

    return (
        trial.held_out.join(landmarks, how="cross")
        .filter(wait >= -GRACE_DAYS, (waited == 0) | (waited < pl.col("days")))
        .select(
            "landmark",
            "fold",
            "patient_id",
            "died",
            "transplanted",
            at=end_of_day(day, trial.history),
            days=pl.col("days") - waited,
        )
    )


def calibrate(trial: Trial, years: int) -> list[Landmark]:
    """Each fold's model on its own held-out patients, under the guards that serve."""
    rows = features(trial.history, with_care(trial.history, still_followed(trial)).filter(~pl.col("lost")))

    parts = []
    for number, fold in enumerate(trial.folds):
        model = cast(Prognosis, fold.chosen)
        mine = rows.filter(fold=number)
        served = mine.filter(pl.Series([not rule for rule in first_to_refuse(model, mine)], dtype=pl.Boolean))
        parts.append(served.with_columns(risk=model.forecast.risks(served, [years])[:, 0]))
    return summarise(pl.concat(parts), years)


def summarise(scored: pl.DataFrame, years: int) -> list[Landmark]:
    """From rows of `still_followed` with their predicted `risk`, each landmark that enough patients reached."""
    found = []
    for name in LANDMARKS:
        group = scored.filter(landmark=name)
        if len(group) >= MIN_PATIENTS and (dead := aalen_johansen(*endings(group)).at(horizon_days(years))):
            found.append(Landmark(name, len(group), float(group["risk"].to_numpy().mean()), dead))
    return found


def table(landmarks: list[Landmark], years: int) -> Table | str:
    if not landmarks:
        return (
            "Calibration by time on dialysis could not be checked: at no anniversary did "
            f"{MIN_PATIENTS} held-out patients have current results and enough follow-up."
        )

    lines = []
    for landmark in landmarks:
        seen = landmark.observed
        observed = f"{seen.value:.1%} ({100 * seen.low:.1f}–{seen.high:.1%})" if seen.value else "no deaths"
        lines.append([landmark.name, f"{landmark.patients:,}", f"{landmark.predicted:.1%}", observed])

    columns = ["Time on dialysis", "Patients", f"Predicted {years}-year risk", "Observed"]
    note = (
        "Held-out patients who would have been given a risk on that day, from the results then on record. "
        "Observed risks allow for transplants, and have 95% intervals."
    )
    return Table("Calibration by time on dialysis", columns, lines, note, "by_time_on_dialysis")
