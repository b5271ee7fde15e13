"""What becomes of a session's readings, entries and alerts when it is added, re-timed, closed or removed.

Symptoms and actions name their session. Readings and alerts belong to whichever session covers their time,
since a feed or a file knows of no sessions. So a change to one session's times can hand them to another, or
to none, and whoever makes the change is asked first.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import zip_longest
from zoneinfo import ZoneInfo

import polars as pl
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils import timezone
from django.utils.text import get_text_list

from clinic.frames import frame
from clinic.models import Alert, Correction, Prediction, Reading, RiskCurve, Session, SessionEvent
from clinic.records.corrections import amend, delete, finish_write, keep
from clinic.records.kind import Change
from clinic.records.lookups import around, blocks
from clinic.records.registry import kind_of
from clinic.records.rules import CLOCK_ERROR, REMARKS
from clinic.refusal import Link, Refusal
from predictors import clock
from predictors.dialysis.session_span import LONGEST_SESSION, Span

# Entered by a person. Readings from a machine or a file carry times of their own.
TYPED = Q(author__isnull=False, upload=None)
# The families whose predictions are of one session: at its start, and during it.
BEFORE_SESSION, DURING_SESSION = "idh-pre", "idh-live"
# A question lists this many pressures one by one.
MAX_LISTED = 3

_SPAN_FIELDS = ("started_at", "ended_at", "next_started_at")
# The times that a session will no longer cover: after `measured_at`, up to `until`.
_GAPS = pl.Schema(
    {"row": pl.Int64(), "patient": pl.Int64(), "measured_at": clock.INSTANT, "until": clock.INSTANT}
)
_PRESSURE_COLUMNS: dict[str, tuple[str, pl.DataType]] = {
    "patient": ("patient", pl.Int64()),
    "measured_at": ("measured_at", clock.INSTANT),
    "sbp": ("sbp", pl.Float64()),
    "dbp": ("dbp", pl.Float64()),
}

Content = Reading | SessionEvent | Alert


# Removing


def remove_with_session(session: Session, change: Change[Session]) -> None:
    """Remove all that the session covers, so that none of it joins the next. The patient's history keeps it."""
    covered = session.span.covered
    patient, reason = session.patient, change.reason
    readings = list(patient.readings.filter(measured_at__range=covered).order_by("measured_at"))
    events = list(session.events.order_by("at"))
    alerts = list(patient.alerts.filter(at__range=covered).order_by("at"))

    contents: list[Content] = [*readings, *events, *alerts]
    if contents:
        change.questions.append(_removal_question(contents, patient.unit.zone))

    for records in (readings, events):
        for record in records:
            delete(record, change.actor, reason)
        if records:
            finish_write(kind_of(records[0]), [patient.pk], change.actor, "removed with their session")

    for alert in alerts:
        held = {"alert": alert_in_words(alert, patient.unit.zone)}
        keep(session, Correction.Action.REMOVED, held, {}, change.actor, reason)
        alert.delete()

    patient.predictions.filter(family=DURING_SESSION, at__range=covered).delete()
    forget_risks(Session.objects.filter(pk=session.pk))


def forget_risks(sessions: QuerySet[Session]) -> None:
    """Drop the risks of sessions that are about to go, or another with the same start would inherit them."""
    patients = sessions.values("patient")
    theirs = sessions.filter(patient=OuterRef("patient"))

    predictions = Prediction.objects.filter(family=BEFORE_SESSION, patient__in=patients)
    predictions.filter(Exists(theirs.filter(started_at=OuterRef("at")))).delete()
    curves = RiskCurve.objects.filter(patient__in=patients)
    curves.filter(Exists(theirs.filter(started_at=OuterRef("started_at")))).delete()


