"""Claims jobs and runs them, under Celery or by polling."""
