"""What has changed in a patient since the last monthly review, in sentences."""

from collections import Counter
from collections.abc import Iterator
from datetime import date
from itertools import pairwise
from typing import NamedTuple

from clinic.care.concerns import sessions
from clinic.care.concerns.concern import Evidence
from clinic.care.labs import LabSeries
from clinic.models import DryWeight, Patient, Summary
from clinic.models.summaries import EarlierSessions
from predictors import clock
from predictors.reporting import wording
from predictors.schema.variables import SYMPTOMS

LOOK_BACK = sessions.SHELF_LIFE
# Fewer sessions than this make no figure to compare with.
MIN_SESSIONS = 6
# How far a figure of the recent sessions must move to be worth a line.
NOTABLE_HYPOTENSION_SHARE = 0.25
NOTABLE_SYSTOLIC_MMHG = 10
NOTABLE_GAIN_PERCENT = 1


class Change(NamedTuple):
    label: str
    detail: str
    evidence: Evidence


def recent_changes(
    patient: Patient, summary: Summary, lab_series: list[LabSeries], dry_weights: list[DryWeight], today: date
) -> list[Change]:
    """`dry_weights` are the patient's latest, newest first."""
    since = today - LOOK_BACK

    found = list(_in_dry_weight(dry_weights, since))
    if summary.earlier and sessions.are_current(summary, today):
        found += _in_hypotension(summary, summary.earlier)
        found += _in_means(summary, summary.earlier)
    found += _in_labs(lab_series, since)
    found += _missed_sessions(patient, since)
    found += _symptoms(patient, since)
    return found


def _in_dry_weight(newest_first: list[DryWeight], since: date) -> Iterator[Change]:
    for new, old in pairwise(newest_first):
        step = round(new.dry_weight_kg - old.dry_weight_kg, 2)
        if new.set_on < since or not step:
            continue

        detail = f"{old.dry_weight_kg:.1f} to {new.dry_weight_kg:.1f} kg on {wording.day(new.set_on)}"
        if new.reason:
            detail += f": {new.reason}"
        yield Change(f"Dry weight {'raised' if step > 0 else 'lowered'}", detail, Evidence.FLUID)


def _in_hypotension(summary: Summary, earlier: EarlierSessions) -> Iterator[Change]:
    low, charted = summary.nadir_sessions, summary.cuff_sessions
    low_before, charted_before = earlier["nadir_sessions"], earlier["cuff_sessions"]
    if min(charted, charted_before) < MIN_SESSIONS:
        return

    step = low / charted - low_before / charted_before
    if round(abs(step), 6) >= NOTABLE_HYPOTENSION_SHARE:
        detail = f"{low} of the last {charted} sessions, from {low_before} of {charted_before}"
        yield Change(f"{'More' if step > 0 else 'Less'} hypotension", detail, Evidence.SESSIONS)


def _in_means(summary: Summary, earlier: EarlierSessions) -> Iterator[Change]:
    if earlier["sessions"] < MIN_SESSIONS:
        return

    means = [
        ("Pre-dialysis systolic", summary.pre_sbp, earlier["pre_sbp"], NOTABLE_SYSTOLIC_MMHG, "{:.0f} mmHg"),
        (
            "Gain between sessions",
            summary.gain_percent,
            earlier["gain_percent"],
            NOTABLE_GAIN_PERCENT,
            "{:z.1f}%",
        ),
    ]
    for name, new, old, notable, pattern in means:
        if new is not None and old is not None and abs(new - old) >= notable:
            detail = f"{pattern.format(new)} over {summary.sessions} sessions, from {pattern.format(old)}"
            yield Change(f"{name} {'up' if new > old else 'down'}", detail, Evidence.SESSIONS)


def _in_labs(lab_series: list[LabSeries], since: date) -> Iterator[Change]:
    for series in lab_series:
        test, new, old = series.test, series.latest, series.previous
        if old is None or new.day < since or new.flag_in_words == old.flag_in_words:
            continue

        # A birthday or a new schedule may take the range away, which is no recovery.
        if not new.flag and not new.usual.has_limits:
            continue

        state = f"now {new.flag_in_words.lower()}" if new.flag else "back in range"
        detail = f"{old.text} to {new.text} {test.unit} on {wording.day(new.day)}"
        yield Change(f"{test.label} {state}", detail, Evidence.LABS)


def _missed_sessions(patient: Patient, since: date) -> Iterator[Change]:
    days = list(patient.missed_sessions.filter(date__gte=since).values_list("date", flat=True))
    if days:
        label = "Missed a session" if len(days) == 1 else f"Missed {len(days)} sessions"
        yield Change(label, f"last on {wording.day(max(days))}", Evidence.SESSIONS)


def _symptoms(patient: Patient, since: date) -> Iterator[Change]:
    start = clock.start_of_day(since, patient.unit.time_zone)
    charted = patient.events.filter(at__gte=start, event__in=SYMPTOMS).values_list("event", "session")

    for symptom, count in Counter(event for event, _ in charted.distinct()).most_common():
        yield Change(SYMPTOMS[symptom], f"in {count} session{'s' if count > 1 else ''}", Evidence.SESSIONS)
