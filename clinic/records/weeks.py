"""A week of dialysis days, between the seven letters that a `Schedule` stores and the words that people write."""

import re
from collections.abc import Iterator, Sequence

from clinic.models import Shift
from clinic.models.names import fold
from clinic.models.schedules import NO_SESSION
from clinic.refusal import Refusal

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
SHIFT_NAMES = {shift.value: shift.label.lower() for shift in Shift}
NO_DAYS = "no days"

# From Monday. Any beginning of a name stands for its day.
ENGLISH = "mondays tuesdays wednesdays|weds thursdays|r fridays saturdays sundays"
OTHER_LANGUAGES = (
    "montags dienstags mittwochs donnerstags freitags samstags|sonnabends sonntags",
    "lundis mardis mercredis jeudis vendredis samedis dimanches",
    "lunes martes miercoles|x jueves viernes sabados domingos",
    "segundas tercas quartas quintas sextas sabados domingos",
)
JOINING_WORDS = {"and", "und", "et", "y", "e", "feira"}
SHIFT_WORDS = {name: shift for shift, name in SHIFT_NAMES.items()} | {"am": "m", "pm": "a"}
# Initials that could be read in several ways, as TTS could, mean the usual thrice-weekly pattern.
USUAL_PATTERNS = {(0, 2, 4), (1, 3, 5)}
ADVICE = "Write them as in Mon/Wed/Fri."


def in_words(week: str) -> str:
    """The week "m-m-e--" reads "Mon, Wed morning; Fri evening"."""
    days: dict[str, list[str]] = {}
    for name, shift in zip(WEEKDAYS, week, strict=False):
        if shift != NO_SESSION:
            days.setdefault(shift, []).append(name[:3])
    return "; ".join(f"{', '.join(names)} {SHIFT_NAMES[shift]}" for shift, names in days.items())


def as_written(week: str | None) -> str | None:
    """A set week as a file and the patient's history hold it. `read` gives it back."""
    return (in_words(week) or NO_DAYS) if week else None


def read(text: str, shift: str | None = None) -> tuple[str, bool]:
    """The week that the text and a shift's name give, and whether every day had its shift. Morning stands in."""
    week, has_shifts = [NO_SESSION] * len(WEEKDAYS), True
    if text.lower() == NO_DAYS:
        return "".join(week), has_shifts

    # A semicolon may part the days of one shift, or one shift's days from the next's.
    waiting: list[str] = []
    for word in [*map(fold, re.findall(r"[^\W_]+", text)), None]:
        if word is not None and word not in SHIFT_WORDS:
            waiting += [] if word in JOINING_WORDS else [word]
            continue
        if word and shift and SHIFT_WORDS[word] != SHIFT_WORDS.get(shift):
            raise Refusal("The dialysis days name another shift than the shift's own column.")
        if not waiting and (word or set(week) == {NO_SESSION}):
            raise Refusal(f"These dialysis days cannot be read. {ADVICE}")

        named = word or shift
        has_shifts &= bool(named) or not waiting
        for day in _days(waiting, is_dashed=bool(re.search("[-–—]", text))):
            week[day] = SHIFT_WORDS.get(named or "", Shift.MORNING.value)
        waiting = []
    return "".join(week), has_shifts


def _days(words: Sequence[str], *, is_dashed: bool) -> tuple[int, ...]:
    """The one set of weekdays that the words can mean, with Monday as 0."""
    if not words:
        return ()

    readings = set(_readings(words, ENGLISH)) or {
        days for language in OTHER_LANGUAGES for days in _readings(words, language)
    }
    in_order = {days for days in readings if list(days) == sorted(days)}
    meant = {tuple(sorted(days)) for days in (in_order & USUAL_PATTERNS) or in_order or readings}
    if not meant:
        raise Refusal(f"These dialysis days cannot be read. {ADVICE}")

    days, *others = sorted(meant)
    if others:
        first, second = ("/".join(WEEKDAYS[day][:3] for day in each) for each in (days, others[0]))
        raise Refusal(f"These dialysis days could be {first} or {second}. {ADVICE}")
    if is_dashed and len(days) == 2 and days[1] - days[0] > 1:
        raise Refusal(f"These dialysis days could be two days, or all from one to the other. {ADVICE}")
    return days


def _readings(words: Sequence[str], language: str, taken: tuple[int, ...] = ()) -> Iterator[tuple[int, ...]]:
    """Each way to read the words as different days. A word may run several together, as TuThSa does."""
    if not words:
        yield taken
        return

    def begun_by(letters: str) -> list[int]:
        names = (day.split("|") for day in language.split())
        return [
            day for day, spellings in enumerate(names) if any(each.startswith(letters) for each in spellings)
        ]

    word, *rest = words
    for length in [len(word)] if begun_by(word) else range(1, min(len(word), 10)):
        following = [word[length:], *rest] if word[length:] else rest
        for day in set(begun_by(word[:length])).difference(taken):
            yield from _readings(following, language, (*taken, day))
