"""Which kind of file a sheet is, and what each of its columns holds."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace

import polars as pl

from clinic.intake.files import headings, hints, limits, zones
from clinic.intake.files.answers import LEAVE_OUT, Answers, Question
from clinic.intake.files.grids import Grid, grids
from clinic.intake.files.numbers import COMPARATORS
from clinic.intake.files.sheets import OPENING_ROWS, Sheet, find_table
from clinic.refusal import Refusal
from predictors.schema.kinds import FILE_KINDS
from predictors.schema.variables import PRESSURE_PAIRS, VARIABLES, Variable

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
    # What the heading notes beside its name: a unit, a date's pattern or a time zone.
    note: str = ""
    # The headings of the columns that give each row's unit, and its AM or PM.
    units_in: str = ""
    half_day_in: str = ""


@dataclass(frozen=True)
class Layout:
    kind: str
    # For every heading: its target, or `LEAVE_OUT`, or nothing where that is still to be asked.
    targets: dict[str, str]
    columns: list[Column]
    questions: list[Question]
    # Whether each variable that the kind needs has its column, and none has too many.
    is_complete: bool
    is_unpivoted: bool

    def holding(self, target: str) -> list[Column]:
        return [column for column in self.columns if column.target == target]

    def heading_of(self, target: str) -> str:
        return next((column.heading for column in self.holding(target)), target)

    @property
    def is_wide(self) -> bool:
        """Whether it has a column for each lab test."""
        return self.kind == "labs" and not self.holding("value")

    @property
    def record_number(self) -> pl.Expr:
        """The number by which the writer knows a record. A wide sheet has several in a `row`, each in its `place`."""
        return pl.col("row") * limits.COLUMNS + pl.col("place") if self.is_wide else pl.col("row")

    def source_row(self, record_number: pl.Expr) -> pl.Expr:
        """The number that a spreadsheet shows for a record's row."""
        return record_number // limits.COLUMNS if self.is_wide or self.is_unpivoted else record_number


def choose_sheet(data: bytes, answers: Answers) -> tuple[Sheet, list[str]]:
    """The sheet to read, and the names of all those in a workbook that could be meant."""
    return choose_among(grids(data, answers.encoding), answers)


def choose_among(candidates: list[Grid], answers: Answers) -> tuple[Sheet, list[str]]:
    found = [sheet for grid in candidates if (sheet := find_table(grid, answers.heading_row))]
    if not found and answers.heading_row:
        raise Refusal(
            f"Row {answers.heading_row} holds no column headings. They must be in the first {OPENING_ROWS} rows."
        )
    if not found:
        raise Refusal("No row of column headings was found. The file needs one, above at least two columns.")

    named = [sheet for sheet in found if sheet.grid.name == answers.sheet]
    likely = [sheet for sheet in found if sheet.grid.name == answers.sheet or _could_be(sheet, answers.kind)]
    chosen = (named or likely or found)[0]
    if others := [f"“{sheet.grid.name}”" for sheet in found if sheet is not chosen]:
        chosen.notes.append(f"Sheets left out: {', '.join(others)}.")
    return chosen, [sheet.grid.name for sheet in likely or found if sheet.grid.name]


def _could_be(sheet: Sheet, kind: str) -> bool:
    return any(_fit(sheet, each)[0] for each in ([kind] if kind else FILE_KINDS))


def _fit(sheet: Sheet, kind: str) -> tuple[bool, float]:
    """Whether the sheet has what the kind needs, and how many of its headings the kind explains."""
    recognised = (headings.recognise(kind, heading)[0] for heading in sheet.headings)
    matches = [found for found in recognised if found and found[0] not in headings.ROW_TESTS]
    held = {target for found in matches for target in found}

    borrowed = {*headings.IDENTITY, *headings.SESSION_VALUES} - set(FILE_KINDS[kind].columns)
    score = sum(0.9 if borrowed.issuperset(found) else 1 for found in matches)
    has_values = bool(held - borrowed - {"patient_id", FILE_KINDS[kind].dated_by})
    # Any file may describe its patients as well, so a list of patients is the last resort.
    return has_values and not _missing(kind, held), score + (kind != "patients") * has_values


