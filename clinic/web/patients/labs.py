"""A patient's lab results: a flow sheet, and one test's trend."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from math import inf

import polars as pl
from django.http import HttpResponse
from django.shortcuts import render

from clinic.accounts import access
from clinic.care.labs import Result, Test
from clinic.care.summaries.labs import IS_ROUTINE, reported, with_adequacy
from clinic.frames import frame
from clinic.models import Patient
from clinic.web.common.days import day_asked_for
from clinic.web.common.guard import patient_view
from clinic.web.common.requests import SignedInRequest
from predictors import clock
from predictors.history import dtype
from predictors.reporting.report import Axis, Chart, Role, Rule, Series, Zone
from predictors.schema.variables import LAB_TESTS, VARIABLES

TREND_SPAN = timedelta(days=730)
SHEET_DAYS = 8
SPARKLINE_RESULTS = 12
SOURCES: list[tuple[str, Role, bool]] = [
    ("Reported", "measured", False),
    ("From paired ureas", "calculated", True),
]
# What Kt/V needs of a session.
DOSE_COLUMNS = (
    "started_at",
    "ended_at",
    "planned_minutes",
    "pre_weight_kg",
    "post_weight_kg",
    "uf_removed_ml",
)


@dataclass(frozen=True)
class Course:
    """One test's results, oldest first. Samples drawn after dialysis are a course of their own."""

    test: Test
    results: list[Result]

    @property
    def numbers(self) -> list[Result]:
        return [result for result in self.results if result.value is not None]

    @property
    def latest(self) -> Result:
        """Words such as "haemolysed" must not hide the last number."""
        return (self.numbers or self.results)[-1]

    @property
    def previous(self) -> Result | None:
        return next(iter(self.numbers[-2:-1]), None)

    @property
    def values(self) -> list[float | None]:
        return [result.value for result in self.numbers[-SPARKLINE_RESULTS:]]


@dataclass(frozen=True)
class Sheet:
    days: list[date]
    # Each course with its results on each of the days.
    rows: list[tuple[Course, list[list[Result]]]]


def courses_of(patient: Patient, until: date | None = None) -> list[Course]:
    """The two years of results up to the patient's latest, straight from the records."""
    unit = patient.unit
    ends = datetime.combine(until or unit.today(), time.max, unit.zone)
    latest = (
        patient.labs.filter(sampled_at__lte=ends).order_by("-sampled_at").values_list("sampled_at").first()
    )
    if latest is None:
        return []
    span = (latest[0] - TREND_SPAN, ends)
    results = reported(patient.labs.filter(sampled_at__range=span))
    has_pairs = len(results.filter(test="bun", timing="post"))
    sessions = patient.sessions.filter(started_at__range=span) if has_pairs else patient.sessions.none()
    columns = {code: (code, dtype(VARIABLES[code])) for code in DOSE_COLUMNS}
    results = with_adequacy(
        results, frame(sessions, columns).with_columns(patient_id=pl.lit(patient.identifier)), unit.time_zone
    )

    fields = ("value", "qualifier", "day", "calculated", "original_text", "pk")
    found = results.select(*fields, "test", post=~IS_ROUTINE).rows_by_key(["test", "post"])
    tests = [Test(code, unit, post) for code in LAB_TESTS for post in (False, True) if (code, post) in found]
    return [
        Course(test, [test.result(*row) for row in found[test.code, test.post_dialysis]]) for test in tests
    ]


def sheet_of(courses: list[Course], columns: int) -> Sheet:
    days = sorted({result.day for course in courses for result in course.results}, reverse=True)[:columns]
    return Sheet(
        days,
        [
            (course, [[each for each in course.results if each.day == day] for day in days])
            for course in courses
        ],
    )


@patient_view(access.CLINICIANS, "Labs")
def labs(request: SignedInRequest, patient: Patient) -> HttpResponse:
    until = day_asked_for(request)
    courses = courses_of(patient, until)
    sheet = sheet_of(courses, SHEET_DAYS)
    plottable = [course for course in courses if course.numbers and not course.test.post_dialysis]
    asked = [course for course in plottable if course.test.code == request.GET.get("test")]
    flagged = [course for course in plottable if course.latest.flag]
    plotted = next(iter(asked or flagged or plottable), None)
    earlier = None
    if (
        sheet.days
        and patient.labs.filter(
            sampled_at__lt=clock.start_of_day(sheet.days[-1], patient.unit.time_zone)
        ).exists()
    ):
        earlier = sheet.days[-1] - timedelta(days=1)
    context = {"patient": patient, "sheet": sheet, "until": until, "earlier": earlier, "plotted": plotted}
    return render(request, "patients/labs.html", context | {"chart": plotted and _trend(plotted, patient)})


def _trend(course: Course, patient: Patient) -> Chart:
    test = course.test
    series = [
        Series(name, [each.day for each in found], [each.value for each in found], "line+points", role)
        for name, role, calculated in SOURCES
        if (found := [result for result in course.numbers if result.calculated == calculated])
    ]
    rules = [Rule("Minimum", y=test.low)] if test.high == inf and test.usual else []
    if test.code == "ktv":
        rules.append(Rule("Target", y=patient.unit.ktv_target))
    limits = any(result.text[0] in "<>" for result in course.numbers)
    return Chart(
        test.label,
        Axis("Sampled"),
        Axis(test.heading),
        series,
        rules,
        zones=[Zone("Usual range", y=(test.low, test.high))] if test.high < inf else [],
        note="A result given as a limit, such as <5, is drawn at that limit." if limits else "",
    )
