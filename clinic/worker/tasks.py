"""The Celery application: `celery --app clinic.worker.tasks`."""

from django.db import close_old_connections

from clinic import broker

app = broker.celery()


@app.task(name=broker.RUN_JOB)
def run_job(job_id: int) -> None:
    from clinic.worker import runner

    close_old_connections()
    runner.run(job_id)
