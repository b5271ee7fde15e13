"""Rules, which judge every row of a frame at once, and those that follow from a variable's definition.

A message never repeats a name or an identifier, so it is safe to keep with a job.
"""

from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from typing import NamedTuple

import polars as pl
from django.utils import timezone

from clinic.models import Unit
from clinic.records.columns import IMPRECISE_DATES, earliest
from predictors.schema.variables import Variable

# Device clocks drift. A wrong time zone is an hour out, and is still caught.
CLOCK_ERROR = timedelta(minutes=30)
EARLIEST_DATE = date(1890, 1, 1)

# What is said about rows, whether a problem, a caution or a question.
REMARKS = pl.Schema({"row": pl.Int64, "column": pl.String, "message": pl.String})


class Rule(NamedTuple):
    column: str
    broken: pl.Expr
    message: str | pl.Expr


def remarks(rows: pl.DataFrame, rules: Iterable[Rule]) -> pl.DataFrame:
    """A row, a column and a message for each time that a rule is broken."""
    rules = list(rules)
    found = [REMARKS.to_frame()]
    if not rules or rows.is_empty():
        return found[0]

    # Most rules hold for every row, and one pass finds which do not.
    is_broken = rows.select(rule.broken.any().alias(str(n)) for n, rule in enumerate(rules)).row(0)
    for rule, broken_somewhere in zip(rules, is_broken, strict=True):
        if broken_somewhere:
            message = pl.lit(rule.message) if isinstance(rule.message, str) else rule.message
            broken = rows.lazy().filter(rule.broken)
            found.append(broken.select("row", column=pl.lit(rule.column), message=message).collect())
    return pl.concat(found)


def possible_values(variable: Variable, unit: Unit) -> Iterator[Rule]:
    """What any value of the variable must be."""
    code, label, value = variable.code, variable.label, pl.col(variable.code)
    match variable.type:
        case "number" if variable.possible:
            yield Rule(code, ~value.is_between(*variable.possible), range_message(variable))
        case "choice":
            choices = list(variable.choices)
            yield Rule(code, ~value.is_in(choices), f"{label} must be one of: {', '.join(choices)}.")
        case "text":
            yield from storable_text(code, value, label, variable.max_length)
        case "date" | "time":
            if variable.type == "time":
                future, day = value > timezone.now() + CLOCK_ERROR, value.dt.date()
            else:
                day = earliest(code) if code in IMPRECISE_DATES else value
                future = day > unit.today() + timedelta(days=variable.max_days_ahead)

            how_far = f"more than {variable.max_days_ahead} days " if variable.max_days_ahead else ""
            yield Rule(code, future, f"This {variable.type} is {how_far}in the future.")
            yield Rule(code, day < EARLIEST_DATE, f"This {variable.type} is before {EARLIEST_DATE.year}.")


def range_message(variable: Variable) -> str:
    low, high = (f"{limit:,g}".replace("-", "−") for limit in variable.possible or ())
    return f"{variable.label} must be between {low} and {high} {variable.unit}".strip() + "."


def storable_text(column: str, text: pl.Expr, label: str, max_length: int) -> Iterator[Rule]:
    yield Rule(column, text.str.len_chars() > max_length, f"{label} is over {max_length} characters long.")
    # PostgreSQL cannot store it.
    yield Rule(column, text.str.contains("\0", literal=True), f"{label} holds a null character.")


def day_text(day: pl.Expr) -> pl.Expr:
    return day.dt.strftime("%-d %b %Y")


def number_text(number: pl.Expr) -> pl.Expr:
    # PostgreSQL keeps the sign of a zero, and SQLite does not.
    return number.cast(pl.String).str.strip_suffix(".0").replace("-0", "0")
