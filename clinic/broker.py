"""Tells workers, through Redis, that a job is due. Without Redis they poll the table and need no telling."""

import logging
from functools import cache
from typing import TYPE_CHECKING

from django.conf import settings

if TYPE_CHECKING:
    from celery import Celery

RUN_JOB = "euvolem.run_job"

logger = logging.getLogger(__name__)


@cache
def celery() -> "Celery":
    from celery import Celery

    app = Celery("euvolem", broker=settings.REDIS_URL or "memory://")
    app.conf.update(task_ignore_result=True, task_publish_retry=False, worker_hijack_root_logger=False)
    return app


def send(job_id: int, lane: str) -> None:
    """A message that is lost costs only time: the scheduler sends whatever is still due."""
    if not settings.REDIS_URL:
        return
    from kombu.exceptions import OperationalError

    try:
        celery().send_task(RUN_JOB, args=[job_id], queue=lane)
    except OperationalError:
        logger.warning("Redis cannot be reached; job %s waits in the database.", job_id)
