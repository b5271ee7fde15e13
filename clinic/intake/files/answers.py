"""What a person has said about a file, and what Euvolem still needs to ask."""

from dataclasses import dataclass, field, fields, replace
from typing import TypedDict

DATE_ORDERS = {"dmy": "Day first", "mdy": "Month first", "ymd": "Year first"}
DECIMAL_MARKS = {"point": "A point, as in 1,800.5", "comma": "A comma, as in 1.800,5"}
# For a file that is not Unicode.
ENCODINGS = {
    "cp1252": "Western European",
    "cp1250": "Central European",
    "cp1257": "Baltic",
    "cp1254": "Turkish",
    "cp1251": "Cyrillic",
    "cp1253": "Greek",
    "cp1255": "Hebrew",
    "cp1256": "Arabic",
    "gb18030": "Simplified Chinese",
    "cp950": "Traditional Chinese",
    "cp932": "Japanese",
    "cp949": "Korean",
    "mac_roman": "Old Macintosh",
    "cp850": "MS-DOS",
}
# The answers that are one of a few choices, each with its label. The page, the command and the API offer all.
CHOICES = {
    "date_order": ("Order of dates", DATE_ORDERS),
    "decimal_mark": ("Decimal mark", DECIMAL_MARKS),
    "encoding": ("Encoding", ENCODINGS),
    "hidden_rows": ("Hidden rows", {"skip": "Leave them out", "import": "Import them too"}),
    "hidden_columns": ("Hidden columns", {"skip": "Leave them out", "import": "Read them too"}),
    "swapped_dates": ("Swapped dates", {"swap": "Swap them back", "keep": "They are right as they are"}),
    "namesakes": (
        "A known person under a new ID",
        {"same": "The same people: leave their rows out", "different": "Different people: add them"},
    ),
}
# In place of a column's variable or a word's meaning.
LEAVE_OUT = "-"
# In place of a word: all those that are not recognised or explained.
OTHER_WORDS = "*"


@dataclass(frozen=True)
class Answers:
    """Whatever is empty is left to the file to settle."""

    kind: str = ""
    sheet: str = ""
    encoding: str = ""
    heading_row: int | None = None

    # By heading: what the column holds, and in which unit. A time's unit is its zone.
    targets: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    # By heading: the only values whose rows are read, and values whose rows are not.
    keep: dict[str, list[str]] = field(default_factory=dict)
    drop: dict[str, list[str]] = field(default_factory=dict)
    # By variable: what the file's own words mean, as in {"sex": {"1": "M"}}.
    words: dict[str, dict[str, str]] = field(default_factory=dict)
    # The unit of a test's results that have none, or an unknown one: {"Hb": "g/dL", "Albumin [gpd]": "g/dL"}.
    test_units: dict[str, str] = field(default_factory=dict)

    date_order: str = ""
    decimal_mark: str = ""
    hidden_rows: str = ""
    hidden_columns: str = ""
    swapped_dates: str = ""

    # The identifier of the one patient whom the file is about.
    patient: str = ""
    # By a name that the file gives with no ID, the identifier of that patient.
    people: dict[str, str] = field(default_factory=dict)
    namesakes: str = ""

    def over(self, earlier: "Answers") -> "Answers":
        """These answers, and where they are silent, earlier ones about the same kind of file."""
        if self.kind and earlier.kind and self.kind != earlier.kind:
            return self

        merged = {}
        for name in (each.name for each in fields(self)):
            own, before = getattr(self, name), getattr(earlier, name)
            merged[name] = before | own if isinstance(own, dict) else own or before
        words = {
            code: earlier.words.get(code, {}) | self.words.get(code, {})
            for code in earlier.words | self.words
        }
        return replace(Answers(**merged), words=words)


class Question(TypedDict):
    # A field of `Answers`.
    topic: str
    text: str
    heading: str


@dataclass(frozen=True)
class Decision:
    """What to do with a file that has been checked. By default, any doubt stores nothing."""

    skip_rejected: bool = False
    # A conflicting row is either left out or replaces the stored values.
    keep_stored: bool = False
    replace: bool = False
    reason: str = ""
    create_sessions: bool = False
    confirm_matches: bool = False
