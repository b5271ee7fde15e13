"""Standing prescriptions, which a nephrologist writes, and the question that their caps put to a session."""

import polars as pl

from clinic.accounts import access
from clinic.models import DryWeight, Prescription, Session
from clinic.records.kind import RecordKind
from clinic.records.lookups import of_patients
from clinic.records.rules import REMARKS, Rule, number_text, remarks
from predictors import clock
from predictors.dialysis import ultrafiltration
from predictors.dialysis.session_span import LONGEST_OPEN_SESSION
from predictors.schema.kinds import FILE_KINDS

# Begins each question about a cap, by which a form knows to ask for a reason.
PAST_THE_CAP = "Past the prescribed cap:"


class Prescriptions(RecordKind[Prescription]):
    schema = FILE_KINDS["prescriptions"]
    table = Prescription
    singular = "Prescription"
    writers = access.NEPHROLOGISTS
    writers_message = "Only a nephrologist can change a prescription."


def sessions_past_caps(sessions: pl.DataFrame) -> pl.DataFrame:
    """A question for each cap that a session's plan goes past. Each session has its local `day`."""
    capped = _with_caps(sessions.filter(pl.col("uf_goal_ml").is_not_null()))
    if capped.is_empty():
        return REMARKS.to_frame()

    goal, max_goal, max_rate = pl.col("uf_goal_ml"), pl.col("max_uf_goal_ml"), pl.col("max_uf_rate")
    minutes = pl.coalesce("planned_minutes", "prescribed_minutes", ultrafiltration.USUAL_MINUTES)
    rate = ultrafiltration.rate(goal, minutes, pl.col("reference_kg"))

    too_much = pl.format(
        PAST_THE_CAP + " the goal is {} mL, and the cap is {} mL.", number_text(goal), number_text(max_goal)
    )
    too_fast = pl.format(
        PAST_THE_CAP + " {} mL in {} minutes is {} mL/kg/h, and the cap is {} mL/kg/h.",
        *map(number_text, (goal, minutes, rate.round(2), max_rate)),
    )
    rules = [
        Rule("uf_goal_ml", ultrafiltration.above(goal, max_goal), too_much),
        Rule("uf_goal_ml", ultrafiltration.above(rate, max_rate), too_fast),
    ]
    return remarks(_with_reference_weights(capped, sessions), rules)


def _with_caps(sessions: pl.DataFrame) -> pl.DataFrame:
    """The sessions that have a cap. One that is written during a session holds for the rest of it."""
    columns = {
        "prescribed_at": ("prescribed_at", clock.INSTANT),
        "prescribed_minutes": ("planned_minutes", pl.Float64()),
        "max_uf_goal_ml": ("max_uf_goal_ml", pl.Float64()),
        "max_uf_rate": ("max_uf_rate", pl.Float64()),
    }
    prescriptions = of_patients(KIND.records, sessions, columns)
    if prescriptions.is_empty():
        return sessions.clear()

    until = pl.coalesce("ended_at", pl.col("started_at") + LONGEST_OPEN_SESSION)
    rows = _with_latest(sessions.with_columns(until=until), "until", prescriptions, "prescribed_at")
    return rows.filter(pl.any_horizontal(pl.col("max_uf_goal_ml", "max_uf_rate").is_not_null()))


def _with_reference_weights(capped: pl.DataFrame, batch: pl.DataFrame) -> pl.DataFrame:
    """Add the `reference_kg` that the chart divides a plan's rate by, while the session has yet to end."""
    columns = {"set_on": ("set_on", pl.Date()), "dry_weight_kg": ("dry_weight_kg", pl.Float64())}
    rows = _with_latest(capped, "day", of_patients(DryWeight.objects.all(), capped, columns), "set_on")

    columns = {
        "pk": ("pk", pl.Int64()),
        "started_at": ("started_at", clock.INSTANT),
        "post_weight_kg": ("post_weight_kg", pl.Float64()),
    }
    first, last = rows.select(first=pl.min("started_at"), last=pl.max("started_at")).row(0)
    nearby = Session.objects.filter(started_at__range=(first - ultrafiltration.LONGEST_INTERVAL, last))
    stored = of_patients(nearby, rows, columns).join(batch, on="pk", how="anti")
    earlier = pl.concat([stored, batch.select(stored.columns)]).select(
        "patient", last_started_at="started_at", last_post_weight_kg="post_weight_kg"
    )

    rows = _with_latest(rows, "started_at", earlier, "last_started_at", inclusive=False)
    return ultrafiltration.with_figures(rows.with_columns(post_weight_kg=pl.lit(None, pl.Float64)))


def _with_latest(
    rows: pl.DataFrame, time: str, records: pl.DataFrame, dated_by: str, *, inclusive: bool = True
) -> pl.DataFrame:
    return rows.sort(time).join_asof(
        records.sort(dated_by),
        left_on=time,
        right_on=dated_by,
        by="patient",
        allow_exact_matches=inclusive,
        check_sortedness=False,
    )


KIND = Prescriptions()
