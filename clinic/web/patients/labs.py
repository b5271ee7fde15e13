"""A patient's lab results: a flow sheet, and one test's trend."""

from datetime import date, timedelta
from math import inf
from typing import NamedTuple

from django.http import HttpResponse
from django.shortcuts import render

from clinic.accounts import access
from clinic.care.lab_results import Result
from clinic.care.labs import LabSeries, series_of
from clinic.models import Patient
from clinic.web.common.days import day_asked_for
from clinic.web.common.guard import patient_view
from clinic.web.common.requests import SignedInRequest
from predictors import clock
from predictors.reporting.report import Axis, Chart, Role, Rule, Series, Zone

SHEET_DAYS = 8
# A plotted line's name and role, by whether its results were calculated.
SOURCES: dict[bool, tuple[str, Role]] = {
    False: ("Reported", "measured"),
    True: ("From paired ureas", "calculated"),
}


class FlowSheet(NamedTuple):
    # Newest first.
    days: list[date]
    # Each series with its results on each of the days.
    rows: list[tuple[LabSeries, list[list[Result]]]]


@patient_view(access.CLINICIANS, "Labs")
def labs(request: SignedInRequest, patient: Patient) -> HttpResponse:
    until = day_asked_for(request)
    lab_series = series_of(patient, until)
    sheet = flow_sheet(lab_series, SHEET_DAYS)
    plotted = _series_to_plot(lab_series, request.GET.get("test"))

    context = {
        "patient": patient,
        "sheet": sheet,
        "until": until,
        "earlier": _end_of_earlier_sheet(patient, sheet),
        "plotted": plotted,
        "chart": _trend(plotted, patient) if plotted else None,
    }
    return render(request, "patients/labs.html", context)


def flow_sheet(lab_series: list[LabSeries], columns: int) -> FlowSheet:
    """A column for each of the latest days with any result."""
    every_day = {result.day for series in lab_series for result in series.results}
    days = sorted(every_day, reverse=True)[:columns]

    rows = []
    for series in lab_series:
        cells = [[result for result in series.results if result.day == day] for day in days]
        rows.append((series, cells))
    return FlowSheet(days, rows)


def _series_to_plot(lab_series: list[LabSeries], asked_for: str | None) -> LabSeries | None:
    """The test that was asked for, or else the first that is flagged, or else the first."""
    plottable = [series for series in lab_series if series.numbers and not series.test.post_dialysis]
    asked = [series for series in plottable if series.test.code == asked_for]
    flagged = [series for series in plottable if series.latest.flag]
    return next(iter(asked or flagged or plottable), None)


def _end_of_earlier_sheet(patient: Patient, sheet: FlowSheet) -> date | None:
    if not sheet.days:
        return None

    first_day = sheet.days[-1]
    earlier = patient.labs.filter(sampled_at__lt=clock.start_of_day(first_day, patient.unit.time_zone))
    return first_day - timedelta(days=1) if earlier.exists() else None


def _trend(series: LabSeries, patient: Patient) -> Chart:
    test, usual = series.test, series.latest.usual

    lines = []
    for calculated, (name, role) in SOURCES.items():
        if results := [result for result in series.numbers if result.calculated == calculated]:
            days, values = [result.day for result in results], [result.value for result in results]
            lines.append(Series(name, days, values, "line+points", role))

    rules = []
    if usual.has_limits and usual.high == inf:
        rules.append(Rule("Minimum", y=usual.low))
    if test.code == "ktv" and usual.has_limits:
        rules.append(Rule("Target", y=patient.unit.ktv_target))

    has_limits = any(result.qualifier for result in series.numbers)
    return Chart(
        test.label,
        Axis("Sampled"),
        Axis(test.heading),
        lines,
        rules,
        zones=[Zone("Usual range", y=(max(usual.low, 0), usual.high))] if usual.high < inf else [],
        note="A result given as a limit, such as <5, is drawn at that limit." if has_limits else "",
    )
