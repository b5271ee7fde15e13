"""What comes up while a sheet is read: faults in rows, things worth knowing, and things to ask."""

from dataclasses import dataclass, field

import polars as pl

from clinic.intake.files.answers import Answers, Question

PROBLEMS = pl.Schema({"row": pl.Int64, "column": pl.String, "message": pl.String})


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
    # By variable, the words that only an answer can explain.
    strange_words: dict[str, list[str]] = field(default_factory=dict)

    def reject(self, cells: pl.DataFrame, broken: pl.Expr, heading: str | pl.Expr, message: str) -> None:
        """`cells` has `row` and `text`, and the message follows the text: “70,5,1” is not a number."""
        found = cells.filter(broken)
        if found.height:
            said = pl.concat_str(
                pl.format("“{}” ", pl.col("text").str.head(60)), pl.format(message), ignore_nulls=True
            )
            column = pl.lit(heading) if isinstance(heading, str) else heading
            self.problems.append(found.select("row", column=column, message=said))

    def ask(self, topic: str, text: str, heading: str = "") -> None:
        if not any((asked.topic, asked.heading) == (topic, heading) for asked in self.questions):
            self.questions.append(Question(topic, text, heading))

    def assume(self, text: str) -> None:
        if text not in self.assumptions:
            self.assumptions.append(text)

    def all_problems(self) -> pl.DataFrame:
        return pl.concat([PROBLEMS.to_frame(), *self.problems]).unique(maintain_order=True)


def evidence(table: pl.DataFrame, readings: tuple[str, str]) -> set[str]:
    """Each reading that is the only possible one for some cell."""
    return {
        one
        for one, other in (readings, readings[::-1])
        if (table[one].is_not_null() & table[other].is_null()).any()
    }


def settled(own: set[str], whole_file: set[str]) -> str:
    """A column speaks for itself. Where it is silent the rest of the file does, if with one voice."""
    voices = own or whole_file
    return next(iter(voices)) if len(voices) == 1 else ""


def by_row(rows: pl.Series, cells: pl.Series, table: pl.DataFrame) -> pl.DataFrame:
    """Spreads what was found for each distinct `text` over the rows."""
    return pl.DataFrame({"row": rows, "text": cells}).join(
        table, on="text", how="left", maintain_order="left"
    )
