"""OH now and at the end of the session, from the best tier that applies to each patient."""

import numpy as np
import polars as pl

from predictors.dialysis.ultrafiltration import LARGEST_GOAL_SHARE, USUAL_MINUTES
from predictors.doubtful_weights import VISIT_GAP_HOURS
from predictors.families.applicability import Check, first_reason, unfamiliar
from predictors.families.hydration.inputs import OH_SHELF_LIFE_DAYS, Records, derived
from predictors.families.hydration.limits import not_fluid
from predictors.families.hydration.models import HydrationModel
from predictors.families.hydration.weighing import LONGEST_INTERVAL_HOURS, hours
from predictors.history import History
from predictors.metrics.agreement import conformal_half_width
from predictors.numerics.arrays import Floats

# The baseline fits nothing, so a patient's own past errors are held out; this many can give an interval.
MIN_OWN_ERRORS = 5
TRAIL_DAYS = 182
GOAL_WITHOUT_WEIGHT_L = 4.0

col = pl.col


def project(model: HydrationModel | None, history: History, prediction_times: pl.DataFrame) -> pl.DataFrame:
    """The prediction times with OH and its interval, the curve of the session's end, and the recent trail."""
    records = Records(history)
    rows = _with_own_errors(records, _predicted(model, records, prediction_times).with_row_index("row"))
    rows = records.screened.with_skipped_bcm(rows)

    answerable = rows.filter(col("days") <= OH_SHELF_LIFE_DAYS, col("weight_refusal").is_null())
    rows = rows.join(_curves(model, answerable), on="row", how="left", maintain_order="left")
    return rows.join(_trails(model, records, answerable), on="row", how="left", maintain_order="left")


def _obstacle(model: HydrationModel | None) -> pl.Expr:
    """Why the model does not apply to a row; null where it does."""
    if model is None:
        return pl.lit("No model is approved for this patient.")
    checks: list[Check] = [(col("last_oh").is_null(), "The model needs a measurement from an earlier visit.")]
    if {"weight_change", "above_usual"} & set(model.preparation.columns):
        checks.append((col("weight_change").is_null(), "The model needs a recent weight."))
    if "days" in model.ranges:
        longest = model.ranges["days"][1]
        too_long = col("days") > max(2 * longest, longest + 14)
        checks.append((too_long, "The last measurement is older than any the model was trained on."))
    return first_reason([*checks, *unfamiliar(model, weight="weight")])


def _predicted(
    model: HydrationModel | None, records: Records, prediction_times: pl.DataFrame
) -> pl.DataFrame:
    """Features with `oh` and `half_width`: the model's where it applies, else the simple rule's."""
    rows = _with_plan(records.features(prediction_times))
    newest = _with_plan(records.features(prediction_times, gap_hours=0))

    # A measurement from this very visit is never averaged away.
    measured_today = (col("days") * 24 <= VISIT_GAP_HOURS).fill_null(False)
    newest = newest.with_columns(
        measured_today=measured_today,
        simple=pl.when(measured_today).then("baseline").otherwise("simple_rule"),
        weight_refusal=pl.coalesce(records.screened.doubt(prediction_times), not_fluid("plan_weight")),
    )
    rows = rows.with_columns(
        obstacle=_obstacle(model), oh=newest["simple"], half_width=pl.lit(None, pl.Float64)
    )

    if model is not None:
        # The model reads only earlier visits. A measurement from this one shows how far off it is today.
        then = _with_plan(records.features(newest.select("patient_id", at=pl.coalesce("last_at", "at"))))
        missed = newest["last_oh"].to_numpy() - _modelled(model, then)
        offset = np.where(newest["measured_today"].to_numpy(), np.nan_to_num(missed), 0)
        applies = col("obstacle").is_null()
        rows = rows.with_columns(
            oh=pl.when(applies).then(pl.Series(_modelled(model, rows) + offset)).otherwise("oh"),
            offset=offset,
            half_width=pl.when(applies).then(pl.Series(model.spread.half_width(rows))),
        )

    return rows.with_columns(
        newest.select(
            "days",
            "simple",
            "weight_refusal",
            newest_at="last_at",
            newest_oh="last_oh",
            since="weight_change",
        )
    )


def _saw_sessions(model: HydrationModel) -> pl.Expr:
    """Whether the model was trained on patients of this size, measured late in a session."""
    if "late_start_weight" not in model.ranges:
        return pl.lit(False)
    lightest, heaviest = model.ranges["late_start_weight"]
    return col("start_weight").is_between(0.85 * lightest, 1.15 * heaviest).fill_null(False)


