"""Everything that can be said about a file without storing it."""

from collections.abc import Callable
from dataclasses import asdict, replace

from clinic.accounts.actors import Actor
from clinic.intake.files import preview, saved_mappings
from clinic.intake.files.answers import Answers
from clinic.intake.files.checking import check
from clinic.intake.files.findings import Findings
from clinic.intake.files.mapping import Mapping, choose_sheet, map_columns, recognise_kind
from clinic.intake.files.reading import read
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
        findings = Findings(answers, recalled)
        mapping = _mapping(sheet, sheet_names, findings)
        # Reading what can be read brings out the other questions, so that all are asked at once.
        readable = mapping.is_complete and sheet.cells.height
        reading = read(sheet, mapping, findings, actor, unit) if readable else None
        report = Report(
            kind=mapping.kind,
            sheets=sheet_names,
            is_text=bool(sheet.separator),
            signature=saved_mappings.signature(sheet),
            recalled=asdict(recalled),
            columns=preview.columns(sheet, mapping, findings, reading, unit),
            questions=[asdict(question) for question in findings.questions],
            strange_words=findings.strange_words,
            assumptions=findings.assumptions,
            conventions=findings.conventions,
            patients=[] if reading is None else reading.patients["pk"].to_list(),
            units=[] if reading is None else reading.patients["unit"].unique().to_list(),
        )
        if findings.questions:
            return Examination(report)
        if reading is None:
            return Examination(replace(report, warnings=[remark("The file has headings, but no rows.")]))
        # The text is larger than the rows, and is read again only if some are rejected.
        del sheet
        progress(0.5, "Checking the rows")
        return check(report, reading, mapping, findings, actor, unit)
    except Refusal as refusal:
        # It may quote the file, so it is kept with the upload and not with the job.
        return Examination(Report(refusal=str(refusal)))


def _mapping(sheet: Sheet, sheet_names: list[str], findings: Findings) -> Mapping:
    answers, recalled = findings.answers, findings.recalled
    if answers.sheet not in sheet_names and len(sheet_names) > (0 if answers.sheet else 1):
        findings.ask("sheet", f"Which sheet should be imported: “{'”, “'.join(sheet_names)}”?")
    kind = answers.kind or recalled.kind
    if not kind:
        kind, certain = recognise_kind(sheet)
        if not certain:
            findings.ask("kind", "The headings do not say what this file holds.")
    if strangers := (answers.targets | answers.units).keys() - sheet.headings.keys():
        findings.ask("targets", f"The file has no column “{min(strangers)}”. Which is meant?")
    mapping = map_columns(sheet, kind, recalled.targets | answers.targets)
    findings.questions += mapping.questions
    if mapped := [
        each for each in mapping.columns if each.heading in recalled.targets.keys() - answers.targets
    ]:
        findings.assume("; ".join(f"“{each.heading}” holds {each.variable.label}" for each in mapped) + ".")
    return mapping
