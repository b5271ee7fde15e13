"""The plots of the Fluid tab."""

from dataclasses import replace
from datetime import UTC, datetime, time

import polars as pl

from clinic.care.concerns import overload
from clinic.care.concerns.fluid import LOW_SYSTOLIC, FluidStatus
from clinic.care.fluid_records import FluidRecords
from clinic.models import Prediction
from predictors.reporting import wording
from predictors.reporting.report import Axis, Chart, Mark, Role, Rule, Series, Zone

col = pl.col

# The stacked panels of the time axis, from the top.
WEIGHT, OH, PRESSURE, RATE = range(4)
AXES = [Axis("Weight (kg)"), Axis("OH (L)"), Axis("Systolic (mmHg)"), Axis("UF rate (mL/kg/h)")]
BASES = {
    "predicted": "Predicted by the model.",
    "calculated": "Calculated: OH at the start minus the fluid removed.",
}
HINDSIGHT = (
    "Predicted OH is worked out in hindsight, from each session’s weight and the measurements before it. "
    "The model may have trained on these days, so judge it by its held-out plots."
)


def time_axis(records: FluidRecords, status: FluidStatus, start: datetime, end: datetime) -> Chart | None:
    """Weight, OH, pressure and rate on one axis. `start` and `end` are in the unit's time."""
    sessions = records.sessions
    bcm = records.bcm.filter(col("measured_at") >= start.astimezone(UTC))
    before, later = bcm.filter("pre_dialysis"), bcm.filter(~col("pre_dialysis"))
    hypotensive, others = sessions.filter("is_low"), sessions.filter(~col("is_low"))
    predicted = _predicted(status.hydration, start)

    series = [
        *_series("Before", sessions, "pre_weight_kg", "points"),
        *_series("After", sessions, "post_weight_kg", "points"),
        *_prescribed(records.dry_weights, start, end),
        *_series("BCM weight − OH", bcm, "normal_weight_kg", "points", "calculated"),
        *_series("Measured before", before, "oh_l", "points", "measured", OH),
        *_series("During or after", later, "oh_l", "points", "baseline", OH),
        *predicted,
        *_series("Before", sessions, "pre_sbp", "line+points", panel=PRESSURE),
        *_series("After", sessions, "post_sbp", "line+points", panel=PRESSURE),
        *_series("Lowest", others, "nadir_sbp", "points", "measured", PRESSURE),
        *_series("Hypotension", hypotensive, "nadir_sbp", "points", "alert", PRESSURE),
        *_series("Ultrafiltration rate", sessions, "uf_rate", "bars", "calculated", RATE),
    ]
    if not series:
        return None

    # Panels with nothing in them are left out, and those below move up.
    panels, normal = sorted({line.panel for line in series}), _normal_oh(status)
    rules = [rule for rule in _limits(status) if rule.panel in panels]
    zones = [Zone("Normal", y=normal, panel=panels.index(OH))] if normal and OH in panels else []
    return Chart(
        "Weight, hydration, pressure and ultrafiltration",
        Axis("", (start.replace(tzinfo=None), end.replace(tzinfo=None))),
        [AXES[panel] for panel in panels],
        [replace(line, panel=panels.index(line.panel)) for line in series],
        [replace(rule, panel=panels.index(rule.panel)) for rule in rules],
        zones,
        note=HINDSIGHT if predicted else "",
    )


def against_pressure(records: FluidRecords, status: FluidStatus) -> Chart | None:
    rows = records.bcm.filter("pre_dialysis").drop_nulls("sbp")
    if rows.is_empty():
        return None

    oh, sbp = rows["oh_l"].to_list(), rows["sbp"].to_list()
    series = [
        Series("Earlier", oh[:-1], sbp[:-1], role="baseline"),
        Series(f"Latest, {wording.day(rows['day'][-1])}", oh[-1:], sbp[-1:], role="measured"),
    ]

    limit, normal = status.overload_limit_l, _normal_oh(status)
    rules = [Rule("Overload", x=limit)] if limit else []
    note = "Low pressure does not mean dry."
    if not status.is_child:
        rules.append(Rule(f"{LOW_SYSTOLIC} mmHg", y=LOW_SYSTOLIC))
        note += " Overload with a systolic under the line carries the highest risk."

    return Chart(
        "OH against systolic pressure",
        # Room on both sides of each line, so that the quarter a point lies in can be seen.
        Axis("Pre-dialysis OH (L)", (min(normal[0] if normal else 0, *oh) - 0.5, max(limit or 0, *oh) + 1)),
        Axis("Pre-dialysis systolic (mmHg)", (min(100, *sbp) - 10, max(140, *sbp) + 10)),
        series,
        rules=rules,
        zones=[Zone("Normal", x=normal)] if normal else [],
        note=note,
    )


