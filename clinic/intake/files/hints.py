"""What a column with an unknown heading seems to hold, where leaving it out would change what its rows mean."""

import re

import polars as pl

from clinic.intake.files import headings, zones
from clinic.intake.files.numbers import BLANK
from clinic.intake.files.sheets import Sheet

# A column of remarks may have any number of different values. One that sorts rows has few.
MOST_VALUES = 200
# A shift may be called PM though it starts at 11:30.
SHIFT = r"shift|slot|session|schedule|group"
HALF_DAY = r"[ap](\.? ?m\.?)?"
TIMING = r"(pre|post|before|after|vor|nach|avant|après|antes|después)(\W*(de )?(la )?(hd|di[aá]l\w*))?"
# In a column of remarks or alarms these say nothing against the row.
HARMLESS = {"error", "fluid", "planned", "scheduled", "notdone"}


def hinted(sheet: Sheet, kind: str, heading: str) -> tuple[str, str] | None:
    """The target that the column's values or its heading point to, and a value that shows it."""
    distinct = sheet.categories(heading).unique(maintain_order=True).drop_nulls().head(MOST_VALUES)
    values = [text for text in distinct.cast(pl.String) if not re.match(BLANK, text)]
    name = heading.lower()

    def mostly(found: list[str]) -> list[str]:
        return found if 2 * len(found) > len(values) else []

    def matching(pattern: str) -> list[str]:
        return [text for text in values if re.fullmatch(pattern, text, re.IGNORECASE)]

    evidence = {
        "deleted": values if re.search(r"delet|void(ed)?(\b|_)|cancel", name) else [],
        "specimen": _unwanted("specimen", values),
        "status": _unwanted("status", values),
        "timing": mostly(matching(TIMING)),
        "half_day": [] if re.search(SHIFT, name) else mostly(matching(r"[ap]\.? ?m\.?")),
        "zone": mostly([text for text in values if _is_zone(text)]),
        "given_name": mostly(matching(r"[^\d]+[ ,^][^\d]+"))
        if re.fullmatch(r"pa[tc]iente?|pt", name)
        else [],
    }
    found = (
        (target, texts[0]) for target, texts in evidence.items() if texts and headings.is_target(kind, target)
    )
    return next(found, None)


def _unwanted(code: str, values: list[str]) -> list[str]:
    """Those that take a row out. A letter or two could mean anything here."""
    words = {headings.folded(word) for word in headings.ROW_TEST_WORDS[code]["unwanted"].split(", ")}
    telling = {word for word in words if len(word) > 2} - HARMLESS
    return [text for text in values if headings.folded(text) in telling]


def _is_zone(text: str) -> bool:
    is_offset = text.upper().startswith(("UTC", "GMT")) and zones.offset_of(text) is not None
    return is_offset or ("/" in text and zones.zone_of(text, "UTC") is not None)
