"""Reads the columns of a sheet that hold text, or one of a few choices."""

import re
from collections.abc import Iterable
from functools import cache

import polars as pl

from clinic.intake.files import headings
from clinic.intake.files.answers import LEAVE_OUT
from clinic.intake.files.doubts import Doubts, by_row
from clinic.intake.files.layout import Column
from clinic.intake.files.numbers import BLANK
from clinic.intake.files.sheets import Sheet
from predictors.schema.variables import CHOICE_ALIASES, VARIABLES

# More than this, and the column is not the one it was taken for.
MAX_STRANGE_WORDS = 150
# Beside these, M may be a woman: hombre or varón and mujer, homem and mulher. In Dutch it is vrouw and man.
RIVALS_OF_M = {"h", "v", "hombre", "varon", "homem"}


def unescaped(cells: pl.Series) -> pl.Series:
    """An export puts an apostrophe before text that a spreadsheet would run as a formula."""
    return cells.str.replace(r"^'([=+\-@\t\r'])", "$1")


def choices(code: str) -> dict[str, str]:
    """What a word in the variable's column may mean, with labels."""
    if code == "test":
        return {target: test.label for target, test in headings.lab_targets().items()}
    return dict(VARIABLES[code].choices or {"yes": "Yes", "no": "No"})


@cache
def _spellings(code: str) -> dict[str, str]:
    return {
        headings.folded(word): choice
        for choice, label in choices(code).items()
        for word in (choice, label, *CHOICE_ALIASES.get(choice, "").split(", "))
        if word
    }


def _meaning(code: str, word: str) -> str | None:
    if code != "test":
        return _spellings(code).get(headings.folded(word))
    name, unit = headings.split_unit(word)
    found = headings.recognise("labs", word)[0] or (
        headings.recognise("labs", name)[0] if headings.is_unit(unit) else []
    )
    return next((target for target in found if target in headings.lab_targets()), None)


def _settled(code: str, cells: pl.Series, explained: Iterable[str]) -> dict[str, str | None]:
    """What each word means without an answer. `explained` are the words that have one."""
    found = {word: _meaning(code, word) for word in cells.unique().drop_nulls().sort()}
    if code != "sex":
        return found
    written = {word: headings.folded(word) for word in found}
    if "f" in written.values() and "m" not in written.values():
        # Homme and femme.
        found |= {word: "M" for word in found if written[word] == "h"}
    if RIVALS_OF_M.intersection(written.values()) or (
        "f" not in written.values() and "m" in map(headings.folded, explained)
    ):
        found |= {word: None for word in found if written[word] == "m"}
    return found


def chosen(sheet: Sheet, column: Column, doubts: Doubts) -> pl.Series:
    """Each cell's choice, or `LEAVE_OUT` where someone has said that its word means none of them."""
    code, cells = column.target, sheet.column(column.heading)
    answered, recalled = doubts.answers.words.get(code, {}), doubts.recalled.words.get(code, {})
    labels = choices(code) | {LEAVE_OUT: "left out"}
    meanings, strange = {}, []
    for word, meaning in _settled(code, cells, [*answered, *recalled]).items():
        if meaning is None and re.match(BLANK, word):
            continue
        if meaning is None:
            strange.append(word)
            meaning = answered.get(word, recalled.get(word))
            if word not in answered and meaning in labels and meaning != LEAVE_OUT:
                doubts.assume(f"In “{column.heading}”, “{word}” means {labels[meaning]}.")
        meanings[word] = meaning if meaning in labels else None
    if 0 < len(strange) <= MAX_STRANGE_WORDS:
        doubts.strange_words[code] = strange
    schema = {"text": pl.String, "choice": pl.String}
    read = by_row(sheet.cells["row"], cells, pl.DataFrame(list(meanings.items()), schema, orient="row"))
    unknown = pl.col("text").is_in([word for word, meaning in meanings.items() if meaning is None])
    message = (
        "is not a test that Euvolem keeps."
        if code == "test"
        else f"is not one of: {', '.join(choices(code))}."
    )
    doubtful = pl.col("text").is_in([word for word in strange if _meaning(code, word)])
    doubts.reject(read, unknown & ~doubtful, column.heading, message)
    message = "could be male or female here. Write F and M, or upload it and choose “Change how it is read”."
    doubts.reject(read, unknown & doubtful, column.heading, message)
    return read["choice"].alias(code)
