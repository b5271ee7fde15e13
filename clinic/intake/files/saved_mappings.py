"""Remembers what was answered about a source, for as long as its files give no cause for doubt."""

import hashlib
import json
from dataclasses import asdict, replace

from clinic.intake.files.answers import Answers
from clinic.intake.files.headings import folded
from clinic.intake.files.layout import REJECTION_HEADINGS
from clinic.intake.files.sheets import Sheet
from clinic.models import SavedMapping, Unit
from predictors.schema.variables import VARIABLES

CONVENTIONS = ("date_order", "decimal_mark")


def signature(sheet: Sheet) -> str:
    headings = [heading for heading in sheet.headings if heading not in REJECTION_HEADINGS]
    return hashlib.sha256(json.dumps([sheet.separator or ",", headings]).encode()).hexdigest()


def recall(sheet: Sheet, unit: Unit, kind: str, *, watched: bool) -> Answers:
    """`watched` is whether a person will see the preview before anything is stored."""
    saved = SavedMapping.objects.filter(unit=unit, signature=signature(sheet)).first()
    if saved is None:
        return Answers()
    answers = Answers(**saved.answers)
    if kind and answers.kind != kind:
        answers = Answers()
    # Euvolem's own headings come from every computer in the unit, so they tell no source.
    anyones = not watched and set(map(folded, sheet.headings)) <= set(map(folded, VARIABLES))
    doubted = [topic for topic in CONVENTIONS if anyones or len(saved.conventions.get(topic, [])) > 1]
    return replace(answers, **dict.fromkeys(doubted, ""))  # type: ignore[arg-type]


def remember(unit: Unit, source: str, answers: Answers | None, conventions: dict[str, str]) -> None:
    """Call it in a transaction. With no answers, it only notes how the source's files are written."""
    saved, _ = SavedMapping.objects.select_for_update().get_or_create(unit=unit, signature=source)
    if answers is not None:
        saved.answers = asdict(lasting(answers.over(Answers(**saved.answers))))
    for topic, value in conventions.items():
        saved.conventions[topic] = sorted({value, *saved.conventions.get(topic, [])})
    saved.save()


def lasting(answers: Answers) -> Answers:
    """The next file may be about someone else, or be saved in another way."""
    return replace(answers, patient="", sheet="", encoding="")


def forget(unit: Unit, source: str) -> None:
    SavedMapping.objects.filter(unit=unit, signature=source).delete()
