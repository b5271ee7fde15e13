"""What a patient's sessions are to be run by: the standing prescription and, where it is silent, their habit."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise, takewhile
from statistics import mode
from typing import NamedTuple, TypeAlias

from django.db.models import OuterRef, Q, Subquery
from django.utils import timezone

from clinic.models import Patient, Prescription, Session
from predictors.dialysis.session_span import LONGEST_OPEN_SESSION
from predictors.dialysis.ultrafiltration import Caps
from predictors.schema.kinds import PRESCRIPTION
from predictors.schema.variables import VARIABLES

# What a new session is given, and what only bounds its plan.
SETTINGS = ("planned_minutes", *PRESCRIPTION)
CAPS = ("max_uf_goal_ml", "max_uf_rate")
ORDERS = ("pinned_note", *CAPS, *SETTINGS)
# Two weeks of thrice-weekly dialysis.
RECENT_SESSIONS = 6

Setting: TypeAlias = float | str


class Order(NamedTuple):
    """One value of a prescription."""

    code: str
    # The version that first gave this value, which has its date and its author.
    since: Prescription

    @property
    def label(self) -> str:
        return VARIABLES[self.code].label

    @property
    def text(self) -> str:
        return in_words(self.code, getattr(self.since, self.code))


@dataclass(frozen=True)
class StartingPoint:
    """What a patient's next session starts from."""

    prescription: Prescription | None = None
    # The `SETTINGS` of each recent session, newest first.
    recent: Sequence[dict[str, Setting]] = field(default_factory=list)

    @property
    def caps(self) -> Caps:
        return self.prescription.caps if self.prescription else Caps()

    @property
    def prescribed(self) -> dict[str, Setting]:
        return _given({code: getattr(self.prescription, code, None) for code in SETTINGS})

    @property
    def values(self) -> dict[str, Setting]:
        """Each setting as prescribed, or else as the patient usually has it."""
        usual = {code: _usual([each[code] for each in self.recent if code in each]) for code in SETTINGS}
        return _given(usual) | self.prescribed

    @property
    def minutes(self) -> float | None:
        minutes = self.values.get("planned_minutes")
        return None if minutes is None else float(minutes)

    @property
    def not_carried_over(self) -> list[str]:
        """In words, what the last session had and the next will not, so that nothing is taken back unseen."""
        last, values = self.recent[0] if self.recent else {}, self.values
        return [
            f"{VARIABLES[code].label.lower()} {in_words(code, value)}"
            for code, value in last.items()
            if value != values[code]
        ]


def in_force(patient_ids: Collection[int], at: datetime) -> dict[int, Prescription]:
    """The prescription of each of these patients who has one, in one query."""
    newest = Prescription.objects.in_force(at).filter(patient=OuterRef("pk")).values("pk")[:1]
    theirs = Patient.objects.filter(pk__in=patient_ids).values_list(Subquery(newest))
    return {row.patient_id: row for row in Prescription.objects.filter(pk__in=theirs)}


def starting_points(patient_ids: Collection[int], before: datetime) -> dict[int, StartingPoint]:
    """Each patient's prescription as it is now, and their sessions before a time, in three queries."""
    prescriptions, recent = in_force(patient_ids, timezone.now()), _recent_settings(patient_ids, before)
    return {pk: StartingPoint(prescriptions.get(pk), recent[pk]) for pk in patient_ids}


def starting_point(patient: Patient, before: datetime) -> StartingPoint:
    return starting_points([patient.pk], before)[patient.pk]


def orders_at(patient: Patient, at: datetime) -> list[Order]:
    """Each value of the prescription in force, with who first ordered it and when."""
    versions = list(patient.prescriptions.in_force(at).select_related("author"))
    if not versions:
        return []

    current = _given({code: getattr(versions[0], code) for code in ORDERS})
    return [Order(code, _first_with(code, value, versions)) for code, value in current.items()]


def orders_of(session: Session) -> list[Order]:
    """The orders that a session is held to: those in force at its end, since one may be written during it."""
    return orders_at(session.patient, session.ended_at or session.started_at + LONGEST_OPEN_SESSION)


def changes(version: Prescription, earlier: Prescription | None) -> list[tuple[str, str]]:
    """The label and the new value of each order that a version changed. One that it lifted has no value."""
    before, after = (
        _given({code: getattr(each, code, None) for code in ORDERS}) for each in (earlier, version)
    )
    return [
        (VARIABLES[code].label, in_words(code, after[code]) if code in after else "")
        for code in ORDERS
        if before.get(code) != after.get(code)
    ]


def in_words(code: str, value: Setting) -> str:
    return value if isinstance(value, str) else VARIABLES[code].show(value)


def _first_with(code: str, value: Setting, newest_first: Sequence[Prescription]) -> Prescription:
    *_, first = takewhile(lambda version: getattr(version, code) == value, newest_first)
    return first


def _usual(newest_first: Sequence[Setting]) -> Setting | None:
    """The last value that two sessions in a row had. Failing that the commonest, and of those the oldest."""
    for value, earlier in pairwise(newest_first):
        if value == earlier:
            return value
    return mode(reversed(newest_first)) if newest_first else None


def _given(values: dict[str, Setting | None]) -> dict[str, Setting]:
    return {code: value for code, value in values.items() if value is not None and value != ""}


def _recent_settings(patient_ids: Collection[int], before: datetime) -> dict[int, list[dict[str, Setting]]]:
    earlier = Session.objects.filter(started_at__lt=before).order_by("-started_at")
    oldest = earlier.filter(patient=OuterRef("pk")).values("started_at")[
        RECENT_SESSIONS - 1 : RECENT_SESSIONS
    ]

    # With its own bound, each patient's sessions are found by the index, however many years they span.
    wanted = Q(pk__in=[])
    for pk, since in Patient.objects.filter(pk__in=patient_ids).values_list("pk", Subquery(oldest)):
        wanted |= Q(patient=pk, started_at__gte=since) if since else Q(patient=pk)

    recent = defaultdict(list)
    for patient_id, *values in earlier.filter(wanted).values_list("patient", *SETTINGS):
        recent[patient_id].append(_given(dict(zip(SETTINGS, values, strict=True))))
    return recent
