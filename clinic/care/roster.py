"""Who is on each shift of a day, and in what order. The database ranks them, so only a page's rows are read."""

from collections import Counter
from datetime import date, datetime, time, timedelta
from typing import Any, NamedTuple

from django.db.models import (
    Case,
    Count,
    Exists,
    F,
    FilteredRelation,
    FloatField,
    IntegerField,
    OuterRef,
    Q,
    QuerySet,
    Value,
    When,
)
from django.db.models.fields.json import KeyTextTransform, KeyTransform
from django.db.models.functions import Cast, Coalesce, Round, Substr

from clinic.models import MissedSession, Patient, Session, Shift, Unit
from clinic.models.schedules import WEEK_IN_FORCE

# A predicted risk of a low systolic from which a patient is marked for closer watch.
WATCH_RISK = 0.2

# The list's groups, in order. Those of whom nothing is known come early, since unknown is not low.
WATCHED, UNKNOWN, OTHERS, MISSED = range(4)


class Place(NamedTuple):
    patient: int
    session: int | None
    group: int

    @property
    def watch(self) -> bool:
        return self.group == WATCHED

    @property
    def missed(self) -> bool:
        return self.group == MISSED


class Roster:
    """A day's charted and missed sessions and, from today on, the patients whose schedule says that they come."""

    def __init__(self, patients: QuerySet[Patient], unit: Unit, day: date, now: datetime) -> None:
        self.unit, self.day, self.now = unit, day, now
        begins, afternoon, evening = (
            datetime.combine(day, clock, unit.zone)
            for clock in (time(), unit.afternoon_from, unit.evening_from)
        )
        of_the_day = Q(started_at__gte=begins, started_at__lt=begins + timedelta(days=1))
        listed = of_the_day
        if day == now.date():
            # Last night's patients stay on the morning's list for as long as they are on the machine.
            listed |= Q(pk__in=Session.objects.running(now).filter(started_at__lt=begins).values("pk"))
        # Asked this way round, the database looks up the day's rows, and not every patient's.
        self.charted = Session.objects.filter(
            listed, Exists(patients.filter(pk=OuterRef("patient")))
        ).annotate(
            shift=Case(
                When(started_at__gte=evening, then=Value(Shift.EVENING.value)),
                When(started_at__gte=afternoon, then=Value(Shift.AFTERNOON.value)),
                default=Value(Shift.MORNING.value),
            )
        )

        self.missed = Q(pk__in=MissedSession.objects.filter(date=day).values("patient"))
        # Either side has an index, so past patients are never read.
        expected = Q(unit=unit, left_on=None, scheduled__in=Shift.values) if day >= now.date() else Q()
        self.uncharted = (
            Patient.objects.alias(scheduled=Substr(WEEK_IN_FORCE, day.weekday() + 1, 1))
            .filter(self.missed | expected, Exists(patients.filter(pk=OuterRef("pk"))))
            .exclude(pk__in=Session.objects.filter(of_the_day).values("patient"))
            .annotate(
                shift=Case(
                    When(scheduled__in=Shift.values, then="scheduled"), default=Value(Shift.MORNING.value)
                )
            )
        )

    def counts(self) -> dict[Shift, int]:
        found: Counter[str] = Counter()
        for rows in (self.charted, self.uncharted):
            found.update(dict(rows.values_list("shift").annotate(Count("pk"))))
        return {shift: found[shift] for shift in Shift}

    def shift_in_hand(self, counts: dict[Shift, int]) -> Shift:
        """The shift by the clock or, where nobody is on it, the next that has anyone, else the last that had."""
        order = list(Shift)
        index = order.index(Shift(self.unit.shift_at(self.now.time()))) if self.day == self.now.date() else 0
        return next((shift for shift in order[index:] + order[:index][::-1] if counts[shift]), order[index])

    def places(self, shift: Shift, rows: slice) -> list[Place]:
        """By group, then by the risk of a low systolic, then of a fall. A past day is in order of arrival."""
        charted = self.charted.filter(shift=shift).annotate(who=F("patient"), visit=F("pk"))
        uncharted = self.uncharted.filter(shift=shift).annotate(
            who=F("pk"), visit=Value(None, IntegerField())
        )
        if self.day < self.now.date():
            came = charted.annotate(place=Value(OTHERS), at=F("started_at"))
            absent = uncharted.annotate(place=Value(MISSED), at=Value(self.now))
            columns, order = ["at"], ["at"]
        else:
            came, absent = self._by_prediction(charted), self._by_history(uncharted)
            columns, order = ["low", "fall"], ["-low", "-fall"]
        came, absent = (each.values_list("who", "visit", "place", *columns) for each in (came, absent))
        return [
            Place(*row[:3]) for row in came.union(absent, all=True).order_by("place", *order, "who")[rows]
        ]

    def _by_history(self, patients: QuerySet[Patient]) -> QuerySet[Patient]:
        place = Case(
            When(self.missed, then=MISSED),
            When(summary__nadir_share__gte=self.unit.frequent_share, then=WATCHED),
            When(summary__nadir_share=None, then=UNKNOWN),
            default=OTHERS,
        )
        return patients.annotate(
            place=place, **_sort_keys(F("summary__nadir_share"), F("summary__fall_share"))
        )

    def _by_prediction(self, sessions: QuerySet[Session]) -> QuerySet[Session]:
        """A prediction belongs to the session that began at its time. Without one, recent sessions stand in."""
        own = Q(
            patient__predictions__family="idh-pre",
            patient__predictions__is_current=True,
            patient__predictions__at=F("started_at"),
        )
        # The risk of a fall comes first, and that of a low systolic next where the model gives one.
        second = KeyTransform("1", "risk__quantities")
        nadir = When(
            risk__quantities__1__name="nadir90", then=Cast(KeyTextTransform("value", second), FloatField())
        )
        past = "patient__summary__nadir_share"
        place = Case(
            When(Q(**{f"{past}__gte": self.unit.frequent_share}) | Q(nadir__gte=WATCH_RISK), then=WATCHED),
            # A model refuses a session unlike any it knows, and then the patient's past is no guide either.
            When(Q(risk__refusal__gt="") | Q(risk__value=None, **{past: None}), then=UNKNOWN),
            default=OTHERS,
        )
        keys = _sort_keys(Coalesce("nadir", past), Coalesce("risk__value", "patient__summary__fall_share"))
        sessions = sessions.annotate(risk=FilteredRelation("patient__predictions", condition=own))
        return sessions.alias(nadir=Case(nadir)).annotate(place=place, **keys)


def _sort_keys(nadir: Any, fall: Any) -> dict[str, Any]:
    """To the per cent on show, so that the risk of a fall decides between patients who look alike."""
    return {"low": Round(Coalesce(nadir, 0.0), 2), "fall": Coalesce(fall, 0.0)}
