"""Tells a disk with no room from other errors. It passes, so it costs a job none of its attempts."""

import errno
import sqlite3

OS_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# SQLite says "full" for ENOSPC alone, and reports a quota or a limit on a file's size as a failed write.
SQLITE_ERRORS = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE)
POSTGRESQL_DISK_FULL = "53100"


def caused(error: BaseException | None) -> bool:
    """Whether a full disk is behind the error. Rolling back may have raised another on top of it."""
    while error is not None:
        if isinstance(error, OSError) and error.errno in OS_ERRORS:
            return True
        if getattr(error, "sqlite_errorcode", None) in SQLITE_ERRORS:
            return True
        if getattr(error, "sqlstate", None) == POSTGRESQL_DISK_FULL:
            return True
        error = error.__cause__ or error.__context__
    return False
