"""Logs that hold no patient data."""

import logging
import traceback
from types import TracebackType

ExceptionInfo = tuple[type[BaseException] | None, BaseException | None, TracebackType | None]


class PrivateFormatter(logging.Formatter):
    """Gives an exception's type and place but not its message, which often quotes a value."""

    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")

    def format(self, record: logging.LogRecord) -> str:
        # Another handler's formatter may have left its own text of the exception on the record.
        record.exc_text = None
        return super().format(record)

    def formatException(self, ei: ExceptionInfo) -> str:
        kind, _, trace = ei
        name = kind.__qualname__ if kind else ""
        return "".join(["Traceback (most recent call last):\n", *traceback.format_tb(trace), name])
