from itertools import product

import pytest

from clinic.records import weeks
from clinic.refusal import Refusal

SPELLINGS = {
    "a-a-a--": ["Mon/Wed/Fri", "MWF", "m-w-f", "Mo Mi Fr", "Mondays, Weds and Fri", "MoWeFr", "LMV", "L-X-V",
                "lun, mer, ven", "Fri;Mon;Wed", "Seg/Qua/Sex", "MWF pm"],
    "-a-a-a-": ["TTS", "tts", "T/Th/S", "TThS", "TuThSa", "Tues Thurs Sat", "Di Do Sa", "MJS", "TRS"],
    "-a-a--a": ["Sun/Tue/Thu", "SuTuTh"],
    "a---a--": ["M/F", "Mon + Fri"],
}  # fmt: skip


@pytest.mark.parametrize("week", SPELLINGS)
def test_days_are_read_as_people_write_them(week):
    assert {text: weeks.read(text, "afternoon")[0] for text in SPELLINGS[week]} == dict.fromkeys(
        SPELLINGS[week], week
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("MTF", "Mon/Tue/Fri or Mon/Thu/Fri"),
        ("STT", "could be"),
        ("Di", "Tue or Sun"),
        ("Mon-Fri", "two days, or all"),
        ("1,3,5", "cannot be read"),
        ("3x weekly", "cannot be read"),
        ("morning", "cannot be read"),
        ("?", "cannot be read"),
        ("MWF evening", "another shift"),
        ("t" * 200, "cannot be read"),
    ],
)
def test_days_that_are_in_doubt_get_a_message(text, cause):
    with pytest.raises(Refusal, match=cause):
        weeks.read(text, "morning")


def test_every_week_is_read_back_from_its_words():
    for letters in product("-me", repeat=7):
        assert weeks.read(weeks.as_written("".join(letters))) == ("".join(letters), True)
