"""Django's `TextChoices`. Django ships no types, so mypy is told here that its members are an enum's."""

from enum import StrEnum
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:

    class TextChoices(StrEnum):
        label: str
        values: ClassVar[list[str]]
        choices: ClassVar[list[tuple[str, str]]]

        def __new__(cls, value: str, label: str = "") -> "TextChoices": ...

else:
    from django.db.models import TextChoices

__all__ = ["TextChoices"]
