"""The pack, and the patients behind each of its figures. Both read stored months alone."""

from io import BytesIO
from typing import NamedTuple

from django.db.models import Count
from django.http import FileResponse, Http404, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render

from clinic.accounts import access, audit
from clinic.care import quality
from clinic.jobs import staleness, upload_turns
from clinic.models import Patient, PatientMonth, Stale
from clinic.models.patients import BY_NAME
from clinic.refusal import Refusal
from clinic.web.common.guard import allow
from clinic.web.common.paging import page_of
from clinic.web.common.refusals import show_refusal
from clinic.web.common.requests import SignedInRequest
from clinic.web.quality.lines import Line, shifts_beside
from clinic.web.quality.selection import SHIFT_KEYS, SHIFT_NAMES, Selection
from clinic.web.quality.spreadsheet import workbook


class Row(NamedTuple):
    """One patient's part in a figure."""

    patient: Patient
    shift: str
    flagged: int
    out_of: int
    unmeasured: int | None
    result: str


@allow(access.CLINICIANS)
def pack(request: SignedInRequest) -> HttpResponse:
    on_record = quality.months_on_record(request.unit)
    selection = Selection.read(request, on_record)
    found = quality.pack_of(request.unit, selection.month)
    audit.record(request.user, audit.Action.VIEW, "Quality pack")

    context = {
        "selection": selection,
        "months": sorted({*on_record, selection.month}, reverse=True),
        "shifts": [(SHIFT_KEYS[shift], name) for shift, name in SHIFT_NAMES.items()],
        "pack": found,
        "month_before": quality.month_before(selection.month),
        "counts": found.counts(selection.shift),
        "shift_columns": [SHIFT_NAMES[shift] for shift in shifts_beside(found, selection)],
        "sections": [
            (title, [Line(indicator, found, selection) for indicator in indicators])
            for title, indicators in quality.sections(request.unit).items()
        ],
        "today": request.unit.today(),
        "is_stale": _is_stale(request),
    }
    return render(request, "quality/pack.html", context)


@allow(access.CLINICIANS)
def patients(request: SignedInRequest, figure: str) -> HttpResponse:
    indicator = quality.indicators(request.unit).get(figure)
    if indicator is None:
        raise Http404

    selection = Selection.read(request, quality.months_on_record(request.unit))
    months, lists = selection.rows(request), indicator.patient_lists()
    sizes = months.aggregate(**{name: Count("pk", filter=which) for name, (_, which) in lists.items()})

    chosen = request.GET.get("show", "")
    if chosen not in lists:
        chosen = "flagged"
    _, which = lists[chosen]

    in_order = months.filter(which).order_by(
        f"-{indicator.flagged}", *(f"patient__{name}" for name in BY_NAME)
    )
    page = page_of(request, in_order.values_list("pk", flat=True))
    shown = PatientMonth.objects.select_related("patient").in_bulk(list(page))
    rows = [_row(indicator, shown[pk]) for pk in page if pk in shown]
    audit.record(request.user, audit.Action.VIEW, "Quality pack: patients", [row.patient for row in rows])

    context = {
        "selection": selection,
        "indicator": indicator,
        "line": Line(indicator, quality.pack_of(request.unit, selection.month), selection),
        "lists": [(name, title, sizes[name]) for name, (title, _) in lists.items()],
        "chosen": chosen,
        "page": page,
        "rows": rows,
        "is_stale": _is_stale(request),
    }
    return render(request, "quality/patients.html", context)


@allow(access.CLINICIANS)
def download(request: SignedInRequest) -> HttpResponseBase:
    selection = Selection.read(request, quality.months_on_record(request.unit))
    try:
        # A file outlives the notice that its page would carry.
        upload_turns.require_whole(request.unit.patients.all(), upload_turns.latest_revision())
    except Refusal as refusal:
        show_refusal(request, refusal)
        return redirect("quality-pack")

    in_order = selection.rows(request).order_by(*(f"patient__{name}" for name in BY_NAME))
    months = list(in_order.select_related("patient"))
    audit.record(request.user, audit.Action.EXPORT, "Quality pack", [month.patient_id for month in months])

    content = workbook(request.unit, selection, months, is_stale=_is_stale(request))
    shift = selection.shift_name.lower().replace(" ", "-")
    filename = f"quality-pack-{selection.month:%Y-%m}-{shift}.xlsx"
    return FileResponse(BytesIO(content), as_attachment=True, filename=filename)


def _row(indicator: quality.Indicator, month: PatientMonth) -> Row:
    counts = month.counts()
    return Row(
        month.patient,
        SHIFT_NAMES[month.shift],
        counts[indicator.flagged],
        indicator.out_of(counts),
        indicator.unmeasured(counts),
        getattr(month, indicator.result) if indicator.result else "",
    )


def _is_stale(request: SignedInRequest) -> bool:
    return Stale.objects.filter(topic=staleness.SUMMARIES, patient__unit=request.unit).exists()
