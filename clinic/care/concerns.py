"""The overview's two questions, answered in sentences: what needs attention, and what changed?"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise

from clinic.care.checks import Checks
from clinic.models import DryWeight, Patient, Summary
from clinic.models.charting import SYMPTOMS
from clinic.web.patients.labs import Course
from clinic.web.templatetags.figures import fixed
from clinic.web.templatetags.ward import day as on
from predictors import clock
from predictors.schema.variables import LAB_TESTS

# One review to the next, with a few days to spare.
LATELY = timedelta(days=35)
# How far a mean of 12 sessions must move to be worth a line: its name, that least change, and its format.
NOTABLE = {
    "pre_sbp": ("Pre-dialysis systolic", 10, "0 mmHg"),
    "gain_percent": ("Gain between sessions", 1, "1%"),
}
NOTABLE_SHARE = 0.25
# Fewer sessions than this make no mean to compare with.
MIN_SESSIONS = 6


@dataclass(frozen=True)
class Finding:
    title: str
    detail: str
    # The name of the page that says more.
    page: str
    level: str = "warning"


def concerns(patient: Patient, summary: Summary | None, courses: list[Course], today: date) -> list[Finding]:
    found = list(_lab_concerns(courses, today))
    if summary:
        found = [*_fluid_concerns(patient, summary, today), *found]
        for name, done in Checks.of(patient.unit).due(summary, today):
            page = "bcm-new" if name == "BCM" else "patient-labs"
            found.append(Finding(f"{name} due", f"last on {on(done)}" if done else "none on record", page))
    return sorted(found, key=lambda finding: finding.level != "danger")


def changes(
    patient: Patient,
    summary: Summary | None,
    courses: list[Course],
    dry_weights: list[DryWeight],
    today: date,
) -> list[Finding]:
    since = today - LATELY
    found = [*_dry_weight_changes(dry_weights, since)]
    if summary and summary.earlier and summary.last_session_on >= since:
        found += _session_changes(summary)
    return [*found, *_lab_changes(courses, since), *_at_the_chair(patient, since)]


def _fluid_concerns(patient: Patient, summary: Summary, today: date) -> Iterator[Finding]:
    unit, last = patient.unit, summary.last_session_on
    if last and today - last > LATELY:
        yield Finding("No recent session", f"the last was on {on(last)}", "patient-sessions")
    if unit.is_frequent(summary.nadir_sessions, summary.cuff_sessions):
        detail = f"a low systolic in {summary.nadir_sessions} of the last {summary.cuff_sessions} sessions"
        yield Finding("Frequent hypotension", detail, "patient-sessions", "danger")
    if summary.oh_percent is not None and summary.oh_percent > unit.overload_percent:
        detail = f"OH {fixed(summary.oh_l, '1 L')}, {summary.oh_percent:.0f}% of ECW, on {on(summary.oh_on)}"
        yield Finding("Fluid overload", detail, "patient-fluid")
    if summary.fast_sessions:
        detail = f"over the limit in {summary.fast_sessions} of the last {summary.rate_sessions} sessions"
        yield Finding("Fast ultrafiltration", detail, "patient-sessions")


def _lab_concerns(courses: list[Course], today: date) -> Iterator[Finding]:
    for course in courses:
        test, result = course.test, course.latest
        if result.flag and (today - result.day).days <= (LAB_TESTS[test.code].shelf_life_days or 0):
            detail = f"{result.text} {test.unit} on {on(result.day)}"
            yield Finding(f"{test.label} {result.flag.lower()}", detail, "patient-labs", result.level)


def _dry_weight_changes(newest_first: list[DryWeight], since: date) -> Iterator[Finding]:
    for new, old in pairwise(newest_first):
        if new.set_on >= since and (step := round(new.dry_weight_kg - old.dry_weight_kg, 2)):
            detail = f"{old.dry_weight_kg:.1f} to {new.dry_weight_kg:.1f} kg on {on(new.set_on)}"
            title = f"Dry weight {'raised' if step > 0 else 'lowered'}"
            yield Finding(title, f"{detail}: {new.reason}" if new.reason else detail, "patient-fluid")


def _session_changes(summary: Summary) -> Iterator[Finding]:
    earlier = summary.earlier
    if min(summary.cuff_sessions, earlier["cuff_sessions"]) >= MIN_SESSIONS:
        step = summary.nadir_share - earlier["nadir_share"]
        if round(abs(step), 6) >= NOTABLE_SHARE:
            now = f"{summary.nadir_sessions} of the last {summary.cuff_sessions} sessions"
            detail = f"{now}, from {earlier['nadir_sessions']} of {earlier['cuff_sessions']}"
            yield Finding(f"{'More' if step > 0 else 'Less'} hypotension", detail, "patient-sessions")
    for field, (name, least, pattern) in NOTABLE.items():
        new, old = getattr(summary, field), earlier[field]
        if earlier["sessions"] >= MIN_SESSIONS and None not in (new, old) and abs(new - old) >= least:
            detail = f"{fixed(new, pattern)} over {summary.sessions} sessions, from {fixed(old, pattern)}"
            yield Finding(f"{name} {'up' if new > old else 'down'}", detail, "patient-sessions")


def _lab_changes(courses: list[Course], since: date) -> Iterator[Finding]:
    for course in courses:
        test, new, old = course.test, course.latest, course.previous
        if old and new.day >= since and new.flag != old.flag:
            title = f"{test.label} {f'now {new.flag.lower()}' if new.flag else 'back in range'}"
            yield Finding(title, f"{old.text} to {new.text} {test.unit} on {on(new.day)}", "patient-labs")


def _at_the_chair(patient: Patient, since: date) -> Iterator[Finding]:
    if missed := list(
        patient.missed_sessions.filter(date__gte=since).order_by("date").values_list("date", flat=True)
    ):
        title = "Missed a session" if len(missed) == 1 else f"Missed {len(missed)} sessions"
        yield Finding(title, f"last on {on(missed[-1])}", "patient-sessions")
    start = clock.start_of_day(since, patient.unit.time_zone)
    charted = patient.events.filter(at__gte=start, event__in=SYMPTOMS).values_list("event", "session")
    for symptom, count in Counter(event for event, _ in charted.distinct()).most_common():
        yield Finding(SYMPTOMS[symptom], f"in {count} session{'s' * (count > 1)}", "patient-sessions")