def refuse_if_charted_on(sessions: QuerySet[Session]) -> None:
    """Refuse to undo uploaded sessions in which staff have charted, or an alert was raised.

    Readings from a machine or another file are no obstacle: they stay, ready for a corrected upload.
    """
    patient, start = OuterRef("patient"), OuterRef("started_at")
    reach = (start, start + LONGEST_SESSION)
    typed = Reading.objects.filter(TYPED, sbp__isnull=False)
    # The database finds the few that may hold something, and each one's span decides.
    candidates = sessions.filter(
        Exists(typed.filter(patient=patient, measured_at__range=reach))
        | Exists(Alert.objects.filter(patient=patient, at__range=reach))
        | Exists(SessionEvent.objects.filter(session=OuterRef("pk")))
    )

    for session in candidates.select_related("patient__unit").order_by("started_at"):
        covered, zone = session.span.covered, session.patient.unit.zone
        contents: list[Content] = [
            *typed.filter(patient=session.patient, measured_at__range=covered).order_by("measured_at"),
            *session.events.all(),
            *session.patient.alerts.filter(at__range=covered),
        ]
        if contents:
            raise Refusal(
                f"This upload cannot be undone, because {_session_in_words(session.started_at, zone)} of "
                f"patient {session.patient.identifier} now holds {_in_words(contents, zone, values=False)}. "
                "Remove that session first, with what was charted in it, or correct the records one by one.",
                link=Link("Open that session", reverse("session", args=[session.patient_id, session.pk])),
            )


def _removal_question(contents: Sequence[Content], zone: ZoneInfo) -> str:
    question = f"What the session holds goes with it: {_in_words(contents, zone)}."
    if sent := sum(isinstance(each, Reading) and not _is_typed(each) for each in contents):
        question += f" Of the readings, {sent:,} came from a machine or a file."
    return f"{question} The patient's history keeps it all. If only the times are wrong, amend the session."


# Adding, re-timing and closing


def follow_times(session: Session, change: Change[Session]) -> None:
    """Move what was typed to the session's new day, and ask about whatever else changes session."""
    before = change.before
    if before and (before.started_at, before.ended_at) == (session.started_at, session.ended_at):
        return

    spans_before, spans_after = _spans_around(session, before)
    moved: list[Reading | SessionEvent] = []
    if before and before.started_at != session.started_at:
        _carry_risks(session, before.started_at)
        moved = _move_to_new_day(session, spans_before[session.pk], spans_after[session.pk], change)

    handed_over: dict[tuple[int | None, int | None], list[Content]] = defaultdict(list)
    for content in _pressures_and_alerts(session, before):
        at = _time_of(content)
        old_owner, new_owner = _covering(spans_before, at), _covering(spans_after, at)
        # A machine often sends its first pressure before anyone has opened the session.
        is_from_machine = isinstance(content, Reading) and not _is_typed(content)
        if is_from_machine and before is None and old_owner is None:
            continue
        if old_owner != new_owner and content not in moved:
            handed_over[old_owner, new_owner].append(content)

    zone = session.patient.unit.zone
    names = {pk: _session_in_words(span.started_at, zone) for pk, span in spans_after.items()}
    names[session.pk] = "this session"
    for (old_owner, new_owner), contents in handed_over.items():
        if new_owner is None:
            assert old_owner is not None
            what_happens = _left_out(names[old_owner])
        elif old_owner is None:
            what_happens = f"Already on record, and now counted in {names[new_owner]}"
        else:
            what_happens = f"Taken from {names[old_owner]}, and counted in {names[new_owner]}"
        change.questions.append(f"{what_happens}: {_in_words(contents, zone)}.")

    if before:
        outside = _events_outside(session, spans_before[session.pk], spans_after[session.pk])
        if outside:
            change.questions.append(f"Kept, but outside the session's times: {_in_words(outside, zone)}.")


def follow_reading(before: Reading, after: Reading, change: Change[Reading]) -> None:
    """Ask before a corrected time takes a reading out of its session."""
    if before.measured_at == after.measured_at:
        return

    def session_at(at: datetime) -> Session | None:
        latest = after.patient.sessions.filter(started_at__lte=at).order_by("started_at").last()
        return latest if latest and latest.span.covers(at) else None

    old, new = session_at(before.measured_at), session_at(after.measured_at)
    if old and old != new:
        zone = after.patient.unit.zone
        counted_in = _session_in_words(new.started_at, zone) if new else "none"
        change.questions.append(
            f"The reading will leave {_session_in_words(old.started_at, zone)}, and be counted in {counted_in}."
        )


