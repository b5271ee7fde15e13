"""The plots of the Fluid tab."""

from dataclasses import replace
from datetime import UTC, datetime, time
from typing import Any

import polars as pl
from django.utils.formats import date_format

from clinic.care.fluid import LOW_SYSTOLIC, Standing
from clinic.care.fluid_records import Course
from clinic.models import Prediction
from predictors.reporting.report import Axis, Chart, Mark, Role, Rule, Series

WEIGHT, OH, PRESSURE, RATE = range(4)


def _series(
    name: str, rows: pl.DataFrame, column: str, mark: Mark, role: Role = "", panel: int = 0
) -> list[Series]:
    """Nothing where no value is recorded, so that the legend lists only what is drawn."""
    at = "wall_clock"
    known = rows.select(at, pl.col(column).round(2)).drop_nulls()
    return (
        [Series(name, known[at].to_list(), known[column].to_list(), mark, role, panel=panel)]
        if len(known)
        else []
    )


def time_axis(records: Course, standing: Standing, start: datetime, end: datetime) -> Chart | None:
    """`start` and `end` are in the unit's time."""
    sessions, bcm = records.sessions, records.bcm.filter(pl.col("measured_at") >= start.astimezone(UTC))
    # A patient measured hourly would bury the weights under points: one for each day is enough.
    daily = bcm.filter(pl.col("wall_clock").dt.date().is_first_distinct())
    series = [
        *_series("Pre-dialysis", sessions, "pre_weight_kg", "points"),
        *_series("Post-dialysis", sessions, "post_weight_kg", "points"),
        *_prescribed(records.dry_weights, start, end),
        *_series("BCM weight − OH", daily, "normal_weight", "points", "calculated"),
        *_series("Measured OH, pre-dialysis", bcm.filter("pre_dialysis"), "oh_l", "points", "measured", OH),
        *_series(
            "Measured OH, during or after",
            bcm.filter(~pl.col("pre_dialysis")),
            "oh_l",
            "points",
            "baseline",
            OH,
        ),
        *_predicted(standing.hydration, start),
        *_series("Pre-dialysis", sessions, "pre_sbp", "line+points", panel=PRESSURE),
        *_series("Post-dialysis", sessions, "post_sbp", "line+points", panel=PRESSURE),
        *_series(
            "Lowest systolic",
            sessions.filter(~pl.col("nadir90")),
            "nadir_sbp",
            "points",
            "measured",
            PRESSURE,
        ),
        *_series("Hypotension", sessions.filter("nadir90"), "nadir_sbp", "points", "alert", PRESSURE),
        *_series("Ultrafiltration rate", sessions, "uf_rate", "bars", "calculated", RATE),
    ]
    if not series:
        return None
    limits = standing.patient.unit.uf_limits
    rates = [10 * limits.child_hourly] if standing.is_child else [limits.warning, limits.note]
    rules = [Rule(f"{rate:g}", y=rate, panel=RATE) for rate in rates]
    if standing.overload_l:
        rules.append(Rule("Overload", y=standing.overload_l, panel=OH))
    axes = [Axis("Weight (kg)"), Axis("OH (L)"), Axis("Systolic (mmHg)"), Axis("UF rate (mL/kg/h)")]
    # Panels with nothing in them are left out.
    panels = sorted({one.panel for one in series})

    def placed(items: list[Any]) -> list[Any]:
        return [replace(item, panel=panels.index(item.panel)) for item in items if item.panel in panels]

    return Chart(
        "Weight, hydration, pressure and ultrafiltration",
        Axis("", (start.replace(tzinfo=None), end.replace(tzinfo=None))),
        [axes[panel] for panel in panels],
        placed(series),
        placed(rules),
        note="Predicted OH is worked out in hindsight, from each session’s weight and the measurements before "
        "it. The model may have trained on these days, so judge it by its held-out plots."
        if any(line.role == "predicted" for line in series)
        else "",
    )


