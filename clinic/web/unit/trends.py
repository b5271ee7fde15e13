"""The unit month by month: hypotension, overload, fast ultrafiltration and adequacy."""

from dataclasses import dataclass
from datetime import date

from django.http import HttpResponse
from django.shortcuts import render

from clinic.accounts import access, audit
from clinic.care import quality
from clinic.care.quality import Counts
from clinic.models import Unit
from clinic.web.common.guard import allow
from clinic.web.common.requests import SignedInRequest
from predictors.reporting.report import Axis, Chart, Series, Table

MONTHS = 24
NAMED_MONTHS = 6


@dataclass(frozen=True)
class Share:
    """Two of a month's counts: one, and the one that it is out of."""

    name: str
    part: str
    whole: str

    def of(self, counts: Counts) -> float | None:
        return counts[self.part] / counts[self.whole] if counts[self.whole] else None

    def in_words(self, counts: Counts) -> str:
        share = self.of(counts)
        fraction = f"{counts[self.part]:,} of {counts[self.whole]:,}"
        return "not recorded" if share is None else f"{share:.0%} ({fraction})"


@dataclass(frozen=True)
class Trend:
    title: str
    counted: str
    shares: list[Share]
    definition: str
    needs: str


@allow(access.CLINICIANS)
def trends(request: SignedInRequest) -> HttpResponse:
    unit, every_trend = request.unit, _trends(request.unit)
    shares = [share for trend in every_trend for share in trend.shares]
    stored = quality.latest_totals(unit, MONTHS, having=[share.whole for share in shares])
    audit.record(request.user, audit.Action.VIEW, "Unit trends")

    # A few days of records would draw a swing that is not there.
    this_month = unit.today().replace(day=1)
    finished = {month: counts for month, counts in stored.items() if month < this_month}
    months = _calendar(finished or stored)

    context = {
        "trends": [(trend, _chart(trend, months)) for trend in every_trend],
        "table": _table(shares, stored) if stored else None,
        "is_unfinished": 0 < len(finished) < len(stored),
    }
    return render(request, "unit/trends.html", context)


def _trends(unit: Unit) -> list[Trend]:
    """Each draws what a figure of the quality pack flags, so that the two agree."""
    indicators = quality.indicators(unit)

    def flagged_by(figure: str, name: str) -> Share:
        (judged,) = indicators[figure].judged
        return Share(name, indicators[figure].flagged, judged)

    return [
        Trend(
            "Hypotension",
            "Sessions",
            [
                flagged_by("hypotension", "Low systolic"),
                Share("Fall of 20 mmHg or more", "fall_sessions", "baseline_sessions"),
            ],
            indicators["hypotension"].definition,
            "sessions with their cuff readings",
        ),
        Trend(
            "Fluid overload",
            "Patients measured",
            [flagged_by("fluid", "Overloaded")],
            indicators["fluid"].definition,
            "BCM measurements from before dialysis",
        ),
        Trend(
            "High ultrafiltration rates",
            "Sessions",
            [flagged_by("ultrafiltration", "Rate over the limit")],
            indicators["ultrafiltration"].definition,
            "sessions with weights and times",
        ),
        Trend(
            "Dialysis dose below the minimum",
            "Patients tested",
            [flagged_by("dose", "Dose below the minimum")],
            indicators["dose"].definition,
            "Kt/V, or ureas from before and after dialysis",
        ),
    ]


def _table(every_share: list[Share], months: dict[date, Counts]) -> Table:
    shares = [share for share in every_share if any(counts[share.whole] for counts in months.values())]
    return Table(
        "The counts behind the trends",
        ["Month", *(share.name for share in shares)],
        [
            [f"{month:%b %Y}", *(share.in_words(counts) for share in shares)]
            for month, counts in months.items()
        ],
    )


def _calendar(stored: dict[date, Counts]) -> dict[date, Counts]:
    """Every month of the last two years of records, oldest first, so that one without any is drawn as a gap."""
    if not stored:
        return {}

    months = [max(stored)]
    while len(months) < MONTHS and months[-1] > min(stored):
        months.append(quality.month_before(months[-1]))
    return {month: stored.get(month, Counts()) for month in reversed(months)}


def _chart(trend: Trend, months: dict[date, Counts]) -> Chart | None:
    known = [
        month for month, row in months.items() if any(share.of(row) is not None for share in trend.shares)
    ]
    if not known:
        return None

    shown = [month for month in months if month >= known[0]]
    # Plotly would mark a short span of dates by days.
    labels = shown if len(shown) > NAMED_MONTHS else [f"{month:%b %Y}" for month in shown]
    lines = {share.name: [share.of(months[month]) for month in shown] for share in trend.shares}

    highest = max(value or 0 for values in lines.values() for value in values)
    top = max(0.1, 1.15 * highest)
    return Chart(
        trend.title,
        Axis(""),
        Axis(trend.counted, (-top / 30, top), percent=True),
        [Series(name, labels, values, "line+points") for name, values in lines.items()],
        note=trend.definition,
    )
