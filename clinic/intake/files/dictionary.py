"""Writes docs/data-dictionary.md from the variable list."""

from collections.abc import Iterable
from pathlib import Path

from predictors.schema.kinds import FILE_KINDS, Kind
from predictors.schema.variables import REPORTED_TESTS, ZERO_POINTS, Variable

INTRODUCTION = """# Data dictionary

Every column that Euvolem stores. `python -m clinic.intake.files.dictionary` writes this page from
`predictors/schema/variables.py`, so change that file and not this one. [Files](files.md) says how a file is read.

Bold columns are required. A value outside its possible range is rejected. A heading may be the column's name, its
meaning or one of its other headings, in any letter case. A `pre_` or `post_` column also takes any heading of the
plain variable with *pre*, *before* or *start* (*post*, *after* or *end*) on either side, as in `Weight before`.
"""
TESTS = """## Lab tests

These are the values of `test`, and the headings of a sheet with a column for each test. A factor turns the stored
unit into the other. `urea` is stored as `bun`: in mg/dL the two differ by a factor of 2.14.
"""
TYPES = {"text": "text", "date": "date", "time": "date and time", "flag": "yes, no"}


def markdown() -> str:
    tests = (_row(f"`{name}`", test) for name, test in REPORTED_TESTS.items())
    return "\n".join([INTRODUCTION, *map(_section, FILE_KINDS.values()), TESTS, _table("Test", tests)])


def _section(kind: Kind) -> str:
    rows = (
        _row(f"**`{each.code}`**" if each.code in kind.required else f"`{each.code}`", each)
        for each in kind.variables
    )
    key = ", ".join(f"`{code}`" for code in kind.key)
    return f"## {kind.label}: `{kind.name}`\n\nRows that agree on {key} are one record.\n\n{_table('Column', rows)}"


def _table(first: str, rows: Iterable[list[str]]) -> str:
    head = [first, "Meaning", "Stored as", "Possible", "Other units", "Other headings"]
    return "".join(f"| {' | '.join(row)} |\n" for row in [head, ["---"] * len(head), *rows])


def _row(name: str, variable: Variable) -> list[str]:
    choices = "[a lab test](#lab-tests)" if variable.code == "test" else ", ".join(variable.choices)
    return [
        name,
        variable.label,
        variable.unit or choices or TYPES.get(variable.type, "number"),
        " to ".join(f"{limit:,g}".replace("-", "−") for limit in variable.possible or ()),
        ", ".join(
            f"{unit} (×{factor:.4g}{f' + {ZERO_POINTS[unit]}' if unit in ZERO_POINTS else ''})"
            for unit, factor in variable.conversions.items()
        ),
        "" if variable.code.startswith(("pre_", "post_")) else variable.aliases,
    ]


if __name__ == "__main__":
    Path("docs/data-dictionary.md").write_text(markdown(), encoding="utf-8")
