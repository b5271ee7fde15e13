"""What a person has said about a file, and what Euvolem still needs to ask."""

from dataclasses import dataclass, field

DATE_ORDERS = {"dmy": "Day first", "mdy": "Month first"}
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
# In place of a column's variable or a word's meaning.
LEAVE_OUT = "-"


@dataclass(frozen=True)
class Answers:
    """Whatever is empty is left to the file to settle."""

    kind: str = ""
    sheet: str = ""
    encoding: str = ""
    # By heading: what the column holds, and in which unit.
    targets: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    # By variable: what the file's own words mean, as in {"sex": {"1": "M"}}.
    words: dict[str, dict[str, str]] = field(default_factory=dict)
    date_order: str = ""
    decimal_mark: str = ""
    # The identifier of the one patient whom the file is about.
    patient: str = ""

    def over(self, earlier: "Answers") -> "Answers":
        """These answers, and where they are silent, earlier ones about the same kind of file."""
        if self.kind and earlier.kind and self.kind != earlier.kind:
            return self
        merged = {name: value or getattr(earlier, name) for name, value in vars(self).items()}
        merged["targets"], merged["units"] = earlier.targets | self.targets, earlier.units | self.units
        merged["words"] = {
            code: earlier.words.get(code, {}) | self.words.get(code, {})
            for code in earlier.words | self.words
        }
        return Answers(**merged)


@dataclass(frozen=True)
class Question:
    # A field of `Answers`.
    topic: str
    text: str
    heading: str = ""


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
