"""Logs that hold no patient data."""

import logging
import traceback
from typing import Any


class PrivateFormatter(logging.Formatter):
    """Gives an exception's type and place but not its message, which often quotes a value."""

    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")

    def format(self, record: logging.LogRecord) -> str:
        # Another handler's formatter may have left its own text of the exception on the record.
        record.exc_text = None
        return super().format(record)

    def formatException(self, ei: Any) -> str:
        kind, _, trace = ei
        return "".join(
            ["Traceback (most recent call last):\n", *traceback.format_tb(trace), kind.__qualname__]
        )