def left_out_by_ends(rows: pl.DataFrame, zone: ZoneInfo) -> pl.DataFrame:
    """A remark for each row of a batch that ends a stored session before some of its pressures."""
    lost: dict[int, list[Reading]] = defaultdict(list)
    for block in blocks(rows.drop_nulls(["pk", "ended_at"])):
        for row, measured_at, sbp, dbp in _pressures_cut_off(block):
            lost[row].append(Reading(measured_at=measured_at, sbp=sbp, dbp=dbp))

    messages = [
        (row, "ended_at", f"{_left_out('this session')}: {_in_words(pressures, zone)}.")
        for row, pressures in lost.items()
    ]
    return pl.DataFrame(messages, REMARKS, orient="row")


def _pressures_cut_off(rows: pl.DataFrame) -> list[tuple[int, datetime, float, float | None]]:
    """Each pressure that a row's session covers now, and will not with that row's end, after the row's number."""
    stored = Session.objects.with_neighbours().filter(around(rows, "started_at"))
    spans = {pk: Span(*times) for pk, *times in stored.values_list("pk", *_SPAN_FIELDS)}

    shortened = []
    for row, patient, pk, ended_at in rows.select("row", "patient", "pk", "ended_at").iter_rows():
        old, new = spans[pk], replace(spans[pk], ended_at=ended_at)
        if new.covered_until < old.covered_until:
            shortened.append((row, patient, new.covered_until, old.covered_until))
    if not shortened:
        return []

    gaps = pl.DataFrame(shortened, _GAPS, orient="row").sort("measured_at")
    nearby = Reading.objects.filter(around(gaps, "measured_at", after=LONGEST_SESSION), sbp__isnull=False)
    pressures = frame(nearby.order_by("measured_at"), _PRESSURE_COLUMNS)

    in_gaps = pressures.join_asof(
        gaps, on="measured_at", by="patient", allow_exact_matches=False, check_sortedness=False
    ).filter(pl.col("measured_at") <= pl.col("until"))
    return in_gaps.select("row", "measured_at", "sbp", "dbp").rows()


def _near(field: str, session: Session, before: Session | None, margin: timedelta) -> Q:
    """The times around a session's start, both as it is and as it was."""
    near = Q()
    for start in {session.started_at, (before or session).started_at}:
        near |= Q(**{f"{field}__range": (start - margin, start + margin)})
    return near


def _spans_around(session: Session, before: Session | None) -> tuple[dict[int, Span], dict[int, Span]]:
    """The spans of the patient's nearby sessions, by id: before the change, and after it."""
    nearby = session.patient.sessions.filter(_near("started_at", session, before, 2 * LONGEST_SESSION))
    others = list(nearby.exclude(pk=session.pk))

    def spans(sessions: list[Session]) -> dict[int, Span]:
        in_order = sorted(sessions, key=lambda each: each.started_at)
        next_starts = [each.started_at for each in in_order[1:]]
        return {
            each.pk: Span(each.started_at, each.ended_at, next_start)
            for each, next_start in zip_longest(in_order, next_starts)
        }

    return spans([*others, before] if before else others), spans([*others, session])


def _pressures_and_alerts(session: Session, before: Session | None) -> list[Reading | Alert]:
    """What a change to the session could affect. Rows of machine values alone are not worth a question."""
    patient = session.patient
    pressures = patient.readings.filter(
        _near("measured_at", session, before, LONGEST_SESSION), sbp__isnull=False
    )
    alerts = patient.alerts.filter(_near("at", session, before, LONGEST_SESSION))
    return [*pressures.order_by("measured_at"), *alerts.order_by("at")]


def _covering(spans: Mapping[int, Span], at: datetime) -> int | None:
    return next((pk for pk, span in spans.items() if span.covers(at)), None)


def _events_outside(session: Session, old: Span, new: Span) -> list[SessionEvent]:
    return [event for event in session.events.all() if old.covers(event.at) and not new.covers(event.at)]