def _missing(kind: str, held: set[str]) -> list[str]:
    excused = {"patient_id"} if kind != "patients" else set()
    if held & set(headings.lab_targets()) and not held & {"test", "value"}:
        excused |= {"test", "value"}
    return [code for code in FILE_KINDS[kind].required if code not in held | excused]


def recognise_kind(sheet: Sheet) -> tuple[str, bool]:
    """The likeliest kind, and whether the headings leave no doubt."""
    ranked = sorted(FILE_KINDS, key=lambda kind: _fit(sheet, kind), reverse=True)
    best, second = (_fit(sheet, kind) for kind in ranked[:2])
    return ranked[0], best[0] and best > second


def lay_out(sheet: Sheet, kind: str, chosen: dict[str, str], filtered: Collection[str] = ()) -> Layout:
    """Say what each column holds. `chosen` gives targets by heading, and outranks what the headings say.

    Someone has picked rows by the columns that are `filtered`, and so has seen what those hold.
    """
    targets: dict[str, str] = {}
    columns: list[Column] = []
    questions = []
    previous: Column | None = None

    for heading, found in _candidates(sheet, kind, chosen).items():
        note = headings.recognise(kind, heading)[1]
        is_doubtful = len(found) > 1
        if heading not in chosen:
            if companion := _companion(sheet, kind, heading, found, previous):
                found = [companion]
            elif len(found) == 1:
                is_doubtful = not headings.is_understood(kind, found[0], note)

        target = found[0] if found and not is_doubtful else LEAVE_OUT
        if is_doubtful and sheet.categories(heading).count():
            labels = " or ".join(headings.variable_of(kind, each).label.lower() for each in found)
            questions.append(_question(f"Does “{heading}” hold {labels}?", heading))
            target = ""
        targets[heading] = target

        if target == UNIT_OF_PREVIOUS and previous:
            columns[-1] = replace(previous, units_in=heading)
        elif target == "half_day":
            times = [index for index, column in enumerate(columns) if column.variable.type == "time"]
            if times:
                columns[times[-1]] = replace(columns[times[-1]], half_day_in=heading)
            else:
                questions.append(_question(f"“{heading}” must follow its time. Leave it out?", heading))
        elif headings.is_target(kind, target):
            variable = headings.variable_of(kind, target)
            columns.append(Column(heading, int(sheet.headings[heading]), target, variable, note))
        previous = columns[-1] if columns and columns[-1].heading == heading else None

    for heading, target in targets.items():
        is_unseen = target == LEAVE_OUT and heading not in chosen and heading not in filtered
        if is_unseen and (question := _about_its_values(sheet, kind, heading, set(targets.values()))):
            questions.append(question)
            targets[heading] = ""

    faults = _faults(kind, columns)
    return Layout(kind, targets, columns, questions + faults, not faults, sheet.is_unpivoted)


def _candidates(sheet: Sheet, kind: str, chosen: dict[str, str]) -> dict[str, list[str]]:
    """By heading, the targets that it may name and no other column has a better claim to."""
    candidates = {heading: headings.recognise(kind, heading)[0] for heading in sheet.headings}

    # Beside Euvolem's own “patient_id”, an “id” is something else.
    own = {
        heading for heading, found in candidates.items() if found == [heading] and not heading.endswith("_at")
    }
    for heading in candidates.keys() - own:
        candidates[heading] = [each for each in candidates[heading] if each not in own]

    for heading, choice in chosen.items():
        is_offered = choice in (LEAVE_OUT, UNIT_OF_PREVIOUS) or headings.is_target(kind, choice)
        if heading in candidates and is_offered:
            candidates[heading] = [choice]

    taken = {found[0] for found in candidates.values() if len(found) == 1}
    return {
        heading: [each for each in found if each not in taken] if len(found) > 1 else found
        for heading, found in candidates.items()
    }


