"""Hydration's inputs: where the patient stands now, set against their earlier BCM measurements."""

import polars as pl

from predictors.families.hydration.weighing import VISIT_GAP_HOURS, hours, opens_visit, with_state
from predictors.families.weighed_bcm import with_weighing
from predictors.history import History
from predictors.schema.kinds import KINDS, SPECTRUM_COLUMN
from predictors.schema.variables import VARIABLES
from predictors.timeline import latest, with_patient

OH_SHELF_LIFE_DAYS = VARIABLES["oh_l"].shelf_life_days or 0

# One measurement is noisy, and tissue changes. Averages of several reaches let each model find its balance.
_HALF_LIVES = {"week": 5, "month": 30, "season": 120}  # days

PERSONAL = {
    "last_oh": "Last measured OH",
    "weight_change": "Weight change since then",
    "usual_change": "Change in usual pre-dialysis weight since then",
    "log_days": "Time since then",
    "last_hours_in": "Hours into the session, then",
    "last_removed": "Fluid removed, then",
    "hours_in": "Hours into the session",
    "removed": "Fluid removed so far",
    "above_usual": "Pre-dialysis weight against the usual",
    "sbp": "Pre-dialysis systolic",
    "sbp_change": "Change in pre-dialysis systolic",
    "normal_visit": "Last normohydration weight against its visit's mean",
    **{f"normal_{reach}": f"Last normohydration weight against the {reach}'s" for reach in _HALF_LIVES},
}
# With no weights there is no normohydration weight to average, so OH itself is averaged.
UNWEIGHED = {f"oh_{reach}": f"Last OH against the {reach}'s" for reach in _HALF_LIVES}
POOLED = {**PERSONAL, "age": "Age", "log_weight": "Body size"}
# The paper's inputs are the device's other outputs from the very measurement that is to be predicted.
SAME_MEASUREMENT = {
    f"bcm_{code}": VARIABLES[code].label
    for code in KINDS["bcm"].columns
    if code not in (*KINDS["bcm"].required, "quality")
}

col = pl.col


def features(
    history: History, prediction_times: pl.DataFrame, gap_hours: float = VISIT_GAP_HOURS
) -> pl.DataFrame:
    """The prediction times with their inputs. Measurements count once they are `gap_hours` old.

    The gap keeps a visit's own measurements out. With them, a model would learn to repeat a value from
    minutes ago, and its errors would say nothing of a day with no measurement.
    """
    rows = with_patient(history, with_state(history, prediction_times.select("patient_id", "at")))
    cutoff = rows.select("patient_id", at=col("at") - pl.duration(minutes=round(60 * gap_hours)))
    earlier = latest(cutoff, _earlier(history), "last_at", before=True).drop("patient_id", "at")
    return derived(rows.with_columns(earlier))


def derived(rows: pl.DataFrame) -> pl.DataFrame:
    """(Re)compute what follows from the state, so that a what-if need only change the state."""
    weight_change = col("weight") - col("last_weight")
    days = hours("last_at") / 24
    return rows.with_columns(
        days=days,
        log_days=days.log1p(),
        log_weight=pl.coalesce("weight", "last_weight").log(),
        weight_change=weight_change,
        baseline=col("last_oh") + weight_change.fill_null(0),
        removed=col("start_weight") - col("weight"),
        above_usual=col("start_weight") - col("usual_weight"),
        usual_change=col("usual_weight") - col("last_usual"),
        sbp_change=col("sbp") - col("last_sbp"),
    )


def measurements(history: History) -> pl.DataFrame:
    """Each BCM measurement as `oh`, with the time `at` which its weight was known."""
    return with_weighing(history).select(
        "patient_id",
        "measured_at",
        *(col(name.removeprefix("bcm_")).alias(name) for name in SAME_MEASUREMENT),
        SPECTRUM_COLUMN,
        "at",
        oh="oh_l",
    )


def _earlier(history: History) -> pl.DataFrame:
    """What each measurement, and those before it, offer a later prediction."""
    rows = with_state(history, measurements(history).select("patient_id", "at", "oh")).sort(
        "patient_id", "at"
    )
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
        normal_visit=col("normal") - col("mean_normal"),
        **gaps,
    )