def _move_to_new_day(
    session: Session, old: Span, new: Span, change: Change[Session]
) -> list[Reading | SessionEvent]:
    """Move typed pressures and entries by the days that the session moved, and return those that did.

    Staff type only a time of day, so its date was the session's, and was as wrong. A predicted alert stays at
    the moment when it was raised.
    """
    days = timedelta(days=round((new.started_at - old.started_at) / timedelta(days=1)))
    if not days:
        return []

    patient, latest = session.patient, timezone.now() + CLOCK_ERROR
    typed: list[Reading | SessionEvent] = [
        *patient.readings.filter(TYPED, measured_at__range=old.covered).order_by("measured_at"),
        *session.events.order_by("at"),
    ]

    moved = []
    for record in typed:
        # Added in local time, so that 09:30 stays 09:30 across a change of the clocks.
        at = (_time_of(record).astimezone(patient.unit.zone) + days).astimezone(UTC)
        if isinstance(record, Reading):
            column, is_taken = "measured_at", patient.readings.filter(measured_at=at).exists()
        else:
            column, is_taken = "at", session.events.filter(at=at, event=record.event).exists()

        if new.covers(at) and at <= latest and not is_taken and not new.covers(_time_of(record)):
            amend(record, {column: at}, Correction.Action.CORRECTED, change.actor, change.reason)
            moved.append(record)

    for kind in dict.fromkeys(kind_of(record) for record in moved):
        finish_write(kind, [patient.pk], change.actor, "moved with their session")
    if moved:
        change.cautions.append(
            f"Moved with the session: {_in_words(moved, patient.unit.zone, values=False)}."
        )
    return moved


def _carry_risks(session: Session, old_start: datetime) -> None:
    """Keep the risks that staff saw with the session, where they show as made from another start time."""
    seen = session.patient.predictions.filter(family=BEFORE_SESSION, at=old_start)
    seen.update(at=session.started_at, is_current=False)
    RiskCurve.objects.filter(patient=session.patient, started_at=old_start).delete()


# In words


def _left_out(session: str) -> str:
    return f"Outside the new times of {session}, and so no longer counted in any"


def _is_typed(record: Reading) -> bool:
    return record.author_id is not None and record.upload_id is None


def _time_of(content: Content) -> datetime:
    return content.measured_at if isinstance(content, Reading) else content.at


def _in_words(contents: Sequence[Content], zone: ZoneInfo, *, values: bool = True) -> str:
    """Such as "1 pressure (72/40 at 09:30), 2 symptoms or actions and 1 alert"."""
    readings = [each for each in contents if isinstance(each, Reading)]
    pressures = [reading for reading in readings if reading.sbp is not None]

    parts = []
    if pressures:
        counted = f"{len(pressures):,} pressure{pluralize(pressures)}"
        parts.append(f"{counted} ({_pressures_in_words(pressures, zone)})" if values else counted)
    if machine := len(readings) - len(pressures):
        parts.append(f"{machine:,} machine reading{pluralize(machine)}")
    if events := sum(isinstance(each, SessionEvent) for each in contents):
        parts.append(f"{events:,} symptom{pluralize(events)} or action{pluralize(events)}")
    if alerts := sum(isinstance(each, Alert) for each in contents):
        parts.append(f"{alerts:,} alert{pluralize(alerts)}")
    return str(get_text_list([*parts], "and"))


def _pressures_in_words(pressures: Sequence[Reading], zone: ZoneInfo) -> str:
    def shown(reading: Reading) -> str:
        values = "/".join(f"{value:.0f}" for value in (reading.sbp, reading.dbp) if value is not None)
        return f"{values} at {reading.measured_at.astimezone(zone):%H:%M}"

    if len(pressures) <= MAX_LISTED:
        return ", ".join(map(shown, pressures))
    return f"the lowest {shown(min(pressures, key=lambda reading: reading.sbp or 0))}"


def _session_in_words(started_at: datetime, zone: ZoneInfo) -> str:
    local = started_at.astimezone(zone)
    return f"the session of {local.day} {local:%b %Y, %H:%M}"


def alert_in_words(alert: Alert, zone: ZoneInfo) -> str:
    raised = f"Raised at {alert.at.astimezone(zone):%H:%M}. {alert.headline}."
    if alert.acknowledged_at is None:
        return f"{raised} Not acknowledged."

    answered = f"Acknowledged at {alert.acknowledged_at.astimezone(zone):%H:%M} by {alert.acknowledged_by}"
    done = "; ".join(alert.actions_taken) or "with a later alert"
    return f"{raised} {answered}: {done}. {alert.note}".strip()
