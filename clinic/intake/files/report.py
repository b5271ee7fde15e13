"""What checking a file found. It is kept with the upload, so that a page never reads the file."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

from clinic.intake.files.answers import Decision
from clinic.records import Checked

# The most problems, conflicts or warnings that a report lists. The download of rejected rows has them all.
LISTED = 1_000

Row = dict[str, Any]


def remark(message: str, column: str = "") -> Row:
    """A problem or warning that belongs to no one row."""
    return {"row": None, "column": column or None, "message": message}


@dataclass(frozen=True)
class Report:
    # Why the file could not be read at all.
    refusal: str = ""
    kind: str = ""
    sheets: list[str] = field(default_factory=list)
    is_text: bool = False
    # For each column: its heading, target, label and unit, and a few values as written and as read.
    columns: list[Row] = field(default_factory=list)
    questions: list[Row] = field(default_factory=list)
    strange_words: dict[str, list[str]] = field(default_factory=dict)

    signature: str = ""
    recalled: Row = field(default_factory=dict)
    assumptions: list[str] = field(default_factory=list)
    conventions: dict[str, str] = field(default_factory=dict)

    new: int = 0
    # Of the new rows, those that complete a stored record.
    filled: int = 0
    unchanged: int = 0
    conflicting: int = 0
    rejected: int = 0
    problems: list[Row] = field(default_factory=list)
    conflicts: list[Row] = field(default_factory=list)
    warnings: list[Row] = field(default_factory=list)
    warning_counts: dict[str, int] = field(default_factory=dict)

    # The uploads whose records this file holds too. None of them can be undone before this one.
    repeats: list[int] = field(default_factory=list)
    matches: list[Row] = field(default_factory=list)
    # Readings that fall in no session, and the sessions that could be made for them.
    sessionless: int = 0
    sessions_offered: int = 0
    # Primary keys, for the audit log and for access.
    patients: list[int] = field(default_factory=list)
    units: list[int] = field(default_factory=list)

    def obstacles(self, decision: Decision) -> list[str]:
        """Why the file cannot be stored on this decision."""
        found = {
            "refusal": self.refusal,
            "questions": self.questions,
            "rejected": self.rejected and not decision.skip_rejected,
            "conflicting": self.conflicting and not (decision.keep_stored or decision.replace),
            "matches": self.matches and not decision.confirm_matches,
        }
        return [name for name, stands in found.items() if stands]

    def goes_beyond(self, shown: "Report") -> bool:
        """Whether the records have changed, since a preview, in a way that its reader has not agreed to."""
        unseen = [conflict for conflict in self.conflicts if conflict not in shown.conflicts]
        grown = self.conflicting > shown.conflicting or self.rejected > shown.rejected
        return bool(unseen) or grown or self.matches != shown.matches


@dataclass(frozen=True)
class Examination:
    report: Report
    checked: Checked | None = None
    # Those that could be made from a machine's log.
    sessions: Checked | None = None
    # `row`, `column` and `message`, for every row that is rejected or conflicts.
    reasons: pl.DataFrame | None = None
