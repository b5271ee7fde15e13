"""The database, the queue and the file store. With no environment, all three live in the data folder."""

from clinic.settings.base import HOME, env

_SQLITE = {
    "ENGINE": "django.db.backends.sqlite3",
    "NAME": HOME / "euvolem.sqlite3",
    "OPTIONS": {
        # Readers never wait for the writer.
        "init_command": "PRAGMA journal_mode=WAL",
        # A transaction that reads and then writes would otherwise fail at once, ignoring the timeout.
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
    },
}
DATABASES = {
    "default": {
        **(env.db() if env.str("DATABASE_URL", "") else _SQLITE),
        "CONN_MAX_AGE": 600,
        "CONN_HEALTH_CHECKS": True,
    }
}

REDIS_URL = env.str("REDIS_URL", "")

MEDIA_ROOT = HOME / "files"
FILE_UPLOAD_PERMISSIONS = 0o600
FILE_UPLOAD_DIRECTORY_PERMISSIONS = 0o700
