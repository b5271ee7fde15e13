"""Everything that can be said about a file without storing it."""

from collections.abc import Callable
from dataclasses import asdict, replace

from clinic.accounts.actors import Actor
from clinic.intake.files import preview, saved_mappings
from clinic.intake.files.answers import Answers
from clinic.intake.files.checking import check
from clinic.intake.files.doubts import Doubts
from clinic.intake.files.layout import Layout, choose_sheet, map_columns, recognise_kind
from clinic.intake.files.parsing import read
from clinic.intake.files.report import Examination, Report, remark
from clinic.intake.files.sheets import Sheet
from clinic.models import Unit, User
from clinic.refusal import Refusal


def examine(
    source: Callable[[], bytes],
    answers: Answers,
    actor: Actor,
    unit: Unit,
    *,
    recalled: Answers | None = None,
    progress: Callable[[float, str], None] = lambda share, step: None,
) -> Examination:
    """`recalled` stands in for the saved mapping, so that a file is stored as it was previewed."""
    progress(0, "Reading the file")
    try:
        sheet, sheet_names = choose_sheet(source(), answers)
        if recalled is None:
            recalled = saved_mappings.recall(sheet, unit, answers.kind, watched=isinstance(actor, User))
        doubts = Doubts(answers, recalled)
        layout = _layout(sheet, sheet_names, doubts)
        # Reading what can be read brings out the other questions, so that all are asked at once.
        readable = layout.is_complete and sheet.cells.height
        reading = read(sheet, layout, doubts, actor, unit) if readable else None
        report = Report(
            kind=layout.kind,
            sheets=sheet_names,
            is_text=bool(sheet.separator),
            signature=saved_mappings.signature(sheet),
            recalled=asdict(recalled),
            columns=preview.columns(sheet, layout, doubts, reading, unit),
            questions=[asdict(question) for question in doubts.questions],
            strange_words=doubts.strange_words,
            assumptions=doubts.assumptions,
            conventions=doubts.conventions,
            patients=[] if reading is None else reading.patients["pk"].to_list(),
            units=[] if reading is None else reading.patients["unit"].unique().to_list(),
        )
        if doubts.questions:
            return Examination(report)
        if reading is None:
            return Examination(replace(report, warnings=[remark("The file has headings, but no rows.")]))
        # The text is larger than the rows, and is read again only if some are rejected.
        del sheet
        progress(0.5, "Checking the rows")
        return check(report, reading, layout, doubts, actor, unit)
    except Refusal as refusal:
        # It may quote the file, so it is kept with the upload and not with the job.
        return Examination(Report(refusal=str(refusal)))


def _layout(sheet: Sheet, sheet_names: list[str], doubts: Doubts) -> Layout:
    answers, recalled = doubts.answers, doubts.recalled
    if answers.sheet not in sheet_names and len(sheet_names) > (0 if answers.sheet else 1):
        doubts.ask("sheet", f"Which sheet should be imported: “{'”, “'.join(sheet_names)}”?")
    kind = answers.kind or recalled.kind
    if not kind:
        kind, certain = recognise_kind(sheet)
        if not certain:
            doubts.ask("kind", "The headings do not say what this file holds.")
    if strangers := (answers.targets | answers.units).keys() - sheet.headings.keys():
        doubts.ask("targets", f"The file has no column “{min(strangers)}”. Which is meant?")
    layout = map_columns(sheet, kind, recalled.targets | answers.targets)
    doubts.questions += layout.questions
    if mapped := [
        each for each in layout.columns if each.heading in recalled.targets.keys() - answers.targets
    ]:
        doubts.assume("; ".join(f"“{each.heading}” holds {each.variable.label}" for each in mapped) + ".")
    return layout
