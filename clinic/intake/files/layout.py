"""Which kind of file a sheet is, and what each of its columns holds."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace

from clinic.intake.files import headings
from clinic.intake.files.answers import LEAVE_OUT, Answers, Question
from clinic.intake.files.grids import grids
from clinic.intake.files.sheets import Sheet, find_table
from clinic.refusal import Refusal
from predictors.schema.kinds import KINDS
from predictors.schema.variables import VARIABLES, Variable

# The target of a column that gives the unit of the one before it.
UNIT_OF_PREVIOUS = "unit-of-previous"
# The download of rejected rows adds these. Mended, it is a file of the same source as before.
REJECTION_HEADINGS = ("Source row", "Why rejected")


@dataclass(frozen=True)
class Column:
    heading: str
    place: int
    target: str
    variable: Variable
    # As the heading spells it.
    written_unit: str = ""
    # The heading of a column that gives each row's unit.
    units_in: str = ""


@dataclass(frozen=True)
class Layout:
    kind: str
    # For every heading: its target, or `LEAVE_OUT`, or nothing where that is still to be asked.
    targets: dict[str, str]
    columns: list[Column]
    questions: list[Question]
    # Whether each variable that the kind needs has its column, and none has too many.
    is_complete: bool

    def holding(self, target: str) -> list[Column]:
        return [column for column in self.columns if column.target == target]

    def heading_of(self, target: str) -> str:
        return next((column.heading for column in self.holding(target)), target)


def choose_sheet(data: bytes, answers: Answers) -> tuple[Sheet, list[str]]:
    """The sheet to read, and the names of all those in a workbook that could be meant."""
    found = [sheet for grid in grids(data, answers.encoding) if (sheet := find_table(grid))]
    if not found:
        raise Refusal("No row of column headings was found. The file needs one, above at least two columns.")
    likely = [
        sheet for sheet in found if sheet.name == answers.sheet or _best_fit(sheet, answers.kind)[0]
    ] or found
    chosen = next((sheet for sheet in likely if sheet.name == answers.sheet), likely[0])
    if others := [f"“{sheet.name}”" for sheet in found if sheet is not chosen]:
        chosen.notes.append(f"Sheets left out: {', '.join(others)}.")
    return chosen, [sheet.name for sheet in likely if sheet.name]


def _best_fit(sheet: Sheet, kind: str) -> tuple[bool, float]:
    return max(_fit(sheet, each) for each in ([kind] if kind else KINDS))


def _fit(sheet: Sheet, kind: str) -> tuple[bool, float]:
    """Whether the sheet has what the kind needs, and how many of its headings the kind explains."""
    matches = [found for heading in sheet.headings if (found := headings.recognise(kind, heading)[0])]
    held = {target for found in matches for target in found}
    borrowed = {*headings.IDENTITY, *headings.SESSION_VALUES} - set(KINDS[kind].columns)
    score = sum(0.9 if borrowed.issuperset(found) else 1 for found in matches)
    has_values = bool(held - borrowed - {"patient_id", KINDS[kind].dated_by})
    # Any file may describe its patients as well, so a list of patients is the last resort.
    return has_values and not _missing(kind, held), score + (kind != "patients") * has_values


def _missing(kind: str, held: set[str]) -> list[str]:
    excused = {"patient_id"} if kind != "patients" else set()
    if held & set(headings.lab_targets()) and not held & {"test", "value"}:
        excused |= {"test", "value"}
    return [code for code in KINDS[kind].required if code not in held | excused]


def recognise_kind(sheet: Sheet) -> tuple[str, bool]:
    """The likeliest kind, and whether the headings leave no doubt."""
    ranked = sorted(KINDS, key=lambda kind: _fit(sheet, kind), reverse=True)
    best, second = (_fit(sheet, kind) for kind in ranked[:2])
    return ranked[0], best[0] and best > second


def map_columns(sheet: Sheet, kind: str, chosen: dict[str, str]) -> Layout:
    """`chosen` gives targets by heading, and outranks what the headings say."""
    recognised = {heading: headings.recognise(kind, heading) for heading in sheet.headings}
    candidates = {heading: found for heading, (found, _) in recognised.items()}
    # Beside Euvolem's own “patient_id”, an “id” is something else.
    own = {
        heading for heading, found in candidates.items() if found == [heading] and not heading.endswith("_at")
    }
    for heading in candidates.keys() - own:
        candidates[heading] = [each for each in candidates[heading] if each not in own]
    for heading, choice in chosen.items():
        if heading in candidates and (
            choice in (LEAVE_OUT, UNIT_OF_PREVIOUS) or headings.is_target(kind, choice)
        ):
            candidates[heading] = [choice]
    taken = {found[0] for found in candidates.values() if len(found) == 1}

    targets: dict[str, str] = {}
    columns: list[Column] = []
    questions = []
    for heading, found in candidates.items():
        found = [each for each in found if each not in taken] if len(found) > 1 else found
        follows_a_quantity = (
            bool(columns) and columns[-1].heading == next(reversed(targets)) and _takes_units(columns[-1])
        )
        if follows_a_quantity and heading not in chosen and _gives_units(sheet, heading):
            found = [UNIT_OF_PREVIOUS]
        targets[heading] = target = found[0] if len(found) == 1 else LEAVE_OUT
        if len(found) > 1 and sheet.column(heading).count():
            labels = " or ".join(headings.variable_of(kind, each).label.lower() for each in found)
            questions.append(Question("targets", f"Does “{heading}” hold {labels}?", heading))
            targets[heading] = ""
        elif target == UNIT_OF_PREVIOUS and follows_a_quantity:
            columns[-1] = replace(columns[-1], units_in=heading)
        elif headings.is_target(kind, target):
            variable, unit = headings.variable_of(kind, target), recognised[heading][1]
            columns.append(Column(heading, int(sheet.headings[heading]), target, variable, unit))
    faults = _faults(kind, columns)
    return Layout(kind, targets, columns, questions + faults, is_complete=not faults)


def _gives_units(sheet: Sheet, heading: str) -> bool:
    if not re.search(r"(?i)(\b|_)(units?|uom)( #\d+)?$", heading):
        return False
    return any(map(headings.is_unit, sheet.column(heading).drop_nulls().head(20)))


def _takes_units(column: Column) -> bool:
    return column.variable.type == "number" and bool(column.variable.unit)


def _faults(kind: str, columns: list[Column]) -> list[Question]:
    holders = defaultdict(list)
    for column in columns:
        holders[column.target].append(column)
        if column.target in headings.PRESSURE_PAIRS:
            holders[column.target.replace("bp", "sbp")].append(column)
            holders[column.target.replace("bp", "dbp")].append(column)
    found = [
        Question("targets", f"No column is recognised as {VARIABLES[code].label} ({code}). Which holds it?")
        for code in _missing(kind, set(holders))
    ]
    for same in holders.values():
        # A date column and a time column make one time.
        if len(same) > (2 if same[0].variable.type == "time" else 1):
            listed = " and ".join(f"“{column.heading}”" for column in same)
            found.append(
                Question(
                    "targets",
                    f"{listed} are read as the same thing. Change one, or leave it out.",
                    same[-1].heading,
                )
            )
    if "value" in holders and (
        wide := [column for column in columns if column.target in headings.lab_targets()]
    ):
        text = f"The file has a Value column, so “{wide[0].heading}” cannot be a test too. Which should be left out?"
        found.append(Question("targets", text, wide[0].heading))
    return list(dict.fromkeys(found))
