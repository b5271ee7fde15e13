"""Lets the status page and health checks see which workers are running."""

import os
import socket
import threading
import time
from contextlib import suppress

from django.db import Error, connection
from django.db.models.functions import Now
from django.utils import timezone

from clinic.models import Worker


def keep_reporting(duty: str) -> None:
    me = {"duty": duty, "host": socket.gethostname(), "process": os.getpid(), "started_at": timezone.now()}

    def report() -> None:
        while True:
            # The worker's own loop logs a database that is down.
            with suppress(Error):
                if not Worker.objects.filter(**me).update(seen_at=Now()):
                    Worker.objects.exclude(pk__in=Worker.objects.alive()).delete()
                    Worker.objects.create(**me, seen_at=Now())
            connection.close()
            time.sleep(Worker.REPORTS_EVERY.total_seconds())

    threading.Thread(target=report, daemon=True).start()


def runs_here(duty: str) -> bool:
    return Worker.objects.alive().filter(duty=duty, host=socket.gethostname()).exists()
