"""Hydration's inputs: where the patient stands now, set against their earlier BCM measurements."""

import polars as pl

from predictors.doubtful_weights import VISIT_GAP_HOURS, screen
from predictors.families.hydration.weighing import Weighings, hours, opens_visit
from predictors.families.weighed_bcm import with_weighing
from predictors.history import History
from predictors.schema.kinds import KINDS, SPECTRUM_COLUMN
from predictors.schema.variables import VARIABLES
from predictors.timeline import latest, with_patient

OH_SHELF_LIFE_DAYS = VARIABLES["oh_l"].shelf_life_days or 0

# One measurement is noisy, and tissue changes. Averages of several reaches let each model find its balance.
_HALF_LIVES = {"week": 5, "month": 30, "season": 120}  # days

# One patient has only a few dozen visits. Inputs that drift from month to month would be fitted to chance.
PERSONAL = {
    "hours_in": "Hours into the session",
    "removed": "Fluid removed so far",
    "above_usual": "Pre-dialysis weight against the usual",
    "log_days": "Time since the last measurement",
    "last_hours_in": "Hours into the session, then",
}
# With no weights there is no normohydration weight to average, so OH itself is averaged.
UNWEIGHED = {
    "last_oh": "Last measured OH",
    **{f"oh_{reach}": f"Last OH against the {reach}'s" for reach in _HALF_LIVES},
}
# Over the weeks between most patients' measurements, these help to tell tissue from fluid.
POOLED = {
    **PERSONAL,
    "last_oh": "Last measured OH",
    "last_removed": "Fluid removed, then",
    "weight_change": "Weight change since then",
    "usual_change": "Change in usual pre-dialysis weight since then",
    "sbp": "Pre-dialysis systolic",
    "sbp_change": "Change in pre-dialysis systolic",
    "normal_visit": "Last normohydration weight against its visit's mean",
    **{f"normal_{reach}": f"Last normohydration weight against the {reach}'s" for reach in _HALF_LIVES},
    "age": "Age",
    "log_weight": "Body size",
    "absence": "Days away from the unit since then, by body size",
    "usual_sbp_change": "Change in usual pre-dialysis systolic",
    "usual_post_sbp_change": "Change in usual post-dialysis systolic",
}
# The paper's inputs are the device's other outputs from the very measurement that is to be predicted.
SAME_MEASUREMENT = {
    f"bcm_{code}": VARIABLES[code].label
    for code in KINDS["bcm"].columns
    if code not in (*KINDS["bcm"].required, "quality")
}

col = pl.col


class Records:
    """A history without its doubtful weights, prepared once for the many look-ups behind an estimate."""

    def __init__(self, history: History) -> None:
        self.screened = screen(history)
        self.history = self.screened.history
        self.measurements = _measurements(self.history)

        self._weighings = Weighings(self.history)
        self._earlier = _earlier(
            self._weighings.with_state(self.measurements.select("patient_id", "at", "oh"))
        )

    def features(self, prediction_times: pl.DataFrame, gap_hours: float = VISIT_GAP_HOURS) -> pl.DataFrame:
        """The prediction times with their inputs. Measurements count once they are `gap_hours` old.

        The gap keeps a visit's own measurements out. With them, a model would learn to repeat a value from
        minutes ago, and its errors would say nothing of a day with no measurement.
        """
        rows = self._weighings.with_state(prediction_times.select("patient_id", "at"))
        rows = with_patient(self.history, rows)

        cutoff = rows.select("patient_id", at=col("at") - pl.duration(minutes=round(60 * gap_hours)))
        earlier = latest(cutoff, self._earlier, "last_at", before=True).drop("patient_id", "at")
        return derived(rows.with_columns(earlier))


def features(history: History, prediction_times: pl.DataFrame) -> pl.DataFrame:
    return Records(history).features(prediction_times)


def derived(rows: pl.DataFrame) -> pl.DataFrame:
    """(Re)compute what follows from the state, so that a what-if need only change the state."""
    weight_change = col("weight") - col("last_weight")
    days = hours("last_at") / 24

    last_plus_change = col("last_oh") + weight_change.fill_null(0)
    # Weight minus the mean normohydration weight of the last visit, then of the last week's visits.
    by_visit, by_week = (
        last_plus_change + pl.when(weight_change.is_not_null()).then(gap).fill_null(0)
        for gap in ("normal_visit", "normal_week")
    )

    return rows.with_columns(
        days=days,
        log_days=days.log1p(),
        log_weight=pl.coalesce("weight", "last_weight").log(),
        weight_change=weight_change,
        # Model files from 0.1.0 correct this column, by this name.
        baseline=last_plus_change,
        simple_rule=by_visit,
        smoothed_rule=(by_visit + by_week) / 2,
        removed=col("start_weight") - col("weight"),
        above_usual=col("start_weight") - col("usual_weight"),
        usual_change=col("usual_weight") - col("last_usual"),
        sbp_change=col("sbp") - col("last_sbp"),
        absence=(col("days_away") - col("last_days_away")) * col("last_weight"),
        usual_sbp_change=col("usual_sbp") - col("last_usual_sbp"),
        usual_post_sbp_change=col("usual_post_sbp") - col("last_usual_post_sbp"),
    )


def _measurements(history: History) -> pl.DataFrame:
    """Each BCM measurement as `oh`, with the time `at` which its weight was known."""
    return with_weighing(history).select(
        "patient_id",
        "measured_at",
        *(col(name.removeprefix("bcm_")).alias(name) for name in SAME_MEASUREMENT),
        SPECTRUM_COLUMN,
        "at",
        oh="oh_l",
    )


def _earlier(measured: pl.DataFrame) -> pl.DataFrame:
    """What each measurement, and those before it, offer a later prediction."""
    rows = measured.sort("patient_id", "at")
    rows = rows.with_columns(normal=col("weight") - col("oh"), visit=opens_visit("at").cum_sum())

    values = ("normal", "oh")
    rows = rows.with_columns(
        (col(name).fill_null(0).cum_sum() / col(name).cum_count())
        .over("visit")
        .fill_nan(None)
        .alias(f"mean_{name}")
        for name in values
    )

    # Visits are averaged first, so that the last of twenty measurements does not stand for them all.
    # A visit's running mean is blended with the average of the visits before it.
    visits = rows.group_by("visit", maintain_order=True).agg(
        col("patient_id", "at").first(), col("mean_normal", "mean_oh").last()
    )
    averages, gaps = {}, {}
    for reach, half_life in _HALF_LIVES.items():
        for name in values:
            average = col(f"mean_{name}").ewm_mean_by("at", half_life=f"{24 * half_life}h").forward_fill()
            averages[f"before_{name}_{reach}"] = average.shift().over("patient_id")
            kept = 0.5 ** (col("days_between") / half_life)
            blend = col(f"mean_{name}") + (
                kept * (col(f"before_{name}_{reach}") - col(f"mean_{name}"))
            ).fill_null(0)
            gaps[f"{name}_{reach}"] = col(name) - blend

    before = visits.select("visit", **averages, days_between=hours(col("at").shift().over("patient_id")) / 24)
    return rows.join(before, on="visit", maintain_order="left").select(
        "patient_id",
        last_at="at",
        last_oh="oh",
        last_weight="weight",
        last_usual="usual_weight",
        last_hours_in="hours_in",
        last_removed=col("start_weight") - col("weight"),
        last_sbp="sbp",
        last_days_away="days_away",
        last_usual_sbp="usual_sbp",
        last_usual_post_sbp="usual_post_sbp",
        normal_visit=col("normal") - col("mean_normal"),
        **gaps,
    )
