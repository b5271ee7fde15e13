"""What comes up while a sheet is read: faults in rows, things worth knowing, and things to ask."""

from collections import Counter
from dataclasses import dataclass, field

import polars as pl

from clinic.intake.files.answers import Answers, Question
from clinic.intake.files.report import UnknownUnit, UnmatchedName

PROBLEMS = pl.Schema({"row": pl.Int64, "column": pl.String, "message": pl.String})
# The most words, units or names of one sort that the mapping page offers at a time.
MAX_OFFERED = 200


@dataclass
class Doubts:
    answers: Answers
    # What was answered for an earlier file of this source. The file's own evidence outranks it.
    recalled: Answers

    problems: list[pl.DataFrame] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)
    # Each recalled answer that the reading rests on, in words.
    assumptions: list[str] = field(default_factory=list)
    # The date order and decimal mark, where the file or the uploader settled them.
    conventions: dict[str, str] = field(default_factory=dict)
    # By heading, the unit in which the column was read.
    units: dict[str, str] = field(default_factory=dict)

    # What only an answer can explain. The words are by variable, and the spellings by encoding.
    strange_words: dict[str, list[str]] = field(default_factory=dict)
    unknown_units: list[UnknownUnit] = field(default_factory=list)
    unmatched_names: list[UnmatchedName] = field(default_factory=list)
    spellings: dict[str, str] = field(default_factory=dict)

    def reject(
        self, cells: pl.DataFrame, broken: pl.Expr, heading: str | pl.Expr, message: str | pl.Expr
    ) -> None:
        """Reject the broken rows. `cells` has `row` and `text`, which the message follows: “7,5,1” is no number."""
        found = cells.filter(broken)
        if found.height:
            quoted = pl.format("“{}” ", pl.col("text").cast(pl.String).str.head(60))
            said = pl.concat_str(quoted, _expression(message), ignore_nulls=True)
            self.problems.append(found.select("row", column=_expression(heading), message=said))

    def ask(self, topic: str, text: str, heading: str = "") -> None:
        if not any((asked["topic"], asked["heading"]) == (topic, heading) for asked in self.questions):
            self.questions.append(Question(topic=topic, text=text, heading=heading))

    def wants_hidden(self, parts: str, which: str) -> bool:
        """Whether to read these hidden "rows" or "columns". Notes the answer, or asks for one."""
        topic = f"hidden_{parts}"
        match getattr(self.answers, topic):
            case "import":
                self.notes.append(f"Hidden {parts} that are read too: {which}.")
                return True
            case "skip":
                self.notes.append(f"Hidden {parts} left out: {which}.")
            case _:
                self.ask(topic, f"The sheet has hidden {parts}: {which}. Should they be imported?")
        return False

    def assume(self, text: str) -> None:
        if text not in self.assumptions:
            self.assumptions.append(text)

    def all_problems(self) -> pl.DataFrame:
        return pl.concat([PROBLEMS.to_frame(), *self.problems]).unique(maintain_order=True)


def _expression(text: str | pl.Expr) -> pl.Expr:
    return pl.lit(text) if isinstance(text, str) else text


def majority(votes: Counter[str]) -> str:
    """The reading that has over twice the votes of all others together, or nothing."""
    return next((reading for reading, count in votes.items() if 3 * count > 2 * votes.total()), "")


def by_row(rows: pl.Series, cells: pl.Series, table: pl.DataFrame) -> pl.DataFrame:
    """Spread what was found for each distinct `text` over the rows. The `text` keeps the type of `cells`."""
    distinct = table.with_columns(pl.col("text").cast(cells.dtype))
    return pl.DataFrame({"row": rows, "text": cells}).join(
        distinct, on="text", how="left", maintain_order="left"
    )


def quoted(texts: list[str], limit: int = 8) -> str:
    listed = ", ".join(f"“{text[:60]}”" for text in texts[:limit])
    return f"{listed} and {len(texts) - limit:,} more" if len(texts) > limit else listed
