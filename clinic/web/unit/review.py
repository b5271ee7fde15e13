"""The monthly review: every patient under care, with dated labs and the figures of their recent sessions."""

from typing import NamedTuple

from django.db.models import Count, F, FloatField, OrderBy
from django.db.models.fields.json import KeyTextTransform, KeyTransform
from django.db.models.functions import Cast
from django.http import HttpResponse
from django.shortcuts import render

from clinic.accounts import access, audit
from clinic.care import review_flags, summaries
from clinic.care.lab_results import LabTest
from clinic.care.labs import DOSE_TESTS
from clinic.models import Patient, ReviewFlag, Shift, Summary
from clinic.models.patients import BY_NAME
from clinic.models.schedules import WEEK_IN_FORCE
from clinic.models.summaries import REVIEW_TESTS
from clinic.web.common.guard import allow
from clinic.web.common.paging import page_of
from clinic.web.common.requests import SignedInRequest
from clinic.web.unit.cells import Cell, Cells
from predictors.hypotension.summaries import RECENT_SESSIONS

# A column's label and unit, by its name in `?sort=`.
FIGURES = {
    "nadir_share": ("Low systolic", "sessions"),
    "pre_sbp": ("Systolic", "mmHg, before"),
    "gain_percent": ("Gain", "% of weight"),
    "uf_rate": ("UF rate", "mL/kg/h"),
    "oh_percent": ("OH/ECW", "%"),
}
SHORT_NAMES = {"hemoglobin": "Hb", "pth": "PTH"}
# For these the worry is a low value, so they sort from the lowest first.
LOW_FIRST = ("name", "ktv", "hemoglobin", "albumin")
# The totals above the list, by their `ReviewFlag.figure`, which is also their name in `?flagged=`.
FLAGS = {
    "hypotension": "Frequent hypotension",
    "ultrafiltration": "Fast ultrafiltration",
    "fluid": "Overload",
    "dose": "Low dose",
    "hemoglobin": "Haemoglobin",
    "albumin": "Albumin",
    "potassium": "Potassium",
    "phosphate": "Phosphate",
    "pth": "PTH",
}


class Column(NamedTuple):
    label: str
    unit: str
    # The `?sort=` of its heading's link, and its `aria-sort` if the list is in its order.
    next_sort: str
    order: str


class Row(NamedTuple):
    patient: Patient
    cells: list[Cell]


@allow(access.CLINICIANS)
def review(request: SignedInRequest) -> HttpResponse:
    unit = request.unit
    cells = Cells(unit, unit.today(), [LabTest(code, unit) for code in REVIEW_TESTS])
    headings = _headings(cells.tests)
    sort = request.GET.get("sort", "")
    if sort.removeprefix("-") not in headings:
        sort = "name"

    under_care = access.patients(request.user).filter(unit=unit, left_on=None)
    shift, flagged = request.GET.get("shift", ""), request.GET.get("flagged", "")
    if shift in Shift.values:
        under_care = under_care.alias(week=WEEK_IN_FORCE).filter(week__contains=shift)

    flags = ReviewFlag.objects.filter(patient__in=under_care)
    totals = dict(flags.values_list("figure").annotate(Count("pk")))
    listed = under_care.filter(review_flags__figure=flagged) if flagged in FLAGS else under_care

    page = page_of(request, listed.order_by(*_ordering(sort)).values_list("pk", flat=True))
    ids = list(page)
    audit.record(request.user, audit.Action.VIEW, "Monthly review list", ids)

    context = {
        "page": page,
        "under_care": under_care.count() if flagged in FLAGS else page.paginator.count,
        "shifts": Shift.choices,
        "shift": shift if shift in Shift.values else "",
        "totals": [(figure, label, totals.get(figure, 0)) for figure, label in FLAGS.items()],
        "flagged": flagged if flagged in FLAGS else "",
        "today": cells.today,
        "recent_sessions": RECENT_SESSIONS,
        "columns": [_column(name, *heading, sort=sort) for name, heading in headings.items()],
        "rows": _rows(ids, cells),
        "is_stale": summaries.are_stale(ids),
    }
    return render(request, "unit/review.html", context)


def _headings(tests: list[LabTest]) -> dict[str, tuple[str, str]]:
    headings = {"name": ("Patient", ""), **FIGURES, "ktv": ("Kt/V", "or URR")}
    for test in tests:
        if test.code not in DOSE_TESTS:
            headings[test.code] = (SHORT_NAMES.get(test.code, test.label), test.unit)
    return headings


def _ordering(sort: str) -> list[OrderBy | str]:
    name, descending = sort.removeprefix("-"), sort.startswith("-")
    if name == "name":
        return [OrderBy(F(field), descending) for field in BY_NAME]

    def lab(code: str) -> Cast:
        return Cast(KeyTextTransform("value", KeyTransform(code, "summary__labs")), FloatField())

    # A figure that stands in for the column's own is on another scale, so those patients come after.
    values: list[F | Cast]
    if name == "ktv":
        values = [lab(code) for code in DOSE_TESTS]
    elif name == "oh_percent":
        values = [F("summary__oh_percent"), F("summary__oh_l")]
    else:
        values = [F(f"summary__{name}") if name in FIGURES else lab(name)]
    return [*(OrderBy(value, descending, nulls_last=True) for value in values), *BY_NAME]


def _column(name: str, label: str, unit: str, *, sort: str) -> Column:
    if sort == name:
        return Column(label, unit, f"-{name}", "ascending")
    if sort == f"-{name}":
        return Column(label, unit, name, "descending")
    return Column(label, unit, name if name in LOW_FIRST else f"-{name}", "")


def _rows(ids: list[int], cells: Cells) -> list[Row]:
    patients = Patient.objects.only("identifier", "family_name", "given_name").in_bulk(ids)
    stored = Summary.objects.defer("earlier", "trail").in_bulk(ids)
    hydration = review_flags.estimates(list(stored.values()), cells.today)

    return [
        Row(patients[pk], _with_gaps(cells.of(stored.get(pk) or Summary(), hydration.get(pk)))) for pk in ids
    ]


def _with_gaps(cells: list[Cell | None]) -> list[Cell]:
    joined: list[Cell] = []
    for cell in cells:
        if cell is None and joined and joined[-1].figure is None:
            joined[-1].columns += 1
        else:
            joined.append(cell or Cell(None))
    return joined
