"""The worker of an installation with no Redis: it polls the job table and runs the Celery task in place."""

import logging
import time

from django.db import DatabaseError, connection

from clinic.models import Lane
from clinic.worker import runner, schedule
from clinic.worker.tasks import run_job

POLL_SECONDS = {Lane.PREDICTION: 0.1, Lane.TRAINING: 0.5}
TICK_SECONDS = 60

logger = logging.getLogger(__name__)


def work(lane: Lane) -> None:
    next_tick = 0.0
    while True:
        try:
            if lane == Lane.PREDICTION and time.monotonic() >= next_tick:
                schedule.tick()
                next_tick = time.monotonic() + TICK_SECONDS
            if (job_id := runner.next_due(lane=lane)) is not None:
                run_job(job_id)
                continue
        except DatabaseError:
            logger.exception("The %s worker cannot use the database.", lane)
            connection.close()
            time.sleep(2)
        time.sleep(POLL_SECONDS[lane])
