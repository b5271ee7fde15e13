import os
from argparse import ArgumentParser
from typing import Any

from clinic.management.base import EuvolemCommand
from clinic.models import Lane
from clinic.worker import children, polling


class Command(EuvolemCommand):
    help = "Run one lane's jobs. `serve` starts a worker for each lane by itself."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("lane", choices=Lane.values)

    def handle(self, lane: str, **options: Any) -> None:
        children.end_with_parent()
        if lane == Lane.TRAINING and hasattr(os, "nice"):
            os.nice(10)  # Pages and predictions come first.
        polling.work(Lane(lane))
