"""Names as a dictionary files them, so that every database sorts and searches them alike."""

import unicodedata

from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper

# Latin letters that Unicode does not split into a plain letter and an accent.
PLAIN_LETTERS = str.maketrans(
    {"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "ħ": "h", "ı": "i", "ʼ": ""}
)
# PostgreSQL cannot index much more than 2,700 bytes.
MAX_SORT_NAME_LENGTH = 600


def fold(text: str) -> str:
    """The text without its case, accents, spaces and punctuation: "de la Peña" gives "delapena"."""
    split = unicodedata.normalize("NFKD", text).casefold().translate(PLAIN_LETTERS)
    return "".join(character for character in split if character.isalnum())


def sort_name(family_name: str, given_name: str, identifier: str) -> str:
    """The folded parts, set apart by spaces. A space sorts before any letter, so Li comes before Lind."""
    return " ".join(map(fold, (family_name, given_name, identifier)))[:MAX_SORT_NAME_LENGTH]


class SortNameField(models.TextField):
    """A patient's `sort_name`, worked out whenever the row is saved."""

    def db_parameters(self, connection: BaseDatabaseWrapper) -> dict[str, str | None]:
        # SQLite compares bytes. PostgreSQL would follow its server's language, unless told to do the same.
        collation = "C" if connection.vendor == "postgresql" else None
        return {**super().db_parameters(connection), "collation": collation}

    def pre_save(self, model_instance: models.Model, add: bool) -> str:
        parts = (getattr(model_instance, name) for name in ("family_name", "given_name", "identifier"))
        value = sort_name(*parts)
        setattr(model_instance, self.attname, value)
        return value