def _prescribed(dry_weights: pl.DataFrame, start: datetime, end: datetime) -> list[Series]:
    # The steps begin with the prescription that was in force at the start.
    dry_weights = dry_weights[max(0, (dry_weights["set_on"] <= start.date()).sum() - 1) :]
    if dry_weights.is_empty():
        return []
    days = [max(datetime.combine(day, time()), start.replace(tzinfo=None)) for day in dry_weights["set_on"]]
    weights = dry_weights["dry_weight_kg"].to_list()
    return [
        Series(
            "Dry weight", [*days, end.replace(tzinfo=None)], [*weights, weights[-1]], "steps", "prescribed"
        )
    ]


def _predicted(hydration: Prediction | None, start: datetime) -> list[Series]:
    details = hydration.hydration_details if hydration else None
    if not details:
        return []
    points = zip(details["pre_dialysis"]["at"], details["pre_dialysis"]["oh_l"], strict=True)
    shown = {at.astimezone(start.tzinfo).replace(tzinfo=None): oh for at, oh in points if at >= start}
    if not shown:
        return []
    return [
        Series("Predicted OH, pre-dialysis", list(shown), list(shown.values()), "line", "predicted", panel=OH)
    ]


def against_pressure(records: Course, standing: Standing) -> Chart | None:
    rows = records.bcm.filter("pre_dialysis").drop_nulls("sbp")
    if rows.is_empty():
        return None
    oh, sbp = rows["oh_l"].to_list(), rows["sbp"].to_list()
    series = [
        Series("Earlier", oh[:-1], sbp[:-1], role="baseline"),
        Series(f"Latest, {date_format(rows['wall_clock'][-1], 'j M Y')}", oh[-1:], sbp[-1:], role="measured"),
    ]
    rules = [Rule("Overload", x=standing.overload_l)] if standing.overload_l else []
    note = "Low pressure does not mean dry."
    if not standing.is_child:
        rules.append(Rule(f"{LOW_SYSTOLIC} mmHg", y=LOW_SYSTOLIC))
        note += " Overload with a systolic under the line carries the highest risk."
    return Chart(
        "OH against systolic pressure",
        # Room on both sides of each line, so that the quarter a point lies in can be seen.
        Axis("Pre-dialysis OH (L)", (min(0, *oh) - 0.5, max(standing.overload_l or 0, *oh) + 1)),
        Axis("Pre-dialysis systolic (mmHg)", (min(100, *sbp) - 10, max(140, *sbp) + 10)),
        series,
        rules=rules,
        note=note,
    )


def lean_and_fat(records: Course) -> Chart | None:
    rows = records.bcm.filter("pre_dialysis")
    series = [
        *_series("Lean tissue", rows, "lti", "line+points"),
        *_series("Fat tissue", rows, "fti", "line+points"),
    ]
    return Chart("Lean and fat tissue", Axis(""), Axis("Tissue index (kg/m²)"), series) if series else None


def end_of_session(hydration: Prediction | None) -> Chart | None:
    details = hydration.hydration_details if hydration else None
    if not details:
        return None
    curve = details["end_of_session"]
    basis, ends, width, goal = curve["basis"], curve["oh_l"], curve["half_width_l"], curve["planned_goal_l"]
    low, high = ([oh + side * width for oh in ends] if width else None for side in (-1, 1))
    note = (
        "Predicted by the model."
        if basis == "predicted"
        else "Calculated: OH at the start minus the fluid removed."
    )
    if weight := curve["start_weight_kg"]:
        note += f" From {'a' if curve['running'] else 'an expected'} pre-dialysis weight of {weight:.1f} kg."
    return Chart(
        f"OH at the end of {'this' if curve['running'] else 'the next'} session",
        Axis("Ultrafiltration goal (L)"),
        Axis("End-of-session OH (L)"),
        [Series(basis.capitalize(), curve["goal_l"], ends, "line", basis, low, high)],
        rules=[Rule("Normohydration", y=0), *([] if goal is None else [Rule(f"{goal:.1f} L", x=goal)])],
        note=note + (" The band is a 90% interval." if width else ""),
    )
