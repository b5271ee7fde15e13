"""Reads the columns of a sheet that hold text, or one of a few choices."""

import re
from collections.abc import Iterable
from functools import cache

import polars as pl

from clinic.intake.files import headings
from clinic.intake.files.answers import LEAVE_OUT, OTHER_WORDS
from clinic.intake.files.doubts import MAX_OFFERED, Doubts, by_row
from clinic.intake.files.layout import Column
from clinic.intake.files.numbers import BLANK
from clinic.intake.files.sheets import Sheet
from clinic.refusal import Refusal
from predictors.schema.variables import CHOICE_ALIASES, VARIABLES, Variable

# Beside these, M may be a woman: hombre or varón and mujer, homem and mulher. In Dutch it is vrouw and man.
RIVALS_OF_M = {"h", "v", "hombre", "varon", "homem"}
# The meanings that take a row out, in a column of `headings.ROW_TESTS`.
UNWANTED = ["unwanted", LEAVE_OUT]


def unescaped(cells: pl.Series) -> pl.Series:
    """An export puts an apostrophe before text that a spreadsheet would run as a formula."""
    return cells.str.replace(r"^'([=+\-@\t\r'])", "$1")


def variable(code: str) -> Variable:
    return headings.ROW_TESTS.get(code) or VARIABLES[code]


def choices(code: str) -> dict[str, str]:
    """What a word in the variable's column may mean, with labels."""
    if code == "test":
        return {target: test.label for target, test in headings.lab_targets().items()}
    return dict(variable(code).choices or {"yes": "Yes", "no": "No"})


def check_meanings(words: dict[str, dict[str, str]]) -> None:
    """Refuse answers that give a word a meaning which its column cannot have."""
    for code, meanings in words.items():
        if code not in {*headings.ROW_TESTS, *VARIABLES} or variable(code).type not in ("choice", "flag"):
            raise Refusal(f"“{code}” is not a column that holds words to choose from.")
        if unknown := set(meanings.values()) - {LEAVE_OUT, *choices(code)}:
            offered = ", ".join(choice for choice in choices(code) if ":" not in choice)
            raise Refusal(f"“{min(unknown)}” is not one of: {offered}.")


def test_named(written: str, doubts: Doubts) -> str:
    """The test that a name stands for, by itself or by someone's answer, without its timing."""
    explained = doubts.answers.over(doubts.recalled).words.get("test", {})
    return (_meaning("test", written) or explained.get(written, "")).partition(":")[0]


@cache
def _spellings(code: str) -> dict[str, str]:
    aliases = headings.ROW_TEST_WORDS.get(code, CHOICE_ALIASES)
    return {
        headings.folded(word): choice
        for choice, label in choices(code).items()
        for word in (choice, label, *aliases.get(choice, "").split(", "))
        if word
    }


def _meaning(code: str, word: str) -> str | None:
    if code != "test":
        return _spellings(code).get(headings.folded(word))

    name, unit = headings.split_unit(word)
    found = headings.recognise("labs", word)[0]
    if not found and headings.is_unit(unit):
        found = headings.recognise("labs", name)[0]
    return next((target for target in found if target in headings.lab_targets()), None)


def _settled(code: str, distinct: pl.Series, explained: Iterable[str]) -> dict[str, str | None]:
    """What each word means without an answer. `explained` are the words that have one."""
    found = {word: _meaning(code, word) for word in distinct}
    if code != "sex":
        return found

    written = {word: headings.folded(word) for word in found}
    has_f = "f" in written.values()
    if has_f and "m" not in written.values():
        # Homme and femme.
        found |= {word: "M" for word in found if written[word] == "h"}
    if RIVALS_OF_M.intersection(written.values()) or (not has_f and "m" in map(headings.folded, explained)):
        found |= {word: None for word in found if written[word] == "m"}
    return found


def chosen(sheet: Sheet, column: Column, doubts: Doubts) -> pl.Series:
    """Each cell's choice, or `LEAVE_OUT` where someone has said that its word means none of them."""
    code, heading = column.target, column.heading
    answered, recalled = doubts.answers.words.get(code, {}), doubts.recalled.words.get(code, {})
    labels = choices(code) | {LEAVE_OUT: "left out"}

    meanings, strange = {}, []
    for word, meaning in _settled(code, sheet.distinct(heading), [*answered, *recalled]).items():
        if meaning is None and re.match(BLANK, word):
            continue
        if meaning is None:
            strange.append(word)
            meaning = answered.get(word, recalled.get(word)) or answered.get(OTHER_WORDS)
            if word not in answered and meaning in labels and meaning != LEAVE_OUT:
                doubts.assume(f"In “{heading}”, “{word}” means {labels[meaning]}.")
        meanings[word] = meaning if meaning in labels else None

    if strange:
        offered = sorted(strange, key=lambda word: (meanings[word] is not None, not _resembles(code, word)))
        doubts.strange_words[code] = [*doubts.strange_words.get(code, []), *offered][:MAX_OFFERED]

    table = pl.DataFrame(
        [(word, meaning, None if meaning else _fault(code, word)) for word, meaning in meanings.items()],
        dict.fromkeys(("text", "choice", "fault"), pl.String),
        orient="row",
    )
    cells = by_row(sheet.cells["row"], sheet.categories(heading), table)
    doubts.reject(cells, pl.col("fault").is_not_null(), heading, pl.col("fault"))
    return cells["choice"].alias(code)


def _resembles(code: str, word: str) -> bool:
    """Whether a word begins as a choice does. Among a laboratory's hundreds of tests, those come first."""
    parts = [part for part in re.findall(r"[^\W_]+", word.lower()) if len(part) > 2]
    return any(choice.startswith(part[:3]) for choice in choices(code) for part in parts)


def _fault(code: str, word: str) -> str:
    if code == "test":
        return "is not a test that Euvolem keeps."
    if code in headings.ROW_TESTS:
        return "is not known here. Should such rows be read, or left out?"
    if _meaning(code, word):
        return "could be male or female here. Write F and M, or say what it means."
    return f"is not one of: {', '.join(choices(code))}."
