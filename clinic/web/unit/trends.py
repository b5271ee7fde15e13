"""The unit month by month: hypotension, overload, fast ultrafiltration and adequacy."""

from dataclasses import dataclass
from datetime import date, timedelta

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
    audit.record(request.user, audit.Action.VIEW, "Unit trends")

    # A few days of records would draw a swing that is not there.
    this_month = unit.today().replace(day=1)
    finished = [row for row in stored if row.month < this_month]
    months = _calendar(finished or stored)

    every_trend = _trends(unit)
    context = {
        "trends": [(trend, _chart(trend, months)) for trend in every_trend],
        "table": _table(every_trend, stored) if stored else None,
        "is_unfinished": 0 < len(finished) < len(stored),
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
            f"Of sessions with a cuff reading. Low is under {unit.nadir_limit:g} mmHg, or a child’s own limit; "
            "after a start of 160 or more, at least 100.",
            "sessions with their cuff readings",
        ),
        Trend(
            "Fluid overload",
            "Patients measured",
            [Share("Overloaded", "overloaded_patients", "measured_patients")],
            f"OH/ECW above {unit.overload_percent:g}%, or a child’s {unit.child_overload_percent:g}%, at the "
            "month’s last pre-dialysis BCM measurement. "
            "Where ECW is not recorded, it is taken roughly from the weight.",
            "BCM measurements from before dialysis",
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
            f"{unit.urr_minimum:g}%. Only patients on three sessions a week count, and by the ratio only those "
            "with sessions under five hours.",
            "Kt/V, or ureas from before and after dialysis",
        ),
    ]


def _table(trends: list[Trend], months: list[UnitMonth]) -> Table:
    every_share = [share for trend in trends for share in trend.shares]
    shares = [share for share in every_share if any(share.of(row) is not None for row in months)]
    return Table(
        "The counts behind the trends",
        ["Month", *(share.name for share in shares)],
        [[f"{row.month:%b %Y}", *(share.in_words(row) for share in shares)] for row in months],
    )


def _calendar(newest_first: list[UnitMonth]) -> dict[date, UnitMonth | None]:
    """Every month of the last two years of records, oldest first, so that one without any is drawn as a gap."""
    stored = {row.month: row for row in newest_first}
    if not stored:
        return {}

    months = [max(stored)]
    while len(months) < MONTHS and months[-1] > min(stored):
        months.append((months[-1] - timedelta(days=1)).replace(day=1))
    return {month: stored.get(month) for month in reversed(months)}


def _chart(trend: Trend, months: dict[date, UnitMonth | None]) -> Chart | None:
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