def _modelled(model: HydrationModel, rows: pl.DataFrame) -> Floats:
    """The model's OH, asked only of states like those that it was trained on.

    Nobody is measured at home, and most patients never during a session. At those times it is asked
    about the start of the session, and the difference in weight is counted litre for litre.
    """
    begun = col("hours_in") > 0
    start = pl.when(begun).then("start_weight").otherwise("plan_weight")
    moved = ((start != col("weight")) & ~(begun & _saw_sessions(model))).fill_null(False)
    asked = rows.with_columns(
        weight=pl.when(moved).then(start).otherwise("weight"),
        start_weight=pl.when(moved).then(start).otherwise("start_weight"),
        hours_in=pl.when(moved).then(0.0).otherwise("hours_in"),
    )
    return model.predict(derived(asked)) + (rows["weight"] - asked["weight"]).fill_null(0).to_numpy()


def _with_own_errors(records: Records, rows: pl.DataFrame) -> pl.DataFrame:
    """Give rows that no model covers an interval from the baseline's earlier errors for that patient."""
    bare = rows.filter(col("half_width").is_null()).select("row", "patient_id", until="at")
    measured = records.measurements.join(bare, on="patient_id", how="semi")
    errors = records.features(measured).select("patient_id", "at", error=col("simple_rule") - measured["oh"])
    own = bare.join(errors.drop_nulls(), on="patient_id").filter(col("at") < col("until"))
    widths = {
        row: conformal_half_width(past)
        for row, past in own.group_by("row").agg("error").iter_rows()
        if len(past) >= MIN_OWN_ERRORS
    }
    own_width = pl.Series([widths.get(row) for row in rows["row"]], dtype=pl.Float64)
    return rows.with_columns(half_width=col("half_width").fill_null(own_width))


def _with_plan(rows: pl.DataFrame) -> pl.DataFrame:
    """The session in view: the one that is running, or else the next, begun at the usual gain."""
    expected = pl.coalesce(
        pl.when(hours("weighed_at") <= LONGEST_INTERVAL_HOURS).then(col("after_weight") + col("usual_gain")),
        "usual_weight",
    )
    just_weighed = (col("weight_sd") == 0) & (col("hours_in") == 0)
    return rows.with_columns(
        plan_weight=pl.when(col("running") | just_weighed)
        .then("start_weight")
        .otherwise(pl.max_horizontal(expected, "weight")),
        plan_goal=pl.coalesce(pl.when("running").then("goal_l"), col("usual_gain").round(1)),
        goal_is_set=col("running") & col("goal_l").is_not_null(),
        plan_sd=pl.when(col("running") | just_weighed)
        .then("weight_sd")
        .otherwise(pl.max_horizontal("weight_sd", "usual_sd")),
    )


def _curves(model: HydrationModel | None, rows: pl.DataFrame) -> pl.DataFrame:
    """End-of-session OH for each ultrafiltration goal, in steps of 0.1 L and always past the planned one."""
    by_size = (LARGEST_GOAL_SHARE * col("plan_weight")).fill_null(GOAL_WITHOUT_WEIGHT_L)
    steps = (10 * pl.max_horizontal(by_size, 1.2 * col("plan_goal"))).ceil().cast(pl.Int64)
    ends = rows.with_columns(goal=pl.int_ranges(steps + 1)).explode("goal").with_columns(col("goal") / 10)

    start_oh = col("oh") + (col("plan_weight") - col("weight")).fill_null(0)
    ends = ends.with_columns(end=start_oh - col("goal"), end_predicted=pl.lit(False))

    if model is not None and "late_removed" in model.ranges and len(ends):
        # Beyond the amounts that the model has seen removed, a litre more removed is a litre less.
        seen = col("goal").clip(*model.ranges["late_removed"])
        what_if = ends.with_columns(
            start_weight="plan_weight",
            weight=col("plan_weight") - seen,
            hours_in=col("planned_hours").fill_null(USUAL_MINUTES / 60),
        )
        predicted = pl.Series(model.predict(derived(what_if))) + col("offset") + seen - col("goal")
        known = col("obstacle").is_null() & _saw_sessions(model)
        ends = ends.with_columns(end=pl.when(known).then(predicted).otherwise("end"), end_predicted=known)

    # Trees step both ways, but removing more fluid cannot leave more behind.
    return ends.group_by("row").agg(col("end_predicted").first(), goals="goal", ends=col("end").cum_min())


def _trails(model: HydrationModel | None, records: Records, rows: pl.DataFrame) -> pl.DataFrame:
    """Pre-dialysis OH at each recent session, from what was on record before that visit."""
    starts = records.history.sessions.drop_nulls("pre_weight_kg").select("patient_id", at="started_at")
    past = rows.select("row", "patient_id", until="at").join(starts, on="patient_id")
    past = past.filter(hours("at", "until").is_between(0, 24 * TRAIL_DAYS)).sort("row", "at")
    known = records.features(past).with_columns(row=past["row"])
    known = known.filter(col("days") <= OH_SHELF_LIFE_DAYS, not_fluid("start_weight").is_null())

    oh = col("simple_rule")
    if model is not None and len(known):
        oh = pl.when(_obstacle(model).is_null()).then(pl.Series(model.predict(known))).otherwise(oh)
    return known.with_columns(oh=oh.round(2)).group_by("row").agg(trail_at="at", trail="oh")
