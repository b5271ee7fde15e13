import re
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from clinic.accounts.actors import SYSTEM
from clinic.intake.files import headings, limits
from clinic.intake.files.answers import DATE_ORDERS, DECIMAL_MARKS, ENCODINGS, LEAVE_OUT, Answers, Decision
from clinic.intake.files.examining import examine
from clinic.intake.files.report import Report, Row, remark
from clinic.management.base import EuvolemCommand
from clinic.models import Unit
from clinic.refusal import Refusal
from clinic.worker.importing import import_file
from predictors.schema.kinds import KINDS

COUNTS = ("new", "unchanged", "conflicting", "rejected")
PRINTED = 20
# The option that answers each topic.
OPTIONS = {
    "encoding": "--encoding",
    "sheet": "--sheet NAME",
    "date_order": "--date-order dmy or --date-order mdy",
    "decimal_mark": "--decimal-mark point or --decimal-mark comma",
    "patient": "--patient ID",
    "targets": '--column "HEADING=COLUMN", or map the file once on the Uploads page',
    "units": '--column "HEADING=[UNIT]", or map the file once on the Uploads page',
}
ADVICE = {
    "rejected": "Mend the rejected rows, or import the rest with --skip-rejected.",
    "conflicting": "Keep the stored values with --skip-rejected, or overwrite them with --replace.",
}


class Command(EuvolemCommand):
    help = "Check a CSV, TSV, xlsx or xls file and store it. Any rejected or conflicting row stores nothing."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("kind", choices=list(KINDS))
        add("file", type=Path)
        add("--patient", metavar="ID", default="", help="whose file it is, where it has no patient ID")
        add("--confirm-matches", action="store_true", help="accept unique matches on name and date of birth")
        add("--date-order", choices=list(DATE_ORDERS), default="")
        add("--decimal-mark", choices=list(DECIMAL_MARKS), default="")
        add("--encoding", choices=list(ENCODINGS), default="")
        add("--sheet", metavar="NAME", default="")
        add("--column", metavar="HEADING=COLUMN[UNIT]", action="append", default=[],
            help=f"what a column holds, as in 'uf=uf_rate[L/h]'; '{LEAVE_OUT}' leaves it out")  # fmt: skip
        add("--unit", metavar="NAME", help="the dialysis unit of new patients and of saved mappings")
        add(
            "--skip-rejected",
            action="store_true",
            help="store the rows that are neither rejected nor conflicting",
        )
        add("--replace", action="store_true", help="overwrite conflicting values; the old ones are kept")
        add("--create-sessions", action="store_true", help="make a session from a log that falls in none")
        add("--dry-run", action="store_true")
        add("--json", action="store_true")

    def handle(self, kind: str, file: Path, dry_run: bool, **options: Any) -> None:
        decision = Decision(
            keep_stored=options["skip_rejected"],
            **{
                name: options[name]
                for name in ("skip_rejected", "replace", "create_sessions", "confirm_matches")
            },
        )
        try:
            unit, answers = _unit(options["unit"]), _answers(kind, options)
            limits.check_size(file.stat().st_size)
            if dry_run:
                report = examine(file.read_bytes, answers, SYSTEM, unit).report
            else:
                report = import_file(kind, file, unit, answers, decision)
        except OSError as error:
            report = Report(refusal=f"{error.filename or file} cannot be opened: {error.strerror}.")
        except Refusal as refusal:
            report = Report(refusal=str(refusal))

        problems, warnings = _problems(report, decision), _warnings(report, decision)
        counts = {name: getattr(report, name) for name in COUNTS}
        obstacles = report.obstacles(decision)
        if options["json"]:
            self.print_json(counts | {"problems": problems, "warnings": warnings})
        elif not (report.refusal or report.questions):
            self.stdout.write(
                ", ".join(f"{count:,} {name}" for name, count in counts.items())
                + "."
                + " Dry run: nothing was stored." * dry_run
            )
            for line in _lines(warnings if obstacles else problems + warnings):
                self.stderr.write(line, style_func=str)
        if obstacles:
            advice = [ADVICE[name] for name in obstacles if name in ADVICE]
            raise Refusal("\n".join([*_lines(problems), " ".join(["Nothing was stored.", *advice])]))


def _unit(name: str | None) -> Unit:
    unit = Unit.objects.filter(name=name).first() if name else Unit.first()
    if unit is None:
        raise Refusal(f"There is no unit “{name}”. The units are: {', '.join(map(str, Unit.objects.all()))}.")
    return unit


def _answers(kind: str, options: dict[str, Any]) -> Answers:
    targets, units = {}, {}
    for given in options["column"]:
        parts = re.fullmatch(r"(.+)=\s*([^\[\s]*)\s*(?:\[(.*)\])?", given)
        if not parts or not (parts[2] in ("", LEAVE_OUT) or headings.is_target(kind, parts[2])):
            raise Refusal(
                f"“{given}” is not HEADING=COLUMN[UNIT] with one of: {', '.join(KINDS[kind].columns)}."
            )
        if parts[2]:
            targets[parts[1].strip()] = parts[2]
        if parts[3] is not None:
            units[parts[1].strip()] = parts[3]
    plain = {name: options[name] for name in ("patient", "date_order", "decimal_mark", "encoding", "sheet")}
    return Answers(kind, targets=targets, units=units, **plain)


def _problems(report: Report, decision: Decision) -> list[Row]:
    found = [remark(report.refusal)] if report.refusal else []
    found += [
        remark(f"{each['text']} Answer with {OPTIONS[each['topic']]}.", each["heading"])
        for each in report.questions
    ]
    if not decision.confirm_matches:
        found += [
            remark(
                f"The file has no patient ID. A name and date of birth in it match patient {match['identifier']}. "
                "Confirm with --patient ID or --confirm-matches."
            )
            for match in report.matches
        ]
    return found + report.problems + ([] if decision.replace else _conflicts(report, "conflicts with"))


def _conflicts(report: Report, verb: str) -> list[Row]:
    return [
        {
            "row": each["row"],
            "column": each["column"],
            "message": f"{each['incoming']} {verb} the stored {each['stored']}.",
        }
        for each in report.conflicts
    ]


def _warnings(report: Report, decision: Decision) -> list[Row]:
    found = [remark(f"From the saved mapping: {text}") for text in report.assumptions] + report.warnings
    if report.sessionless and not (decision.create_sessions and report.sessions_offered):
        offer = f" --create-sessions would make {report.sessions_offered:,} from the log." * bool(
            report.sessions_offered
        )
        found.append(
            remark(
                f"Readings in no recorded session, which models cannot use: {report.sessionless:,}.{offer}"
            )
        )
    return found + (_conflicts(report, "replaces") if decision.replace else [])


def _lines(findings: list[Row]) -> list[str]:
    lines = []
    for each in findings[:PRINTED]:
        place = ", ".join(filter(None, [f"Row {each['row']}", each["column"]]))
        lines.append(f"{place}: {each['message']}" if each["row"] else each["message"])
    return lines + ["There are more; --json lists them."] * (len(findings) > PRINTED)
