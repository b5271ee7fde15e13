"""Days on which a patient did not come. A session on such a day takes the entry's place."""

from collections.abc import Collection

import polars as pl

from clinic.accounts.actors import Actor
from clinic.frames import frame
from clinic.models import MissedSession, Session
from clinic.records.corrections import delete, finish_write
from clinic.records.kind import RecordKind
from clinic.records.lookups import of_patients
from clinic.records.rules import Rule, day_text, remarks
from predictors import clock
from predictors.schema.kinds import Kind


class MissedSessions(RecordKind[MissedSession]):
    schema = Kind(
        "missed_sessions",
        "Missed sessions",
        columns=("patient_id", "date", "reason"),
        required=("patient_id", "date", "reason"),
        key=("patient_id", "date"),
        dated_by="date",
    )
    table = MissedSession
    singular = "Missed session"
    in_files = False


def sessions_on_missed_days(sessions: pl.DataFrame) -> pl.DataFrame:
    """A question for each session whose local `day` is recorded as missed."""
    missed = of_patients(KIND.records, sessions, {"day": ("date", pl.Date())})
    message = pl.format(
        "{} is recorded as a missed session. Saving this session removes that entry.", day_text(pl.col("day"))
    )
    on_missed_days = sessions.select("row", "patient", "day").join(missed, on=["patient", "day"])
    return remarks(on_missed_days, [Rule("started_at", pl.col("day").is_not_null(), message)])


def remove_attended(patient_pks: Collection[int], actor: Actor) -> None:
    """Remove each of the patients' missed sessions that has a session on its day. Their history keeps it."""
    columns = {
        "pk": ("pk", pl.Int64()),
        "patient": ("patient", pl.Int64()),
        "day": ("date", pl.Date()),
        "time_zone": ("patient__unit__time_zone", pl.String()),
    }
    for (time_zone,), missed in frame(KIND.of_patients(patient_pks), columns).group_by("time_zone"):
        since = clock.start_of_day(missed.select(pl.col("day").min()).item(), time_zone)
        sessions = Session.objects.filter(started_at__gte=since)
        starts = of_patients(sessions, missed, {"started_at": ("started_at", clock.INSTANT)})
        days = starts.select("patient", day=clock.local_date(pl.col("started_at"), time_zone))

        attended = missed.join(days, on=["patient", "day"], how="semi")
        for entry in KIND.records.filter(pk__in=attended["pk"].to_list()):
            delete(entry, actor, "A session was recorded on this day")
        if attended.height:
            finish_write(KIND, set(attended["patient"]), actor, "removed")


KIND = MissedSessions()
