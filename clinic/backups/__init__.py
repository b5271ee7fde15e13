"""One file holds the database, uploads and models. It is the same on SQLite and on PostgreSQL."""

from clinic.backups.making import make
from clinic.backups.restoring import restore

__all__ = ["make", "restore"]