def lean_and_fat(records: FluidRecords) -> Chart | None:
    rows = records.bcm.filter("pre_dialysis")
    series = [
        *_series("Lean tissue", rows, "lti", "line+points"),
        *_series("Fat tissue", rows, "fti", "line+points"),
    ]
    return Chart("Lean and fat tissue", Axis(""), Axis("Tissue index (kg/m²)"), series) if series else None


def end_of_session(status: FluidStatus) -> Chart | None:
    """OH at the end of the running or next session, against the ultrafiltration goal."""
    details = status.hydration.hydration_details if status.hydration else None
    if not details:
        return None
    curve = details["end_of_session"]
    basis, ends = curve["basis"], curve["oh_l"]

    note = BASES[basis]
    if weight := curve["start_weight_kg"]:
        note += f" From {'a' if curve['running'] else 'an expected'} pre-dialysis weight of {weight:.1f} kg."

    low = high = None
    if width := curve["half_width_l"]:
        low, high = [oh - width for oh in ends], [oh + width for oh in ends]
        note += " The band is a 90% interval."

    rules = [Rule("Normohydration", y=0)]
    if (goal := curve["planned_goal_l"]) is not None:
        rules.append(Rule(f"{goal:.1f} L", x=goal))

    return Chart(
        f"OH at the end of {'this' if curve['running'] else 'the next'} session",
        Axis("Ultrafiltration goal (L)"),
        Axis("End-of-session OH (L)"),
        [Series(basis.capitalize(), curve["goal_l"], ends, "line", basis, low, high)],
        rules=rules,
        zones=[Zone("Normal", y=normal)] if (normal := _normal_oh(status)) else [],
        note=note,
    )


def _series(
    name: str, rows: pl.DataFrame, column: str, mark: Mark, role: Role = "", panel: int = WEIGHT
) -> list[Series]:
    """One column against time, or nothing where it is empty, so that the legend lists only what is drawn."""
    known = rows.select("wall_clock", col(column).round(2)).drop_nulls()
    if known.is_empty():
        return []
    return [Series(name, known["wall_clock"].to_list(), known[column].to_list(), mark, role, panel=panel)]


def _prescribed(dry_weights: pl.DataFrame, start: datetime, end: datetime) -> list[Series]:
    # The steps begin with the prescription that was in force at the start.
    is_replaced = (col("set_on").shift(-1) <= start.date()).fill_null(False)
    steps = dry_weights.filter(~is_replaced)
    if steps.is_empty():
        return []

    times = [datetime.combine(max(day, start.date()), time()) for day in steps["set_on"]]
    weights = steps["dry_weight_kg"].to_list()
    return [
        Series(
            "Dry weight", [*times, end.replace(tzinfo=None)], [*weights, weights[-1]], "steps", "prescribed"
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
    return [Series("Predicted before", list(shown), list(shown.values()), "line", "predicted", panel=OH)]


def _normal_oh(status: FluidStatus) -> tuple[float, float] | None:
    measured = overload.last_measured(status.summary, status.patient.unit)
    return measured.normal_l if measured else None


def _limits(status: FluidStatus) -> list[Rule]:
    limits = status.patient.unit.uf_limits
    # One per cent of body weight is 10 mL/kg.
    rates = [10 * limits.child_hourly] if status.is_child else [limits.warning, limits.note]

    rules = [Rule(f"{rate:g}", y=rate, panel=RATE) for rate in rates]
    if status.overload_limit_l:
        rules.append(Rule("Overload", y=status.overload_limit_l, panel=OH))
    return rules
