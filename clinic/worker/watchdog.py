"""Ends a worker whose job has hung. Its heartbeat would otherwise hold the job's lease for ever."""

import faulthandler
from dataclasses import dataclass


@dataclass
class Watchdog:
    """Ends the process if a `with` block lasts over `seconds`, and logs where it was. None sets no limit."""

    seconds: float | None = None

    def __enter__(self) -> None:
        # Its timer runs outside Python, so it fires even in a library call that never returns.
        if self.seconds:
            faulthandler.dump_traceback_later(self.seconds, exit=True)

    def __exit__(self, *_: object) -> None:
        if self.seconds:
            faulthandler.cancel_dump_traceback_later()
