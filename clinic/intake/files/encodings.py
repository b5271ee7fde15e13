"""Asks which code page a file is in, where that decides what is stored.

A file that is not Unicode does not say, and no look at the text can tell Dvoøák from a name. So a person does.
"""

from collections.abc import Iterable
from contextlib import suppress

from clinic.intake.files.answers import ENCODINGS
from clinic.intake.files.doubts import Doubts
from clinic.intake.files.sheets import Sheet


def confirm_spelling(texts: Iterable[str], sheet: Sheet, doubts: Doubts) -> None:
    """Ask for the encoding if any of these texts depends on it, and nobody has given it."""
    if not sheet.grid.code_page or doubts.answers.encoding:
        return
    example = next((text[:200] for text in texts if not text.isascii()), "")
    if not example or doubts.spellings:
        return

    for encoding in ENCODINGS:
        with suppress(UnicodeError):
            doubts.spellings[encoding] = example.encode(sheet.grid.code_page).decode(encoding)[:40]

    if encoding := doubts.recalled.encoding:
        doubts.assume(f"The text is {ENCODINGS[encoding]}, as in “{example[:40]}”.")
        return
    encodings_by_spelling: dict[str, str] = {}
    for encoding, spelling in doubts.spellings.items():
        encodings_by_spelling.setdefault(spelling, encoding)
    offered = ", ".join(f"“{spelling}” in {name}" for spelling, name in encodings_by_spelling.items())
    doubts.ask("encoding", f"The file does not state its encoding, and could say {offered}. Which is right?")
