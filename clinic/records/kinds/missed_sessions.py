"""Days on which a patient did not come. A session on such a day takes the entry's place."""

from collections.abc import Collection, Sequence
from datetime import date

import polars as pl

from clinic.accounts.actors import Actor
from clinic.frames import frame
from clinic.models import Correction, MissedSession, Patient, Session, Unit
from clinic.records.corrections import delete, finish_write, keep
from clinic.records.kind import RecordKind
from clinic.records.lookups import of_patients
from clinic.records.rules import Rule, day_text, remarks
from predictors import clock
from predictors.schema.kinds import FILE_KINDS

# Stored in the history, where it marks the entries that may be put back.
REPLACED_BY_SESSION = "A session was recorded on this day"


class MissedSessions(RecordKind[MissedSession]):
    schema = FILE_KINDS["missed_sessions"]
    table = MissedSession
    singular = "Missed session"
    clash_columns = ()

    def clashes(self, records: pl.DataFrame, unit: Unit) -> pl.DataFrame:
        attended = _attended(records.rename({"date": "day"}), unit.time_zone)
        return remarks(
            attended, [Rule("date", pl.col("day").is_not_null(), "The patient has a session on this day.")]
        )

    def disproved_by_merge(self, patients: Sequence[Patient]) -> list[int]:
        """The days on which the person had a session under their other ID."""
        sessions = Session.objects.filter(patient__in=patients)
        starts = frame(sessions, {"started_at": ("started_at", clock.INSTANT)})
        days = starts.select(date=clock.local_date(pl.col("started_at"), patients[-1].unit.time_zone))

        missed = self.stored(self.of_patients([patient.pk for patient in patients]))
        return missed.join(days, on="date", how="semi")["pk"].to_list()


def sessions_on_missed_days(sessions: pl.DataFrame) -> pl.DataFrame:
    """A question for each session whose local `day` is recorded as missed."""
    missed = of_patients(KIND.records, sessions, {"day": ("date", pl.Date())})
    message = pl.format(
        "{} is recorded as a missed session. Saving this session removes that entry.", day_text(pl.col("day"))
    )
    on_missed_days = sessions.select("row", "patient", "day").join(missed, on=["patient", "day"])
    return remarks(on_missed_days, [Rule("started_at", pl.col("day").is_not_null(), message)])


def reconcile(patient_pks: Collection[int], actor: Actor) -> None:
    """Remove the entries whose day now has a session, and put back those whose session has gone again."""
    restored = _restore_unattended(patient_pks, actor)
    if restored:
        finish_write(KIND, restored, actor, "restored")

    removed = _remove_attended(patient_pks, actor)
    if removed:
        finish_write(KIND, removed, actor, "removed")


def _remove_attended(patient_pks: Collection[int], actor: Actor) -> set[int]:
    columns = {
        "pk": ("pk", pl.Int64()),
        "patient": ("patient", pl.Int64()),
        "day": ("date", pl.Date()),
        "time_zone": ("patient__unit__time_zone", pl.String()),
    }
    patients = set()
    for (time_zone,), missed in frame(KIND.of_patients(patient_pks), columns).group_by("time_zone"):
        attended = _attended(missed, time_zone)
        for entry in KIND.records.filter(pk__in=attended["pk"].to_list()):
            patients.add(entry.patient_id)
            delete(entry, actor, REPLACED_BY_SESSION)
    return patients


def _attended(missed: pl.DataFrame, time_zone: str) -> pl.DataFrame:
    """The rows whose `patient` has a session on their `day`."""
    since = clock.start_of_day(missed.select(pl.col("day").min()).item(), time_zone)
    sessions = Session.objects.filter(started_at__gte=since)
    starts = of_patients(sessions, missed, {"started_at": ("started_at", clock.INSTANT)})

    days = starts.select("patient", day=clock.local_date(pl.col("started_at"), time_zone))
    return missed.join(days, on=["patient", "day"], how="semi")


def _restore_unattended(patient_pks: Collection[int], actor: Actor) -> set[int]:
    history = Correction.objects.filter(kind=KIND.name, patient__in=patient_pks).select_related(
        "patient__unit"
    )
    latest = {(change.patient_id, change.record_key["date"]): change for change in history.order_by("pk")}

    patients = set()
    for change in latest.values():
        if change.reason != REPLACED_BY_SESSION:
            continue

        patient, day = change.patient, date.fromisoformat(change.record_key["date"])
        if patient.sessions.filter(started_at__range=clock.day_span(day, patient.unit.time_zone)).exists():
            continue

        entry, created = patient.missed_sessions.get_or_create(
            date=day, defaults={"reason": change.old["reason"]}
        )
        if created:
            keep(entry, Correction.Action.RESTORED, {}, change.old, actor, "The day no longer has a session")
            patients.add(patient.pk)
    return patients


KIND = MissedSessions()
