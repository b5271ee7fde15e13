"""The monthly review: every patient under care, with dated labs and the figures of their recent sessions."""

from dataclasses import dataclass
from datetime import date
from itertools import groupby

from django.db.models import Expression, F, FloatField
from django.db.models.fields.json import KeyTextTransform, KeyTransform
from django.db.models.functions import Cast
from django.http import HttpResponse
from django.shortcuts import render

from clinic.accounts import access, audit
from clinic.care.labs import Test
from clinic.jobs import staleness
from clinic.models import Patient, Stale, Summary, Unit
from clinic.models.patients import BY_NAME
from clinic.models.summaries import REVIEW_TESTS
from clinic.web.common.guard import allow
from clinic.web.common.paging import page_of
from clinic.web.common.requests import SignedInRequest
from clinic.web.templatetags.figures import fixed
from predictors.hypotension.summaries import RECENT_SESSIONS

SHORT_NAMES = {"hemoglobin": "Hb", "pth": "PTH"}
# For these the worry is a low value, so they sort from the lowest first.
LOW_FIRST = ("name", "ktv", "hemoglobin", "albumin")
FIGURES = {
    "nadir_share": ("Low systolic", "sessions"),
    "pre_sbp": ("Systolic", "mmHg, before"),
    "gain_percent": ("Gain", "% of weight"),
    "uf_rate": ("UF rate", "mL/kg/h"),
    "oh_percent": ("OH/ECW", "%"),
}


@dataclass(frozen=True, slots=True)
class Column:
    label: str
    unit: str
    # The `?sort=` of its heading's link, and its `aria-sort` if the list is in its order.
    next_sort: str
    order: str


@dataclass(frozen=True, slots=True)
class Cell:
    text: str
    note: str = ""
    flag: str = ""
    level: str = "warning"
    calculated: bool = False


@allow(access.CLINICIANS)
def review(request: SignedInRequest) -> HttpResponse:
    unit = request.unit
    tests = [Test(code, unit) for code in REVIEW_TESTS]
    headings: dict[str, tuple[str, str]] = {"name": ("Patient", "")} | FIGURES
    headings |= {test.code: (SHORT_NAMES.get(test.code, test.label), test.unit) for test in tests}
    sort = request.GET.get("sort", "")
    sort = sort if sort.removeprefix("-") in headings else "name"

    under_care = access.patients(request.user).filter(unit=unit, left_on=None)
    page = page_of(request, under_care.order_by(*_order(sort)).values_list("pk", flat=True))
    keys = list(page)
    patients = Patient.objects.in_bulk(keys)
    summaries = Summary.objects.defer("earlier", "trail").in_bulk(keys)
    audit.record(request.user, audit.Action.VIEW, "Monthly review list", keys)
    today = unit.today()
    context = {
        "page": page,
        "today": today,
        "recent_sessions": RECENT_SESSIONS,
        "columns": [_column(key, label, under, sort) for key, (label, under) in headings.items()],
        "rows": [
            (patients[key], _spans(_cells(summaries.get(key, Summary()), tests, unit, today))) for key in keys
        ],
        "is_behind": Stale.objects.filter(topic=staleness.SUMMARIES, patient__in=keys).exists(),
    }
    return render(request, "unit/review.html", context)


def _order(sort: str) -> list[Expression | str]:
    key = sort.removeprefix("-")
    if key == "name":
        return [sort.removesuffix(key) + field for field in BY_NAME]
    lab = KeyTextTransform("value", KeyTransform(key, "summary__labs"))
    value = F(f"summary__{key}") if key in FIGURES else Cast(lab, FloatField())
    return [value.asc(nulls_last=True) if sort == key else value.desc(nulls_last=True), *BY_NAME]


def _column(key: str, label: str, unit: str, sort: str) -> Column:
    if sort == key:
        return Column(label, unit, f"-{key}", "ascending")
    if sort == f"-{key}":
        return Column(label, unit, key, "descending")
    return Column(label, unit, key if key in LOW_FIRST else f"-{key}", "")


def _spans(cells: list[Cell | None]) -> list[tuple[Cell | None, int]]:
    """Each cell with the columns that it covers. Neighbouring gaps say "not recorded" once."""
    return [(run[0], len(run)) for run in (list(same) for _, same in groupby(cells, id))]


def _cells(summary: Summary, tests: list[Test], unit: Unit, today: date) -> list[Cell | None]:
    def dated(day: date) -> str:
        """Within the last half year, the year goes without saying."""
        return f"{day.day} {day:%b}" if (today - day).days < 183 else f"{day.day} {day:%b %Y}"

    def mean(value: float | None, pattern: str, note: str = "") -> Cell | None:
        return None if value is None else Cell(fixed(value, pattern), note, calculated=True)

    hypotension = overload = None
    if summary.cuff_sessions:
        hypotension = Cell(
            f"{summary.nadir_sessions} of {summary.cuff_sessions}",
            f"to {dated(summary.last_session_on)}",
            "Frequent" if unit.is_frequent(summary.nadir_sessions, summary.cuff_sessions) else "",
            "danger",
        )
    if summary.oh_percent is not None:
        flag = "High" if summary.oh_percent > unit.overload_percent else ""
        overload = Cell(fixed(summary.oh_percent, "0"), dated(summary.oh_on), flag)
    cells = [
        hypotension,
        mean(summary.pre_sbp, "0"),
        mean(summary.gain_percent, "1", "" if summary.gain_kg is None else fixed(summary.gain_kg, "1 kg")),
        mean(summary.uf_rate, "1", f"{summary.fast_sessions} over limit" if summary.fast_sessions else ""),
        overload,
    ]
    for test in tests:
        if stored := summary.labs.get(test.code):
            day = date.fromisoformat(stored["day"])
            result = test.result(stored["value"], stored["qualifier"], day, stored["calculated"])
            cells.append(Cell(result.text, dated(day), result.flag, result.level, result.calculated))
        else:
            cells.append(None)
    return cells
