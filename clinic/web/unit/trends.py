"""The unit month by month: hypotension, overload, fast ultrafiltration and adequacy."""

from dataclasses import dataclass
from datetime import date

from django.http import HttpResponse
from django.shortcuts import render

from clinic.accounts import access, audit
from clinic.models import Unit, UnitMonth
from clinic.web.common.guard import allow
from clinic.web.common.requests import SignedInRequest
from predictors.reporting.report import Axis, Chart, Series, Table

MONTHS = 24
NAMED_MONTHS = 6


@dataclass(frozen=True)
class Share:
    """Two fields of `UnitMonth`: a count, and the count that it is out of."""

    name: str
    part: str
    whole: str

    def of(self, month: UnitMonth | None) -> float | None:
        whole = getattr(month, self.whole, 0)
        return getattr(month, self.part) / whole if whole else None

    def in_words(self, month: UnitMonth) -> str:
        share = self.of(month)
        counts = f"{getattr(month, self.part):,} of {getattr(month, self.whole):,}"
        return "not recorded" if share is None else f"{share:.0%} ({counts})"


@dataclass(frozen=True)
class Trend:
    title: str
    counted: str
    shares: list[Share]
    definition: str
    needs: str


@allow(access.CLINICIANS)
def trends(request: SignedInRequest) -> HttpResponse:
    unit = request.unit
    stored = list(UnitMonth.objects.filter(unit=unit).order_by("-month")[:MONTHS])
    # A few days of records would draw a swing that is not there.
    whole = [row for row in stored if row.month < unit.today().replace(day=1)]
    months = _calendar(whole or stored)
    every = _trends(unit)
    shares = [share for trend in every for share in trend.shares]
    shares = [share for share in shares if any(share.of(row) is not None for row in stored)]
    table = Table(
        "The counts behind the trends",
        ["Month", *(share.name for share in shares)],
        [[f"{row.month:%b %Y}", *(share.in_words(row) for share in shares)] for row in stored],
    )
    audit.record(request.user, audit.Action.VIEW, "Unit trends")
    context = {
        "trends": [(trend, _chart(trend, months)) for trend in every],
        "table": table if stored else None,
        "is_unfinished": 0 < len(whole) < len(stored),
    }
    return render(request, "unit/trends.html", context)


def _trends(unit: Unit) -> list[Trend]:
    return [
        Trend(
            "Hypotension",
            "Sessions",
            [
                Share("Low systolic", "nadir_sessions", "cuff_sessions"),
                Share("Fall of 20 mmHg or more", "fall_sessions", "baseline_sessions"),
            ],
            f"Of sessions with a cuff reading. Low is under {unit.nadir_limit:g} mmHg, or a child’s own limit.",
            "sessions with their cuff readings",
        ),
        Trend(
            "Fluid overload",
            "Patients measured",
            [Share("Overloaded", "overloaded_patients", "measured_patients")],
            f"OH/ECW above {unit.overload_percent:g}% at the month’s last pre-dialysis BCM measurement.",
            "BCM measurements with extracellular water",
        ),
        Trend(
            "High ultrafiltration rates",
            "Sessions",
            [Share("Rate over the limit", "fast_sessions", "rate_sessions")],
            f"Above {unit.uf_rate_warning:g} mL/kg/h; for a child, {unit.child_uf_hourly_percent:g}% of weight "
            f"an hour or {unit.child_uf_session_percent:g}% a session.",
            "sessions with weights and times",
        ),
        Trend(
            "Dialysis dose below the minimum",
            "Patients tested",
            [Share("Dose below the minimum", "underdosed_patients", "dosed_patients")],
            f"The month’s last Kt/V under {unit.ktv_minimum:g} or, without one, a urea reduction ratio under "
            f"{unit.urr_minimum:g}%.",
            "Kt/V, or ureas from before and after dialysis",
        ),
    ]


def _calendar(newest_first: list[UnitMonth]) -> dict[date, UnitMonth | None]:
    """Every month of the last two years of records, so that a month without any is drawn as a gap."""
    stored = {row.month: row for row in newest_first}
    counts = [12 * month.year + month.month - 1 for month in stored]
    span = range(max(counts[-1], counts[0] - MONTHS + 1), counts[0] + 1) if counts else ()
    return {(month := date(count // 12, count % 12 + 1, 1)): stored.get(month) for count in span}


def _chart(trend: Trend, months: dict[date, UnitMonth | None]) -> Chart | None:
    rows = {month: [share.of(row) for share in trend.shares] for month, row in months.items()}
    known = [month for month, values in rows.items() if any(value is not None for value in values)]
    if not known:
        return None
    shown = [month for month in rows if month >= known[0]]
    # Plotly would mark a short span of dates by days.
    labels = shown if len(shown) > NAMED_MONTHS else [f"{month:%b %Y}" for month in shown]
    highest = max(value or 0 for values in rows.values() for value in values)
    series = [
        Series(
            share.name,
            labels,
            [rows[month][index] for month in shown],
            "line+points",
        )
        for index, share in enumerate(trend.shares)
    ]
    top = max(0.1, 1.15 * highest)
    return Chart(
        trend.title,
        Axis(""),
        Axis(trend.counted, (-top / 30, top), percent=True),
        series,
        note=trend.definition,
    )
