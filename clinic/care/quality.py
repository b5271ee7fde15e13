"""The figures of the monthly quality pack, each defined once over the stored counts of a month."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from enum import Enum, auto

from django.db.models import F, Q

from clinic.care.lab_results import LabTest
from clinic.care.ranges import RangeSet
from clinic.care.sessions import SHORTENED_BY_MINUTES
from clinic.care.summaries.months import PROMPT_ANSWER
from clinic.models import Alert, Unit, UnitMonth
from clinic.models.alerts import actions_in_words
from clinic.models.summaries import MONTH_COUNTS, TARGET_TESTS, action_count
from predictors.hypotension.definitions import HIGH_START, LIMIT_AFTER_HIGH_START

# By the name of a field of `MonthCounts`.
Counts = Counter[str]

PERCENT_DECIMALS = 1
MINUTE = timedelta(minutes=1)


class Headline(Enum):
    """What a figure says of the patients, sessions or alerts that it flags."""

    SHARE_OF_THE_REST = auto()
    SHARE = auto()
    COUNT = auto()


@dataclass(frozen=True)
class Indicator:
    """One figure of the pack. `flagged`, `judged`, `due` and `result` name fields of `PatientMonth`."""

    name: str
    label: str
    definition: str
    # What it counts, in the plural.
    counted: str
    headline: Headline
    # Those that the meeting will ask about, and what they are called.
    flagged: str
    flagged_as: str
    # The sum of these is what the figure is out of.
    judged: tuple[str, ...] = ()
    # All that could have been judged, had they been measured.
    due: str = ""
    # The patient's value, in words.
    result: str = ""

    def out_of(self, counts: Counts) -> int:
        return sum(counts[name] for name in self.judged)

    def count(self, counts: Counts) -> int:
        if self.headline is Headline.SHARE_OF_THE_REST:
            return self.out_of(counts) - counts[self.flagged]
        return counts[self.flagged]

    def unmeasured(self, counts: Counts) -> int | None:
        return counts[self.due] - self.out_of(counts) if self.due else None

    def value(self, counts: Counts) -> float | None:
        """A count, or a percentage as it is shown. None where nothing is on record."""
        if self.headline is Headline.COUNT:
            return self.count(counts) if counts["patients"] else None

        whole = self.out_of(counts)
        return round(100 * self.count(counts) / whole, PERCENT_DECIMALS) if whole else None

    def patient_lists(self) -> dict[str, tuple[str, Q]]:
        """The patients behind the figure: by name, each list's title and which `PatientMonth` rows it has."""
        lists = {"flagged": (self.flagged_as, Q((f"{self.flagged}__gt", 0)))}
        if self.judged:
            lists["all"] = ("All who were counted", _any_of(self.judged))
        if self.due:
            (judged,) = self.judged
            lists["unmeasured"] = ("Not measured", Q((f"{self.due}__gt", F(judged))))
        return lists


@dataclass(frozen=True)
class Pack:
    """One unit's month and the month before, each by shift. Patients on no shift are under ""."""

    month: date
    by_shift: dict[str, Counts]
    before_by_shift: dict[str, Counts]
    is_finished: bool

    def counts(self, shift: str | None) -> Counts:
        """None asks for the whole unit."""
        return _of_shift(self.by_shift, shift)

    def before(self, shift: str | None) -> Counts:
        return _of_shift(self.before_by_shift, shift)

    def change(self, indicator: Indicator, shift: str | None) -> float | None:
        """In points, or in number. Part of a month has a share to compare, but no count."""
        now, before = indicator.value(self.counts(shift)), indicator.value(self.before(shift))
        if now is None or before is None or (indicator.headline is Headline.COUNT and not self.is_finished):
            return None
        return round(now - before, PERCENT_DECIMALS)


def pack_of(unit: Unit, month: date) -> Pack:
    previous = month_before(month)
    stored = _stored(unit, [previous, month])
    return Pack(month, stored[month], stored[previous], is_finished=month < unit.today().replace(day=1))


def months_on_record(unit: Unit) -> list[date]:
    """Newest first."""
    return list(
        UnitMonth.objects.filter(unit=unit).order_by("-month").values_list("month", flat=True).distinct()
    )


def latest_totals(unit: Unit, months: int, having: Iterable[str]) -> dict[date, Counts]:
    """The whole unit's counts in the latest months in which any of these counts is not 0, newest first."""
    rows = UnitMonth.objects.filter(_any_of(having), unit=unit)
    latest = list(rows.order_by("-month").values_list("month", flat=True).distinct()[:months])

    stored = _stored(unit, latest)
    return {month: _of_shift(stored[month], None) for month in latest}


def month_before(month: date) -> date:
    return (month - timedelta(days=1)).replace(day=1)


def sections(unit: Unit) -> dict[str, list[Indicator]]:
    """Every figure under its heading, defined by the unit's limits as they are now."""
    return {
        "In target": [*_treatment(unit), *(_lab(LabTest(code, unit)) for code in TARGET_TESTS)],
        "Deaths and attendance": _attendance(),
        "Alerts": _alerts(),
        "What was done about them": [_action(action) for action in Alert.Action],
    }


def indicators(unit: Unit) -> dict[str, Indicator]:
    return {each.name: each for section in sections(unit).values() for each in section}


def _any_of(counts: Iterable[str]) -> Q:
    return Q(*((f"{name}__gt", 0) for name in counts), _connector=Q.OR)


def _stored(unit: Unit, wanted: list[date]) -> defaultdict[date, dict[str, Counts]]:
    months: defaultdict[date, dict[str, Counts]] = defaultdict(dict)
    for row in UnitMonth.objects.filter(unit=unit, month__in=wanted).values("month", "shift", *MONTH_COUNTS):
        month, shift = row.pop("month"), row.pop("shift")
        months[month][shift] = Counter(row)
    return months


