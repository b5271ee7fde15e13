"""The real `work` command, with a short lease and one more kind of job, whose effect can be counted."""

import os
import signal
import sys
import time
from datetime import timedelta

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "clinic.settings"
django.setup()

from django.core.management import call_command  # noqa: E402

from clinic.accounts import audit  # noqa: E402
from clinic.accounts.actors import SYSTEM  # noqa: E402
from clinic.jobs import queue  # noqa: E402
from clinic.worker import runner  # noqa: E402


def count(attempt):
    fate = attempt.job.arguments["fate"] if attempt.number == 1 else None
    if fate == "hang":
        time.sleep(600)
    elif fate == "freeze":
        os.kill(os.getpid(), signal.SIGSTOP)

    def commit():
        audit.record(SYSTEM, audit.Action.CHANGE, f"Effect {attempt.job.arguments['number']}")
        return {}

    return commit


queue.LEASE = timedelta(seconds=2)
runner.HANDLERS["count"] = "__main__.count"
call_command("work", *sys.argv[1:])
