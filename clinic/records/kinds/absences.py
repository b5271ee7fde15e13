"""Stays in hospital or away. A session on a later day ends one, so nobody who is back stays off the shift list."""

from collections.abc import Collection, Iterator
from datetime import date, timedelta

import polars as pl

from clinic.accounts.actors import Actor
from clinic.models import Absence, Unit
from clinic.records.kind import RecordKind
from clinic.records.lookups import of_patients
from clinic.records.rules import Rule, day_text, remarks
from predictors import clock
from predictors.schema.kinds import FILE_KINDS
from predictors.schema.variables import WHEREABOUTS


class Absences(RecordKind[Absence]):
    schema = FILE_KINDS["absences"]
    table = Absence
    singular = "Absence"

    def record_rules(self, unit: Unit) -> Iterator[Rule]:
        too_soon = pl.col("back_on") <= pl.col("away_from")
        yield Rule("back_on", too_soon, "The return must be after the first day away.")
        yield from super().record_rules(unit)

    def after_write(self, patient_pks: Collection[int], actor: Actor) -> None:
        note_returns(patient_pks)


def sessions_while_away(sessions: pl.DataFrame) -> pl.DataFrame:
    """A question for each session whose local `day` falls in an absence, and so ends it."""
    columns = {
        "away_from": ("away_from", pl.Date()),
        "ends_on": ("ends_on", pl.Date()),
        "whereabouts": ("whereabouts", pl.String()),
    }
    absences = of_patients(KIND.records, sessions, columns)

    day = pl.col("day")
    is_during = (day > pl.col("away_from")) & (day < pl.col("ends_on")).fill_null(True)
    message = pl.format(
        "The patient is recorded as {} since {}. This session marks them as back.",
        pl.col("whereabouts").replace(WHEREABOUTS).str.to_lowercase(),
        day_text(pl.col("away_from")),
    )
    pairs = sessions.select("row", "patient", "day").join(absences, on="patient")
    return remarks(pairs, [Rule("started_at", is_during, message)])


def note_returns(patient_pks: Collection[int]) -> None:
    """Keep each absence's `ends_on` in step with its date of return and the patient's sessions."""
    for absence in KIND.of_patients(patient_pks).select_related("patient__unit"):
        ends_on = min(filter(None, [absence.back_on, _next_attended(absence)]), default=None)
        if ends_on != absence.ends_on:
            KIND.records.filter(pk=absence.pk).update(ends_on=ends_on)


def _next_attended(absence: Absence) -> date | None:
    """The first day away does not count, since patients are often admitted from the chair."""
    unit = absence.patient.unit
    since = clock.start_of_day(absence.away_from + timedelta(days=1), unit.time_zone)
    starts = absence.patient.sessions.filter(started_at__gte=since).values_list("started_at", flat=True)

    first = starts.order_by("started_at").first()
    return first.astimezone(unit.zone).date() if first else None


KIND = Absences()
