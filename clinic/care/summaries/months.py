"""What each patient's months came to, and the units' totals. Trends and the quality pack read these."""

from collections.abc import Collection, Sequence
from datetime import date, timedelta

import polars as pl
from django.db.models import QuerySet, Sum

from clinic.frames import frame
from clinic.models import Alert, MissedSession, Outcome, Patient, PatientMonth, Unit, UnitMonth
from clinic.models.summaries import MONTH_COUNTS, MONTH_RESULTS, action_count
from clinic.records.inserting import insert_rows
from predictors import clock

col = pl.col

COLUMNS = ["patient_id", "unit_id", "month", "shift", *MONTH_COUNTS, *MONTH_RESULTS]
# An alert that waits longer than this was answered late.
PROMPT_ANSWER = timedelta(minutes=5)


def events(patients: QuerySet[Patient], unit: Unit) -> list[pl.DataFrame]:
    """The patients' deaths, missed sessions and alerts, each counted by patient and month."""
    deaths = Outcome.objects.filter(patient__in=patients, outcome="death")
    missed = MissedSession.objects.filter(patient__in=patients)
    return [_count_days(deaths, "deaths"), _count_days(missed, "missed_sessions"), _alerts(patients, unit)]


def joined(parts: Sequence[pl.DataFrame], ids: dict[str, int], unit: Unit) -> pl.DataFrame:
    """A row of `COLUMNS` for each patient and month that any of the parts has."""
    rows = pl.concat(parts, how="align").sort("patient_id", "month")
    rows = rows.with_columns(
        col("patient_id").replace_strict(ids, default=None, return_dtype=pl.Int64),
        # Someone who dies after a month in hospital still counts on the shift that knew them.
        col("shift").forward_fill().over("patient_id"),
        unit_id=unit.pk,
        patients=1,
    )
    filled = rows.with_columns(col(MONTH_COUNTS).fill_null(0), col("shift", *MONTH_RESULTS).fill_null(""))
    return filled.select(COLUMNS)


def store(patient_pks: Collection[int], months: Sequence[pl.DataFrame]) -> None:
    """Make these the patients' months. A new session changes one of many, so only what differs is written."""
    wanted = {row for rows in months for row in rows.iter_rows() if row[0] in patient_pks}
    stored_rows = PatientMonth.objects.filter(patient__in=patient_pks).values_list("pk", *COLUMNS)
    stored = {tuple(row): pk for pk, *row in stored_rows}
    if wanted == stored.keys():
        return

    PatientMonth.objects.filter(pk__in=[pk for row, pk in stored.items() if row not in wanted]).delete()
    if new := wanted - stored.keys():
        insert_rows(PatientMonth, pl.DataFrame(list(new), COLUMNS, orient="row"))

    # A merge deletes its patients' months, and then nothing says which totals they were in.
    is_fresh_start = bool({row[0] for row in wanted} - {row[0] for row in stored})
    changed = {row[COLUMNS.index("month")] for row in wanted ^ stored.keys()}
    total_months(None if is_fresh_start else changed)


def total_months(only: Collection[date] | None = None) -> None:
    """Add up every unit's months, since a patient who moves or is removed changes those of the unit left."""
    which = {} if only is None else {"month__in": only}
    groups = PatientMonth.objects.filter(**which).values_list("unit", "month", "shift")
    rows = [
        UnitMonth(unit_id=unit, month=month, shift=shift, **dict(zip(MONTH_COUNTS, counts, strict=True)))
        for unit, month, shift, *counts in groups.annotate(*(Sum(name) for name in MONTH_COUNTS))
    ]
    UnitMonth.objects.filter(**which).delete()
    UnitMonth.objects.bulk_create(rows)


def _count_days(records: QuerySet, name: str) -> pl.DataFrame:
    rows = frame(records, {"patient_id": ("patient__identifier", pl.String()), "day": ("date", pl.Date())})
    return rows.group_by("patient_id", month=col("day").dt.month_start()).len(name)


def _alerts(patients: QuerySet[Patient], unit: Unit) -> pl.DataFrame:
    """A withdrawn alert was for a pressure that never was, and counts nowhere."""
    rows = frame(
        Alert.objects.filter(patient__in=patients, withdrawn_at=None),
        {
            "patient_id": ("patient__identifier", pl.String()),
            **{name: (name, pl.String()) for name in ("cause", "actions")},
            **{name: (name, clock.INSTANT) for name in ("at", "raised_at", "acknowledged_at")},
        },
    )
    rows = rows.with_columns(col("actions").str.json_decode(pl.List(pl.String)))

    month = clock.local_date(col("at"), unit.time_zone).dt.month_start()
    waited = col("acknowledged_at") - col("raised_at")
    return rows.group_by("patient_id", month=month).agg(
        alerts=pl.len(),
        low_alerts=(col("cause") == Alert.Cause.LOW.value).sum(),
        risk_alerts=(col("cause") == Alert.Cause.RISK.value).sum(),
        unanswered_alerts=waited.is_null().sum(),
        late_alerts=(waited > PROMPT_ANSWER).fill_null(True).sum(),
        **{
            action_count(action): col("actions").list.contains(action).sum() for action in Alert.Action.values
        },
    )
