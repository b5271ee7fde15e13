"""Child processes that live exactly as long as the site that started them."""

import logging
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import clinic

# Tells a child that its standard input is a pipe from the site, which closes when the site dies.
TETHERED = "EUVOLEM_TETHERED"
MAX_PAUSE_SECONDS = 30

logger = logging.getLogger(__name__)


def start(*command: str) -> "subprocess.Popen[bytes]":
    """Run a Euvolem command as a child."""
    path = os.pathsep.join(
        filter(None, [str(Path(clinic.__file__).parents[1]), os.environ.get("PYTHONPATH")])
    )
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "clinic.cli", *command],
        stdin=subprocess.PIPE,
        env={**os.environ, TETHERED: "1", "PYTHONPATH": path},
        # Ctrl-C is for the site alone.
        start_new_session=True,
    )


def keep_running(*command: str) -> None:
    def restart_forever() -> None:
        pause = 1
        while True:
            began = time.monotonic()
            try:
                with start(*command) as child:
                    ending = f"ended with status {child.wait()}"
            except OSError as error:
                ending = f"could not start ({error.strerror})"

            # One that fails as it starts must not spend the site's processor on trying.
            if time.monotonic() - began > MAX_PAUSE_SECONDS:
                pause = 1
            logger.warning("“%s” %s, and starts again in %s s.", " ".join(command), ending, pause)
            time.sleep(pause)
            pause = min(2 * pause, MAX_PAUSE_SECONDS)

    threading.Thread(target=restart_forever, daemon=True).start()


def end_with_parent() -> None:
    """Even a site killed outright closes the pipe. A job cut short is retried once its lease runs out."""

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(0)

    if os.environ.get(TETHERED):
        threading.Thread(target=watch, daemon=True).start()
