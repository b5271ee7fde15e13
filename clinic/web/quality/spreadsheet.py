"""The pack as a workbook, in which an ID keeps its leading zeros and no name can run as a formula."""

from collections.abc import Iterator, Sequence
from io import BytesIO

from django.conf import settings
from xlsxwriter import Workbook

from clinic.care import quality
from clinic.care.quality import Headline
from clinic.models import PatientMonth, Unit
from clinic.web.quality.lines import shifts_beside
from clinic.web.quality.selection import SHIFT_NAMES, Selection

Row = Sequence[str | float | None]

FIGURE_HEADINGS = (
    "Shift", "Section", "Figure", "Value", "Value is", "Month before", "Change",
    "Count", "Out of", "Not measured", "Definition",
)  # fmt: skip
COLUMN_PIXELS = 320


def workbook(unit: Unit, selection: Selection, months: list[PatientMonth], *, is_stale: bool) -> bytes:
    pack = quality.pack_of(unit, selection.month)
    sheets = {
        "Figures": _figures(unit, pack, selection),
        "Patients": _patients(unit, months),
        "About": _about(unit, pack, selection, is_stale),
    }

    content = BytesIO()
    # By default, each sheet would pass through a temporary file.
    with Workbook(content, {"in_memory": True}) as book:
        for name, rows in sheets.items():
            _add_sheet(book, name, rows)
    return content.getvalue()


def _add_sheet(book: Workbook, name: str, rows: Iterator[Row]) -> None:
    sheet = book.add_worksheet(name)
    sheet.set_row(0, None, book.add_format({"bold": True}))
    sheet.freeze_panes(1, 0)

    # `write` would guess from a text that it is a formula or a link.
    for row, values in enumerate(rows):
        for column, value in enumerate(values):
            if isinstance(value, int | float):
                sheet.write_number(row, column, value)
            elif value:
                sheet.write_string(row, column, value)
    sheet.autofit(COLUMN_PIXELS)


def _figures(unit: Unit, pack: quality.Pack, selection: Selection) -> Iterator[Row]:
    yield FIGURE_HEADINGS

    for shift in [selection.shift, *shifts_beside(pack, selection)]:
        counts = pack.counts(shift)
        for title, indicators in quality.sections(unit).items():
            for indicator in indicators:
                is_count = indicator.headline is Headline.COUNT
                yield (
                    SHIFT_NAMES[shift],
                    title,
                    indicator.label,
                    indicator.value(counts),
                    indicator.counted if is_count else f"% of {indicator.counted}",
                    indicator.value(pack.before(shift)),
                    pack.change(indicator, shift),
                    indicator.count(counts),
                    None if is_count else indicator.out_of(counts),
                    indicator.unmeasured(counts),
                    indicator.definition,
                )


def _patients(unit: Unit, months: list[PatientMonth]) -> Iterator[Row]:
    """Each figure's column adds up to its count on the first sheet."""
    indicators = quality.indicators(unit).values()

    headings = ["ID", "Name", "Shift"]
    for indicator in indicators:
        headings.append(indicator.label)
        if indicator.judged:
            headings.append(f"{indicator.label}: out of")
        if indicator.result:
            headings.append(f"{indicator.label}: result")
    yield headings

    for month in months:
        counts = month.counts()
        row: list[str | float] = [month.patient.identifier, month.patient.name, SHIFT_NAMES[month.shift]]
        for indicator in indicators:
            row.append(indicator.count(counts))
            if indicator.judged:
                row.append(indicator.out_of(counts))
            if indicator.result:
                row.append(getattr(month, indicator.result))
        yield row


def _about(unit: Unit, pack: quality.Pack, selection: Selection, is_stale: bool) -> Iterator[Row]:
    yield "Quality pack", unit.name
    yield "Month", f"{pack.month:%B %Y}" + ("" if pack.is_finished else ", so far")
    yield "Shift", selection.shift_name
    yield "Downloaded", unit.today().isoformat()
    if is_stale:
        yield "Note", "Some figures did not include the newest records yet."
    if settings.SIMULATED:
        yield "Note", "Simulated data. No patient or figure here is real."
