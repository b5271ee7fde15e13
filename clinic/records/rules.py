"""What a record must be, written once for files, forms, the API and the feed.

A message never repeats a name or an identifier, so it is safe to keep with a job.
"""

from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from typing import NamedTuple

import polars as pl
from django.utils import timezone

from clinic.models import Unit
from clinic.records.columns import CUFF, IMPRECISE_DATES, earliest, spectrum
from predictors import clock
from predictors.schema.kinds import KINDS
from predictors.schema.variables import LAB_TESTS, VARIABLES, Variable

# Device clocks drift. A wrong time zone is an hour out, and is still caught.
CLOCK_ERROR = timedelta(minutes=30)
LONGEST_SESSION = timedelta(hours=24)
EARLIEST_DATE = date(1890, 1, 1)
QUALIFIERS = ["<", ">", "<=", ">="]
LAB_TEXT_LENGTHS = {"original_text": 200, "original_unit": 40}
CUFF_PREFIXES = ("", "pre_", "post_")
# More than this between the two weighings of a session is usually a slip of the finger.
WEIGHT_CHANGE_SHARE = 0.15

FINDINGS = pl.Schema({"row": pl.Int64, "column": pl.String, "message": pl.String})


class Rule(NamedTuple):
    column: str
    broken: pl.Expr
    message: str | pl.Expr


def findings(rows: pl.DataFrame, rules: Iterable[Rule]) -> pl.DataFrame:
    """A row, a column and a message for each time that a rule is broken."""
    rules = list(rules)
    found = [FINDINGS.to_frame()]
    if rules and rows.height:
        anywhere = rows.select(rule.broken.any().alias(str(n)) for n, rule in enumerate(rules)).row(0)
        found += [
            rows.lazy()
            .filter(broken)
            .select("row", column=pl.lit(column), message=pl.lit(text) if isinstance(text, str) else text)
            .collect()
            for (column, broken, text), happens in zip(rules, anywhere, strict=True)
            if happens
        ]
    return pl.concat(found)


def without_failed_cuffs(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A cuff that could not read reports 0/0. Returns the rows without those values, and warnings."""
    rules, emptied = [], []
    for prefix in CUFF_PREFIXES:
        if f"{prefix}sbp" in rows:
            failed = pl.col(f"{prefix}sbp").eq_missing(0) & (pl.col(f"{prefix}dbp").fill_null(0) == 0)
            rules.append(
                Rule(f"{prefix}sbp", failed, "A pressure of 0/0 is a failed reading, and is left out.")
            )
            cuff = pl.col(prefix + name for name in CUFF if prefix + name in rows)
            emptied.append(pl.when(~failed | (cuff != 0)).then(cuff).name.keep())
    warnings = findings(rows, rules)
    return rows.with_columns(emptied) if warnings.height else rows, warnings


def on_cells(kind: str, names: Iterable[str], unit: Unit) -> Iterator[Rule]:
    """Rules that need only the value itself."""
    for variable in KINDS[kind].variables:
        if kind == "labs" and variable.code in ("value", "unit"):
            continue
        if variable.code in KINDS[kind].required:
            yield Rule(variable.code, pl.col(variable.code).is_null(), f"{variable.label} is required.")
        yield from _possible(variable, unit)
    for name in spectrum(names):
        yield Rule(name, ~pl.col(name).is_finite(), "The spectrum must hold numbers.")
    if kind == "labs":
        yield from _lab_result()


def _possible(variable: Variable, unit: Unit) -> Iterator[Rule]:
    code, label, value = variable.code, variable.label, pl.col(variable.code)
    match variable.type:
        case "number" if variable.possible:
            yield Rule(code, ~value.is_between(*variable.possible), _range(variable))
        case "choice":
            choices = list(variable.choices)
            yield Rule(code, ~value.is_in(choices), f"{label} must be one of: {', '.join(choices)}.")
        case "text":
            yield from _text(code, code, label, variable.max_length)
        case "date" | "time":
            if variable.type == "time":
                future, day = value > timezone.now() + CLOCK_ERROR, value.dt.date()
            else:
                day = earliest(code) if code in IMPRECISE_DATES else value
                future = day > unit.today()
            yield Rule(code, future, f"This {variable.type} is in the future.")
            yield Rule(code, day < EARLIEST_DATE, f"This {variable.type} is before {EARLIEST_DATE.year}.")


def _range(variable: Variable) -> str:
    low, high = (f"{limit:,g}".replace("-", "−") for limit in variable.possible or ())
    return f"{variable.label} must be between {low} and {high} {variable.unit}".strip() + "."


def _text(column: str, name: str, label: str, longest: int) -> Iterator[Rule]:
    yield Rule(column, pl.col(name).str.len_chars() > longest, f"{label} is over {longest} characters long.")
    # PostgreSQL cannot store it.
    yield Rule(column, pl.col(name).str.contains("\0", literal=True), f"{label} holds a null character.")


def _lab_result() -> Iterator[Rule]:
    value = pl.col("value")
    yield Rule("value", value.is_null() & pl.col("original_text").is_null(), "Value is required.")
    yield Rule("value", ~pl.col("qualifier").is_in(QUALIFIERS), "A limit must begin with < or >.")
    for name, longest in LAB_TEXT_LENGTHS.items():
        yield from _text("value", name, "The result", longest)
    for code, test in LAB_TESTS.items():
        if test.possible:
            yield Rule("value", (pl.col("test") == code) & ~value.is_between(*test.possible), _range(test))


def on_records(kind: str, unit: Unit) -> Iterator[Rule]:
    """Rules between the values of a whole record, and between it and its patient."""
    for prefix in CUFF_PREFIXES:
        if (dbp := f"{prefix}dbp") in KINDS[kind].columns:
            yield Rule(dbp, pl.col(dbp) >= pl.col(f"{prefix}sbp"), "Diastolic must be below systolic.")
    if kind == "sessions":
        length = pl.col("ended_at") - pl.col("started_at")
        yield Rule("ended_at", length <= timedelta(0), "A session must end after it starts.")
        yield Rule("ended_at", length > LONGEST_SESSION, "A session cannot last more than 24 hours.")
    if dated_by := KINDS[kind].dated_by:
        yield Rule(dated_by, _day(dated_by, unit) < earliest("born"), "This is before the patient was born.")
    else:
        for name in IMPRECISE_DATES[1:]:
            # A year alone may be the year of birth, though its middle is earlier.
            born = pl.min_horizontal(earliest("birth_date"), earliest("birth_date", name))
            yield Rule(name, pl.col(name) < born, "This is before the date of birth.")


def cautions(kind: str, unit: Unit) -> Iterator[Rule]:
    """What is unlikely, but may be true. The record is stored, with a warning."""
    if dated_by := KINDS[kind].dated_by:
        yield Rule(dated_by, _day(dated_by, unit) > pl.col("died"), "This is after the patient's death.")
    if kind == "sessions":
        early = _day("started_at", unit) < earliest("first_dialysed")
        yield Rule("started_at", early, "This session is before the patient's first dialysis.")
        change = (pl.col("post_weight_kg") / pl.col("pre_weight_kg") - 1).abs()
        message = f"The weights before and after differ by more than {WEIGHT_CHANGE_SHARE:.0%}."
        yield Rule("post_weight_kg", change > WEIGHT_CHANGE_SHARE, message)


def _day(name: str, unit: Unit) -> pl.Expr:
    if VARIABLES[name].type == "date":
        return pl.col(name)
    return clock.local_date(pl.col(name), unit.time_zone)