def _of_shift(by_shift: dict[str, Counts], shift: str | None) -> Counts:
    return sum(by_shift.values(), Counter()) if shift is None else by_shift.get(shift, Counter())


def _treatment(unit: Unit) -> list[Indicator]:
    return [
        Indicator(
            "fluid",
            "Not overloaded",
            f"Overload is OH/ECW above {unit.overload_percent:g}%, or a child’s "
            f"{unit.child_overload_percent:g}%, at the month’s last pre-dialysis BCM measurement. Where ECW is "
            "not recorded, it is taken roughly from the weight.",
            "patients",
            Headline.SHARE_OF_THE_REST,
            flagged="overloaded_patients",
            flagged_as="Overloaded",
            judged=("measured_patients",),
            due="patients",
            result="oh_result",
        ),
        Indicator(
            "hypotension",
            "No low systolic",
            f"Of sessions with a cuff reading. Low is under {unit.nadir_limit:g} mmHg, or a child’s own limit; "
            f"after a start of {HIGH_START} or more, at least {LIMIT_AFTER_HIGH_START}.",
            "sessions",
            Headline.SHARE_OF_THE_REST,
            flagged="nadir_sessions",
            flagged_as="With a low systolic",
            judged=("cuff_sessions",),
            due="sessions",
        ),
        Indicator(
            "ultrafiltration",
            "Ultrafiltration rate within the limit",
            f"Of sessions with weights and times. The limit is {unit.uf_rate_warning:g} mL/kg/h; for a child, "
            f"{unit.child_uf_hourly_percent:g}% of weight an hour or {unit.child_uf_session_percent:g}% a session.",
            "sessions",
            Headline.SHARE_OF_THE_REST,
            flagged="fast_sessions",
            flagged_as="Over the limit",
            judged=("rate_sessions",),
            due="sessions",
        ),
        Indicator(
            "dose",
            "Dialysis dose",
            f"The minimum is {unit.ktv_minimum:g} for the month’s last Kt/V or, without one, "
            f"{unit.urr_minimum:g}% for the urea reduction ratio. Only patients on three sessions a week count, "
            "and by the ratio only those with sessions under five hours.",
            "patients",
            Headline.SHARE_OF_THE_REST,
            flagged="underdosed_patients",
            flagged_as="Below the minimum",
            judged=("dosed_patients",),
            due="patients",
            result="dose_result",
        ),
    ]


def _lab(test: LabTest) -> Indicator:
    adults = test.in_words(test.range(RangeSet.ADULT))
    for_adults = f"{adults} {test.unit} for an adult" if adults else "none is set for adults"
    return Indicator(
        test.code,
        test.label,
        f"The month’s last pre-dialysis result, within the range for the patient’s age: {for_adults}.",
        "patients",
        Headline.SHARE_OF_THE_REST,
        flagged=f"{test.code}_off_target",
        flagged_as="Out of range",
        judged=(f"{test.code}_judged",),
        due="patients",
        result=f"{test.code}_result",
    )


def _attendance() -> list[Indicator]:
    return [
        Indicator(
            "deaths",
            "Deaths",
            "Deaths dated in the month, wherever they happened.",
            "patients",
            Headline.COUNT,
            flagged="deaths",
            flagged_as="Died",
        ),
        Indicator(
            "missed",
            "Missed sessions",
            "Days recorded as missed, out of those and the finished sessions. A day with no entry is not counted.",
            "sessions",
            Headline.SHARE,
            flagged="missed_sessions",
            flagged_as="Missed",
            judged=("missed_sessions", "sessions"),
        ),
        Indicator(
            "shortened",
            "Shortened sessions",
            f"At least {SHORTENED_BY_MINUTES} minutes shorter than the plan on record, of sessions with an "
            "end and a planned length.",
            "sessions",
            Headline.SHARE,
            flagged="shortened_sessions",
            flagged_as="Shortened",
            judged=("timed_sessions",),
            due="sessions",
        ),
    ]


def _alerts() -> list[Indicator]:
    return [
        Indicator(
            "low-alerts",
            "For a measured low",
            "An alert whose pressure was a mistake, and has been corrected, is left out of every figure.",
            "alerts",
            Headline.COUNT,
            flagged="low_alerts",
            flagged_as="Alerted",
        ),
        Indicator(
            "risk-alerts",
            "For a predicted risk",
            "The risk of a low systolic reached the level that the unit has chosen.",
            "alerts",
            Headline.COUNT,
            flagged="risk_alerts",
            flagged_as="Alerted",
        ),
        Indicator(
            "answered",
            "Answered",
            "Acknowledged at any time, of alerts of both kinds.",
            "alerts",
            Headline.SHARE_OF_THE_REST,
            flagged="unanswered_alerts",
            flagged_as="Not answered",
            judged=("alerts",),
        ),
        Indicator(
            "answered-promptly",
            f"Answered within {PROMPT_ANSWER // MINUTE} minutes",
            "From when the alert was raised to when it was acknowledged.",
            "alerts",
            Headline.SHARE_OF_THE_REST,
            flagged="late_alerts",
            flagged_as="Late or not answered",
            judged=("alerts",),
        ),
    ]


def _action(action: Alert.Action) -> Indicator:
    (label,) = actions_in_words([action], fluid_ml=None)
    return Indicator(
        action_count(action).replace("_", "-"),
        label,
        "Answers with this ticked.",
        "alerts",
        Headline.COUNT,
        flagged=action_count(action),
        flagged_as="Answered so",
    )