def _companion(sheet: Sheet, kind: str, heading: str, found: list[str], previous: Column | None) -> str:
    """What the column adds to another's value, if its own values show that it does."""
    name = re.sub(r" #\d+$", "", heading).lower()
    takes_units = previous and previous.variable.type == "number" and previous.variable.unit
    if takes_units and re.search(r"(\b|_)(units?|uom)$", name):
        return UNIT_OF_PREVIOUS if any(map(headings.is_unit, sheet.distinct(heading).head(50))) else ""
    if found:
        return ""

    commonest = sheet.categories(heading).drop_nulls().value_counts(sort=True, name="times seen")
    values = [text.lower() for text in commonest.to_series().cast(pl.String).head(6)]

    def mostly(pattern: str) -> bool:
        return 2 * sum(bool(re.fullmatch(pattern, text)) for text in values) > len(values)

    follows_a_time = previous and previous.variable.type == "time"
    is_shift = re.search(hints.SHIFT, name)
    is_named_half_day = re.search(r"am\W?_?pm|meridi", name)
    names_a_zone = any(
        zones.offset_of(text) is not None or zones.named_in(text.upper()) or "/" in text for text in values
    )

    if kind == "labs" and (mostly("|".join(COMPARATORS)) or {"<", ">", "≤", "≥"}.intersection(values)):
        companion = "comparator"
    elif (is_named_half_day or follows_a_time) and not is_shift and mostly(hints.HALF_DAY):
        companion = "half_day"
    elif re.fullmatch(r"(time|utc|gmt|tz)?[\W_]?(zone|offset|tz)|zeitzone", name) and names_a_zone:
        companion = "zone"
    else:
        return ""
    return companion if headings.is_target(kind, companion) else ""


def _about_its_values(sheet: Sheet, kind: str, heading: str, held: set[str]) -> Question | None:
    """Ask about a column that would be left out, if it seems to change what its rows mean."""
    hint = hints.hinted(sheet, kind, heading)
    if hint is None or (hint[0] in held and hint[0] not in headings.ROW_TESTS):
        return None

    target, value = hint
    label = headings.variable_of(kind, target).label
    text = (
        f"“{heading}” holds “{value[:60]}”. Should the column be read as {label} ({target})? "
        "If it is left out, those rows are imported like any other."
    )
    return _question(text, heading)


def _question(text: str, heading: str = "") -> Question:
    return Question(topic="targets", text=text, heading=heading)


def _faults(kind: str, columns: list[Column]) -> list[Question]:
    holders = defaultdict(list)
    for column in columns:
        holders[column.target].append(column)
        if column.target in PRESSURE_PAIRS:
            holders[column.target.replace("bp", "sbp")].append(column)
            holders[column.target.replace("bp", "dbp")].append(column)

    found = [
        _question(f"No column is recognised as {VARIABLES[code].label} ({code}). Which holds it?")
        for code in _missing(kind, set(holders))
    ]

    for target, same in holders.items():
        # A date column and a time column make one time.
        allowed = 2 if same[0].variable.type == "time" else 1
        if len(same) > allowed and target not in headings.ROW_TESTS:
            listed = " and ".join(f"“{column.heading}”" for column in same)
            twice = _question(
                f"{listed} are read as the same thing. Change one, or leave it out.", same[-1].heading
            )
            found += [twice] if twice not in found else []

    # Not among lab results, where many write g/dL as “Hb%”.
    for column in columns if kind != "labs" else ():
        variable = column.variable
        if column.note == "%" and variable.type == "number" and headings.find_unit(variable, "%") is None:
            text = f"“{column.heading}” is a percentage, and {variable.label} is in {variable.unit}. Leave it out."
            found.append(_question(text, column.heading))

    tests = [column for column in columns if column.target in headings.lab_targets()]
    if "value" in holders and tests:
        text = f"The file has a Value column, so “{tests[0].heading}” cannot be a test too. Which should be left out?"
        found.append(_question(text, tests[0].heading))
    return found
